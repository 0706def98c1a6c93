// The forms that a layer can have in a quantised model.

const FORMS: Record<string, [short: string, full: string]> = {
  static: ["int8", "int8, static"],
  dynamic: ["dynamic", "int8, dynamic"],
  blockwise: ["blocks", "int8, in blocks"],
  weights8: ["w8", "8-bit weights"],
  weights4: ["w4", "4-bit weights"],
  float: ["float", "float"],
};

export function formName(form: string): string {
  return FORMS[form]?.[1] ?? form;
}

export function formTag(form: string): string {
  return FORMS[form]?.[0] ?? form;
}

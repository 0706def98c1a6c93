// What a report says of a quantised model.
import type { Accuracy, Layer, Report } from "../api/types";

const FORMS: Record<string, [short: string, full: string]> = {
  static: ["int8", "int8, static"],
  dynamic: ["dynamic", "int8, dynamic"],
  rows: ["rows", "int8, by rows"],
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

export function layerName({ node, output }: Pick<Layer, "node" | "output">): string {
  return node || output;
}

/** Then the trials of `verification` are those of the float model that it was made from. */
export function isQuantized({ quantization, accuracy }: Report): boolean {
  return Boolean(quantization && accuracy);
}

/** Undefined if no output is a float. */
export function largestError({ outputs }: Accuracy): number | undefined {
  const errors = outputs.flatMap(({ error }) => (error === null ? [] : Number(error)));
  return errors.length ? Math.max(...errors) : undefined;
}

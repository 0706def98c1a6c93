// What a report says of a quantised model.
import type { Accuracy, Layer, OutputAccuracy, Real, Report } from "../api/types";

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

/** `warn`: it is within the budget on these samples, but not with the margin for others. */
export type Fit = "good" | "warn" | "bad";

function fitOf(fits: (figure: number) => boolean, figure: Real, bound: Real): Fit {
  return !fits(Number(figure)) ? "bad" : fits(Number(bound)) ? "good" : "warn";
}

/** Undefined where the budget asks nothing of that figure. */
export function errorFit(
  { error, error_bound: bound }: OutputAccuracy,
  { max_error: most }: Accuracy,
): Fit | undefined {
  return most === null || error === null ? undefined : fitOf((each) => each <= most, error, bound ?? error);
}

export function agreementFit({
  agreement,
  agreement_bound: bound,
  min_agreement: least,
}: OutputAccuracy): Fit | undefined {
  return least ? fitOf((each) => each >= least, agreement, bound) : undefined;
}

export function outputFit(output: OutputAccuracy, accuracy: Accuracy): Fit | undefined {
  const fits = [errorFit(output, accuracy), agreementFit(output)];
  return (["bad", "warn", "good"] as const).find((fit) => fits.includes(fit));
}

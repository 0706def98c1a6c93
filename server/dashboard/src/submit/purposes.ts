// What the form is for, and so what it asks.
import type { JobKind } from "../api/types";
import type { Draft } from "./draft";

export interface Zone {
  role: string;
  label: string;
  title: string;
  hint: string;
  /** The ending of the files that it takes, if not all. */
  accept?: string;
}

export interface Purpose {
  kind: JobKind;
  title: string;
  lead: string;
  action: string;
  /** Each of these needs files. */
  zones: Zone[];
  arrays: { role: string; label: string; help: string }[];
  /** The options in sight, if not the table's common ones. */
  common?: string[];
  draft?: Draft;
}

const MODEL: Zone = {
  role: "model",
  label: "Model",
  title: "Drop a model here",
  hint: "One file, a model with its weights beside it, an archive or a folder",
};
const WEIGHTS = { role: "weights", label: "Weights", help: "Arrays that edits refer to as $name" };

export const OPTIMIZE: Purpose = {
  kind: "optimize",
  title: "Optimize a model",
  lead: "Get a leaner graph back, with the evidence that it still computes the same thing.",
  action: "Optimize",
  zones: [MODEL],
  arrays: [
    { role: "samples", label: "Samples", help: "Real inputs to verify on, besides the generated ones" },
    WEIGHTS,
  ],
};

export const QUANTIZE: Purpose = {
  kind: "optimize",
  title: "Quantize a model",
  lead: "Get a smaller and faster model back, whose error on your own inputs stays within a budget.",
  action: "Quantize",
  zones: [
    MODEL,
    {
      role: "samples",
      label: "Samples",
      title: "Drop samples here",
      hint: "At least 8 .npz files of real inputs, or a folder of them",
      accept: ".npz",
    },
  ],
  arrays: [WEIGHTS],
  common: ["quantize", "max_error", "min_agreement", "target", "shapes", "labels"],
  draft: { quantize: "int8" },
};

export const COMPARE: Purpose = {
  kind: "verify",
  title: "Compare two models",
  lead: "Find out whether they compute the same thing, and if not, where they first differ.",
  action: "Compare",
  zones: [
    { role: "a", label: "Model A", title: "Drop model A here", hint: "The original" },
    { role: "b", label: "Model B", title: "Drop model B here", hint: "Any other, such as an optimiser’s result" },
  ],
  arrays: [{ role: "samples", label: "Samples", help: "Real inputs to compare on, besides the generated ones" }],
};

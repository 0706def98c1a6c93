import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { download, jobPath, messageOf } from "../api/client";
import type { Accuracy, Job, Report, Verification } from "../api/types";
import { nearOne, plural, real } from "../format";
import { graphLink, nodeLink, standingOf } from "../jobs/job";
import { Icon } from "../ui/Icon";
import { Message, Notice } from "../ui/parts";
import { largestError } from "./layers";

const SIGHTS = { optimize: "See what changed", verify: "See what differs" };

function agreement({ trials, outputs, regions_checked: regions }: Verification): string {
  if (!trials) return "Both models do the very same steps, so no trial was needed.";
  const [largest = 0, relative = 0] = (["max_abs_error", "max_rel_error"] as const).map((key) =>
    Math.max(0, ...outputs.map((output) => Number(output[key]))),
  );
  const where = regions ? `, at the outputs and in ${plural(regions, "changed region")}` : "";
  const size = largest
    ? `The largest error in an output is ${real(largest, 2)}, and the largest relative one ${real(relative, 2)}.`
    : "The outputs are identical.";
  return `Both models ran on ${plural(trials, "set")} of inputs and agreed${where}. ${size}`;
}

function withinBudget(accuracy: Accuracy, wasTuned: boolean): string {
  const { samples, outputs, max_error: budget } = accuracy;
  const [largest, least] = [largestError(accuracy), Math.min(...outputs.map((output) => Number(output.agreement)))];
  const allowed = budget === null ? "" : `, where ${real(budget)} is allowed`;
  const figures = [
    largest !== undefined && `the largest error of an output is ${real(largest, 2)}${allowed}`,
    (largest === undefined || accuracy.min_agreement !== null) && `the least agreement is ${nearOne(least)}`,
  ];
  return `On ${plural(samples, "sample")}${wasTuned ? " that nothing was tuned to" : ""}, ${figures.filter(Boolean).join(", and ")}.`;
}

function hasList({ options }: Report, ...names: string[]): boolean {
  return names.some((name) => Array.isArray(options?.[name]) && options[name].length > 0);
}

/** The headline of `verified`, with all that it depends on. */
function sameness(job: Job, report: Report): string {
  const { baseline, before, precision } = report;
  const optimizes = job.kind === "optimize";
  const clauses = [
    optimizes ? "The result computes the same as your model" : "The two models compute the same",
    optimizes && baseline === "imported" && `as it was read from ${before.format}`,
    optimizes && baseline === "edited" && "after the changes that you asked for",
    hasList(report, "input_layouts", "output_layouts") && "in the layouts that you asked for",
    precision?.converted && precision.type !== "float" && `to the precision of ${precision.type}`,
    hasList(report, "assume") && "on inputs that are as you promised",
  ];
  return clauses.filter(Boolean).join(", ");
}

/** A job that failed has only its Before side. */
function whereItDiffers(job: Job): string | undefined {
  const mismatch = job.report?.verification.mismatch;
  if (!mismatch) return;
  const [worst] = job.report?.accuracy?.worst_layers ?? [];
  if (job.report?.accuracy) return graphLink(job, worst ? { value: worst.value } : { output: mismatch.value });
  const side = job.state === "succeeded" && mismatch.node_after !== undefined ? "after" : "before";
  return nodeLink(job, side, mismatch[`node_${side}`], { value: mismatch.value });
}

/** A headline, and the sentence under it. */
function wordsFor(job: Job): [string, string] {
  const compares = job.kind === "verify";
  const { report } = job;
  if (job.state === "cancelled") return ["This job was cancelled", "It left no result. You can run it again."];
  if (job.error || !report) {
    const headline = report
      ? "No model was returned"
      : job.error && job.error.status < 500
        ? "This request was refused"
        : "This job failed";
    return [headline, job.error?.detail ?? ""];
  }
  const { verification, accuracy, quantization } = report;
  if (quantization?.advice && verification.status === "verified")
    return ["The result is still in floats, and computes the same as your model", quantization.advice];
  switch (verification.status) {
    case "verified":
      return [sameness(job, report), agreement(verification)];
    case "approximate":
      return [
        compares ? "The two models are within your budget of each other" : "The result is within your budget",
        accuracy ? withinBudget(accuracy, !compares) : "",
      ];
    case "partial":
      return ["What could be checked agrees, but not all of it could", verification.advice ?? ""];
    case "unverified":
      return [
        "The result was not checked",
        "The request turned verification off. Run it again with verify on before you rely on it.",
      ];
    case "mismatch":
      return [
        `The two models differ${accuracy ? " by more than your budget" : ""}`,
        verification.mismatch?.message ?? "",
      ];
    case "inconclusive":
      return [
        accuracy
          ? "These samples cannot show that it is within your budget"
          : "It is not known whether they compute the same",
        verification.advice ?? "",
      ];
  }
}

export function Verdict({ job }: { job: Job }): VNode {
  const { tone, icon } = standingOf(job);
  const [headline, explanation] = wordsFor(job);
  const [error, setError] = useState<string>();
  const differing = whereItDiffers(job);
  return (
    <section class={`verdict ${tone}`} aria-label="Verdict">
      <span class="emblem">
        <Icon name={icon} />
      </span>
      <div class="words" role="status">
        <h2>{headline}</h2>
        <Message text={explanation} />
        {error && <Notice tone="bad" text={error} />}
      </div>
      <div class="row">
        {job.has_counterexample && (
          <button
            type="button"
            onClick={() =>
              download(jobPath(job.id, "/counterexample"), "counterexample.npz").catch((failure: unknown) =>
                setError(messageOf(failure)),
              )
            }
          >
            <Icon name="download" /> Counterexample
          </button>
        )}
        {job.report && (
          <a class="button" href={differing ?? graphLink(job)}>
            {differing ? "Show where" : job.state === "succeeded" ? SIGHTS[job.kind] : "See the model"}{" "}
            <Icon name="arrow" />
          </a>
        )}
      </div>
    </section>
  );
}

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { download, jobPath, messageOf } from "../api/client";
import type { Accuracy, Job, Report, Verification } from "../api/types";
import { plural, real } from "../format";
import { graphLink, nodeLink, standingOf } from "../jobs/job";
import { Icon } from "../ui/Icon";
import { Message, Notice } from "../ui/parts";
import { largestError } from "./layers";

function agreement({ trials, outputs, regions_checked: regions }: Verification): string {
  const largest = Math.max(0, ...outputs.map((output) => Number(output.max_abs_error)));
  const where = regions ? `, at the outputs and in ${plural(regions, "changed region")}` : "";
  const size = largest ? `The largest error in an output is ${real(largest, 2)}.` : "The outputs are identical.";
  return `Both models ran on ${plural(trials, "set")} of inputs and agreed${where}. ${size}`;
}

function withinBudget(accuracy: Accuracy, wasTuned: boolean): string {
  const { samples, outputs, max_error: budget } = accuracy;
  const [largest, least] = [largestError(accuracy), Math.min(...outputs.map((output) => Number(output.agreement)))];
  const allowed = budget === null ? "" : `, where ${real(budget)} is allowed`;
  const figures = [
    largest !== undefined && `the largest error of an output is ${real(largest, 2)}${allowed}`,
    (largest === undefined || accuracy.min_agreement !== null) && `the least agreement is ${real(least, 3)}`,
  ];
  return `On ${plural(samples, "sample")}${wasTuned ? " that nothing was tuned to" : ""}, ${figures.filter(Boolean).join(", and ")}.`;
}

function sameness({ baseline, precision }: Report): string {
  const edits = baseline === "edited" ? ", after the changes that you asked for" : "";
  const rounding = precision?.converted && precision.type !== "float" ? `, to the precision of ${precision.type}` : "";
  return `The result computes the same as your model${edits}${rounding}`;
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
      return [compares ? "The two models compute the same" : sameness(report), agreement(verification)];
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
        accuracy ? "These samples cannot show that it is within your budget" : "Nothing could be checked",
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
            {differing ? "Show where" : job.state === "succeeded" ? "See what changed" : "See the model"}{" "}
            <Icon name="arrow" />
          </a>
        )}
      </div>
    </section>
  );
}

import type { VNode } from "preact";
import type { Job } from "../api/types";
import { capitalized } from "../format";
import { Icon } from "../ui/Icon";
import { Notice } from "../ui/parts";

const STAGES = {
  optimize: ["queued", "reading", "optimizing", "writing", "verifying"],
  verify: ["queued", "reading", "verifying"],
};

const QUANTIZING = ["calibrating", "quantizing"];

export function JobProgress({ job, isCutOff }: { job: Job; isCutOff: boolean }): VNode {
  const stage = job.state === "queued" ? "queued" : (job.progress?.stage ?? "reading");
  const stages = STAGES[job.kind].filter((each) => each !== "verifying" || job.options?.verify !== "off");
  if (job.options?.quantize) stages.push(...QUANTIZING);
  const current = stages.findIndex((each) => stage.startsWith(each));
  return (
    <section class="card job-progress" aria-label="Progress">
      <h2 aria-live="polite">{stage === "queued" ? "Waiting for a worker" : capitalized(stage)}…</h2>
      <progress aria-label={stage} value={job.progress?.fraction ?? 0} />
      <ol>
        {stages.map((each, index) => (
          <li key={each} class={index < current ? "done" : ""} aria-current={index === current ? "step" : undefined}>
            {index < current ? <Icon name="check" /> : <span class={index === current ? "spinner" : "dot"} />}
            {capitalized(each)}
          </li>
        ))}
      </ol>
      {isCutOff && (
        <Notice
          tone="warn"
          text="the daemon does not answer. The job is stored and goes on when it is back; reconnecting"
        />
      )}
    </section>
  );
}

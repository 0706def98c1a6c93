import type { VNode } from "preact";
import type { Job } from "../api/types";
import { link } from "../router";
import { Icon } from "../ui/Icon";
import { standingOf } from "./job";
import { labelsText, type Labels } from "./labels";

export function StateBadge({ job }: { job: Job }): VNode {
  const { label, tone, icon } = standingOf(job);
  return (
    <span class={`badge ${tone}`}>
      {tone === "busy" ? <span class="spinner" /> : <Icon name={icon} />} {label}
    </span>
  );
}

/** Each leads to the jobs that have it, and `within` as well. */
export function LabelLinks({ job, within }: { job: Job; within?: Labels }): VNode {
  return (
    <>
      {Object.entries(job.labels).map(([key, value]) => (
        <a key={key} class="chip" href={link("jobs", { labels: labelsText({ ...within, [key]: value }) })}>
          {key}={value}
        </a>
      ))}
    </>
  );
}

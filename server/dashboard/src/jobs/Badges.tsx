import type { VNode } from "preact";
import type { Job } from "../api/types";
import { link } from "../router";
import { Icon } from "../ui/Icon";
import { standingOf } from "./job";

export function StateBadge({ job }: { job: Job }): VNode {
  const { label, tone, icon } = standingOf(job);
  return (
    <span class={`badge ${tone}`}>
      {tone === "busy" ? <span class="spinner" /> : <Icon name={icon} />} {label}
    </span>
  );
}

export function Labels({ job }: { job: Job }): VNode {
  const pairs = Object.entries(job.labels).map(([key, value]) => `${key}=${value}`);
  return (
    <>
      {pairs.map((pair) => (
        <a key={pair} class="chip" href={link("jobs", { q: pair })}>
          {pair}
        </a>
      ))}
    </>
  );
}

// What a job is called, and how it stands.
import { jobPath } from "../api/client";
import type { Job, JobFile, OptionValues, Status } from "../api/types";
import { link, type Query } from "../router";
import type { IconName } from "../ui/Icon";
import type { Tone } from "../ui/parts";

export interface Standing {
  label: string;
  tone: Tone;
  icon: IconName;
}

const VERDICTS: Record<Status, Standing> = {
  verified: { label: "Verified", tone: "good", icon: "check" },
  approximate: { label: "Within budget", tone: "good", icon: "near" },
  partial: { label: "Partly verified", tone: "warn", icon: "warning" },
  unverified: { label: "Not verified", tone: "warn", icon: "warning" },
  mismatch: { label: "Mismatch", tone: "bad", icon: "cross" },
  inconclusive: { label: "Inconclusive", tone: "warn", icon: "warning" },
};

const OVER_BUDGET: Standing = { label: "Over budget", tone: "bad", icon: "cross" };

function isLeftInFloats({ summary }: Job): boolean {
  return summary?.verification === "verified" && summary.expected_time !== undefined;
}

function isOverBudget({ summary }: Job): boolean {
  return summary?.verification === "mismatch" && summary.within_budget === false;
}

export function standingOf(job: Job): Standing {
  switch (job.state) {
    case "queued":
      return { label: "Queued", tone: "plain", icon: "clock" };
    case "running":
      return { label: "Running", tone: "busy", icon: "clock" };
    case "cancelled":
      return { label: "Cancelled", tone: "plain", icon: "stop" };
    case "failed":
      if (isOverBudget(job)) return OVER_BUDGET;
      return { label: "Failed", tone: "bad", icon: "cross" };
    case "succeeded":
      if (isOverBudget(job)) return OVER_BUDGET;
      if (isLeftInFloats(job)) return { label: "Not quantised", tone: "warn", icon: "warning" };
      return VERDICTS[job.summary?.verification ?? "unverified"];
  }
}

export function titleOf(job: Job): string {
  const [a, b] = ["a", "b"].map((role) =>
    job.files?.find((file) => file.role === role)?.name.replace(/\/saved_model\.pb(txt)?$/, ""),
  );
  return a && b ? `${a} and ${b}` : (job.name ?? job.id);
}

export function sideNames(job: Job): [string, string] {
  return job.kind === "verify" ? ["A", "B"] : ["Before", "After"];
}

export function optionsOfJob(job: Job): OptionValues {
  return { ...job.options, ...(Object.keys(job.labels).length && { labels: job.labels }) };
}

/** The daemon numbers samples after the first, to keep their names apart. */
export function filesOf(job: Job): JobFile[] {
  const first = job.files?.findIndex(({ role }) => role === "samples");
  return (job.files ?? []).map(({ role, name }, index) => ({
    role,
    name: role === "samples" && index !== first ? name.replace(/^\d+\//, "") : name,
  }));
}

export function resultName(job: Job): string {
  const stem = (job.name ?? "model").replace(/^.*\//, "").replace(/\.[^.]*$/, "");
  return `${stem}.lean.${job.result?.media_type === "application/x-tar" ? "tar" : "onnx"}`;
}

/** The graph, with one node or rule chosen. */
export function graphLink(job: Job, query: Query = {}): string {
  return link(jobPath(job.id, "/graph"), query);
}

/** By its number where the report has one, and else as `otherwise` says. */
export function nodeLink(job: Job, side: "before" | "after", number: number | undefined, otherwise: Query): string {
  return graphLink(job, number === undefined ? otherwise : { number: String(number), side });
}

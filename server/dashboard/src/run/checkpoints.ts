// The jobs of one training run, in the order of their checkpoints.
import type { Job } from "../api/types";

export const POSTED = "time posted";
const LIKELY_COUNTERS = /step|iter|epoch|ckpt|checkpoint/i;
/** An error stands out from this many times the median on. */
const OUTLYING = 2;

export interface Checkpoint {
  job: Job;
  name: string;
  bytes?: number;
  error?: number;
  /** How many times the median its error is, if it stands out. */
  excess?: number;
}

export interface Run {
  checkpoints: Checkpoint[];
  /** The errors are those that a budget is set on, and not those of rounding. */
  isBudgeted: boolean;
  /** If all have the same. */
  budget?: number;
}

function numberIn(text = ""): number {
  return text.trim() ? Number(text) : NaN;
}

/** The labels that can order the jobs, the likeliest first. */
export function orderings(jobs: Job[]): string[] {
  const keys = [...new Set(jobs.flatMap((job) => Object.keys(job.labels)))];
  const variety = (key: string): number =>
    new Set(jobs.map((job) => numberIn(job.labels[key])).filter(Number.isFinite)).size;
  const counters = keys.filter((key) => variety(key) > 1).sort((a, b) => variety(b) - variety(a));
  const isLikely = (key: string): boolean => LIKELY_COUNTERS.test(key);
  return [...counters.filter(isLikely), POSTED, ...counters.filter((key) => !isLikely(key))];
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[(values.length - 1) >> 1] ?? NaN;
}

/** `jobs` come newest first. Those without the label go last. */
export function runOf(jobs: Job[], order: string): Run {
  const place = (job: Job): number => (order === POSTED ? 0 : numberIn(job.labels[order]));
  const sorted = jobs
    .toReversed()
    .sort((a, b) => Number(isNaN(place(a))) - Number(isNaN(place(b))) || place(a) - place(b) || 0);
  const isBudgeted = jobs.some(({ summary }) => summary?.error !== undefined);
  const checkpoints = sorted.map((job, index): Checkpoint => {
    const error = isBudgeted ? job.summary?.error : job.summary?.max_rel_error;
    const name = order === POSTED ? `#${index + 1}` : (job.labels[order] ?? "–");
    return { job, name, bytes: job.result?.bytes, error: error === undefined ? undefined : Number(error) };
  });
  const usual = median(checkpoints.flatMap(({ error }) => (Number.isFinite(error) ? Number(error) : [])));
  for (const checkpoint of isBudgeted && usual > 0 ? checkpoints : [])
    if (Number(checkpoint.error) >= OUTLYING * usual) checkpoint.excess = Number(checkpoint.error) / usual;
  const budgets = new Set(jobs.flatMap(({ summary }) => summary?.max_error ?? []));
  return { checkpoints, isBudgeted, budget: budgets.size === 1 ? [...budgets][0] : undefined };
}

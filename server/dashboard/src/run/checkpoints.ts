// The jobs of one training run, in the order of their checkpoints.
import type { Job } from "../api/types";

export const POSTED = "time posted";
const LIKELY_COUNTERS = /step|iter|epoch|ckpt|checkpoint/i;
/** A figure stands out from this many times the median on. Within a budget, a bad checkpoint pays in size or time. */
const OUTLYING = { error: 2, size: 1.15, time: 1.15 };

export type Figure = keyof typeof OUTLYING;
const FIGURES = Object.keys(OUTLYING) as Figure[];

export interface Checkpoint extends Partial<Record<Figure, number>> {
  job: Job;
  name: string;
  /** For each figure that stands out, how many times the median it is. */
  excess: Partial<Record<Figure, number>>;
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

function markOutliers(checkpoints: Checkpoint[], figure: Figure): void {
  const usual = median(checkpoints.map((each) => Number(each[figure])).filter(Number.isFinite));
  for (const checkpoint of usual > 0 ? checkpoints : []) {
    const ratio = Number(checkpoint[figure]) / usual;
    if (ratio >= OUTLYING[figure]) checkpoint.excess[figure] = ratio;
  }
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
    const [size, time] = [job.result?.bytes, job.summary?.expected_time];
    return { job, name, size, time, error: error === undefined ? undefined : Number(error), excess: {} };
  });
  for (const figure of FIGURES) if (isBudgeted || figure !== "error") markOutliers(checkpoints, figure);
  const budgets = new Set(jobs.flatMap(({ summary }) => summary?.max_error ?? []));
  return { checkpoints, isBudgeted, budget: budgets.size === 1 ? [...budgets][0] : undefined };
}

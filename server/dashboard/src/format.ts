import type { Real } from "./api/types";

const grouped = new Intl.NumberFormat("en");

export function count(amount: number): string {
  return grouped.format(amount);
}

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** "12.3 MB" for the unit "B". */
export function scaled(amount: number, unit = ""): string {
  const power = Math.min(6, Math.floor(Math.log10(Math.max(1, amount * 1.00005)) / 3));
  return power ? `${(amount / 1000 ** power).toFixed(1)} ${"kMGTPE"[power - 1]}${unit}` : `${amount} ${unit}`.trim();
}

export function duration(seconds: number): string {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 90 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export function real(value: Real, digits = 4): string {
  if (typeof value === "string" || !Number.isFinite(value) || (Number.isInteger(value) && Math.abs(value) < 1e15))
    return String(value);
  const size = Math.abs(value);
  return size < 1e-3 || size >= 1e6
    ? value.toExponential(digits - 1).replace(/\.?0*e/, "e")
    : String(+value.toPrecision(digits));
}

/** A figure whose best is 1, with as many digits as it takes to show that it is less. */
export function nearOne(value: Real): string {
  const gap = 1 - Number(value);
  return real(value, gap > 0 ? Math.min(9, Math.max(3, 2 - Math.ceil(Math.log10(gap)))) : 3);
}

/** Never "−100%" while something is left. */
export function change(before: number, after: number): string {
  if (before === after) return "same";
  if (!before) return "new";
  const percent = Math.abs((100 * (after - before)) / before);
  const size = percent < 0.5 ? "<1" : Math.round(after && after < before ? Math.min(percent, 99) : percent);
  return `${after < before ? "−" : "+"}${size}%`.replace(/^[−+]</, "<");
}

export function moment(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function ago(time: string): string {
  const minutes = (Date.now() - Date.parse(time)) / 60_000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${Math.floor(minutes)} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : moment(time);
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The API's messages are clauses. One that starts with a name or ends with a caret stays as it is there. */
export function sentence(text: string): string {
  const started = /^[a-z]+ /.test(text) ? capitalized(text) : text;
  return /[.?^]$/.test(text) || text.includes("\n") ? started : `${started}.`;
}

export function clipped(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function percent(share: number): string {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

/** Of a type such as `float[batch,10]`. */
export function hasOpenSizes(type: string): boolean {
  return /\[.*[^\d,].*\]/.test(type);
}

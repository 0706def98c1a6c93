// The form holds each option as text, which is how the API takes any of them.
import { jsonText } from "../api/json";
import type { OptionSpec, OptionValues } from "../api/types";

export type Draft = Record<string, string>;

function listText(items: string[]): string {
  return items.some((item) => /[,\n]|^\s|\s$/.test(item)) ? JSON.stringify(items) : items.join(", ");
}

function textOf(value: unknown): string {
  if (Array.isArray(value))
    return value.every((item) => typeof item === "string") ? listText(value) : jsonText(value, 2);
  if (value && typeof value === "object")
    return listText(Object.entries(value).map(([key, label]) => `${key}=${label}`));
  return String(value);
}

export function draftOf(options: OptionValues): Draft {
  return Object.fromEntries(Object.entries(options).map(([name, value]) => [name, textOf(value)]));
}

export function optionsOf(draft: Draft): Draft {
  return Object.fromEntries(Object.entries(draft).filter(([, text]) => text.trim()));
}

/** The option that an error of the API is about, if it says. */
export function optionBlamed(message: string, specs: OptionSpec[]): string | undefined {
  const [, named, leading] = /^option '(\w+)'|^(\w+)[:,]/.exec(message) ?? [];
  const name = /^edit \d/.test(message) ? "edits" : (named ?? leading);
  return specs.find((spec) => spec.name === name)?.name;
}

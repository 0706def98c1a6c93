// What the report has to say about places in the graph.
import type { Report } from "../api/types";
import { itemOf, type Diff, type Slot } from "./diff";
import { append, type Item } from "./model";
import type { Tree } from "./tree";

export function producerNamed(diff: Diff, valueName: string): Item | undefined {
  const makes = (item: Item): boolean => item.writes.some((value) => value.name === valueName);
  return diff.models[1].items.find(makes) ?? diff.models[0].items.find(makes);
}

/** A few words that are pinned to a slot. */
export function flagsOf(diff: Diff, { verification }: Report): Map<Slot, string> {
  const flags = new Map<Slot, string>();
  function flag(item: Item | undefined, text: string): void {
    const slot = item && diff.slotOf.get(item);
    if (slot) flags.set(slot, text);
  }
  for (const { node } of verification.rolled_back) flag(diff.models[0].byKey.get(node), "rewrite undone");
  if (verification.mismatch) flag(producerNamed(diff, verification.mismatch.value), "first difference");
  return flags;
}

/** By rule, and by pass as well: the nodes at which it fired, and those that it made. */
export function sitesOfRules(diff: Diff, report: Report): Map<string, Slot[]> {
  const made = new Map<string, Item[]>();
  for (const item of diff.models[1].items)
    if (item.node?.origin && item.change !== "same") append(made, item.node.origin.rule, item);
  const sites = new Map<string, Set<Slot>>();
  for (const { name, pass, at, rewrites } of report.passes) {
    const anchors = at.flatMap((node) => diff.models[0].byKey.get(node) ?? []);
    const isCovered = (anchor: Item): boolean =>
      diff.relatives.get(anchor)?.some((item) => item.node?.origin?.rule === name) ?? false;
    const items = [...anchors.filter((anchor) => !isCovered(anchor)), ...(made.get(name) ?? [])];
    const slots = items.flatMap((item) => diff.slotOf.get(item) ?? []);
    for (const key of rewrites ? [name, pass] : []) sites.set(key, new Set([...(sites.get(key) ?? []), ...slots]));
  }
  return new Map([...sites].map(([name, slots]) => [name, [...slots].sort((a, b) => a.position - b.position)]));
}

/** The stops of "next change". A new node stands for those that went into it, and one removed node for its run. */
export function changeStops(diff: Diff, tree: Tree): Slot[] {
  let removingIn: unknown;
  return diff.slots.filter((slot) => {
    const item = itemOf(slot);
    const [group, earlier] = [tree.parentOf.get(slot), removingIn];
    removingIn = item.change === "removed" ? group : undefined;
    if (item.change !== "removed") return item.change !== "same";
    return earlier !== group && !diff.relatives.has(item);
  });
}

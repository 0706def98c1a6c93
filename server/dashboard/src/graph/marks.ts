// What the report has to say about places in the graph.
import type { Agreement, Layer, Report, Verification } from "../api/types";
import { isQuantized } from "../result/layers";
import { itemOf, type Diff, type Slot } from "./diff";
import { append, type Item, type Model } from "./model";
import { entriesOf } from "./recorded";
import type { Tree } from "./tree";

export interface Measurement {
  agreement: Agreement;
  /** The node at whose result it was taken. */
  at: Item;
}

export interface Marks {
  /** The node on each side that gives the first value that differs. */
  differing: Item[];
  undone: Map<Item, Verification["rolled_back"]>;
  errors: Map<Item, Measurement>;
  /** Why a node stays in float32. */
  wide: Map<Item, string>;
  /** At each of a layer's nodes. */
  layers: Map<Item, Layer>;
  /** The one node that stands for a layer. */
  layerNodes: Map<Layer, Item>;
}

const ONLY_MOVES = "it only moves elements, and in 16 bits it would need more Casts";

/** Earlier reports have only names. One that several branches use tells nothing. */
function theOnly(items: Item[]): Item | undefined {
  return items.length === 1 ? items[0] : undefined;
}

export function producerNamed({ items }: Model, name: string): Item | undefined {
  return theOnly(items.filter((item) => item.writes.some((value) => value.name === name)));
}

function nodeNamed({ items }: Model, name: string): Item | undefined {
  return theOnly(items.filter((item) => item.node && item.name === name));
}

export function terminalNamed(model: Model, name: string): Item | undefined {
  return model.items.find((item) => item.kind === "output" && !item.scope && item.name === name);
}

function numbered(model: Model, numbers: (number | undefined)[]): Item[] {
  return numbers.flatMap((number) => model.numbered[number ?? -1] ?? []);
}

function differingItems({ models }: Diff, { mismatch }: Verification): Item[] {
  if (!mismatch) return [];
  const found = [...numbered(models[0], [mismatch.node_before]), ...numbered(models[1], [mismatch.node_after])];
  const byName = (model: Model): Item | undefined =>
    terminalNamed(model, mismatch.value) ?? producerNamed(model, mismatch.value);
  return found.length ? found : models.flatMap((model) => byName(model) ?? []);
}

/** After a mismatch, only the outputs' figures are of the trial that showed it, so those come last and stay. */
function errorsOf(
  { models: [, after] }: Diff,
  { regions = [], outputs, mismatch }: Verification,
): Map<Item, Measurement> {
  const errors = new Map<Item, Measurement>();
  for (const agreement of [...(mismatch ? [] : regions.toReversed()), ...outputs]) {
    if (!agreement.trials) continue;
    const terminal = outputs.includes(agreement) ? terminalNamed(after, agreement.name) : undefined;
    const items = agreement.nodes ? numbered(after, agreement.nodes) : [producerNamed(after, agreement.name)];
    const giver = mismatch && terminal?.reads[0] && after.producers.get(terminal.reads[0]);
    const at = terminal ?? items.at(-1);
    for (const item of [...items, terminal]) if (item && at) errors.set(item, { agreement, at });
    if (giver) errors.set(giver, { agreement, at: giver });
  }
  return errors;
}

function costliest(items: Item[]): Item | undefined {
  return items.toSorted((a, b) => (a.node?.flops ?? 0) - (b.node?.flops ?? 0)).at(-1);
}

export function marksOf(diff: Diff, report: Report): Marks {
  const [before, after] = diff.models;
  const { verification, precision, quantization } = report;
  const hasGap = verification.status === "inconclusive" && verification.not_checked.length > 0;
  const marks: Marks = {
    differing: report.accuracy ? [] : differingItems(diff, verification),
    undone: new Map(),
    errors: isQuantized(report) || hasGap ? new Map() : errorsOf(diff, verification),
    wide: new Map(numbered(after, precision?.movers_fp32 ?? []).map((item) => [item, ONLY_MOVES])),
    layers: new Map(),
    layerNodes: new Map(),
  };
  for (const undone of verification.rolled_back) {
    const item = before.numbered[undone.node_before ?? -1] ?? nodeNamed(before, undone.node);
    if (item) append(marks.undone, item, undone);
  }
  for (const { node, nodes, why } of precision?.kept_fp32 ?? [])
    for (const item of nodes ? numbered(after, nodes) : [nodeNamed(after, node)]) if (item) marks.wide.set(item, why);
  for (const layer of quantization?.layers ?? []) {
    const items = numbered(after, layer.nodes ?? []);
    const chief = items.find(({ node }) => node?.op === layer.op) ?? costliest(items);
    for (const item of items) marks.layers.set(item, layer);
    if (chief) marks.layerNodes.set(layer, chief);
  }
  return marks;
}

/** A few words that are pinned to a slot. */
export function flagsOf(diff: Diff, { undone, differing }: Marks): Map<Slot, string> {
  const flagged = (items: Item[], text: string): [Slot, string][] =>
    items.map((item) => [diff.slotOf.get(item) as Slot, text]);
  return new Map([...flagged([...undone.keys()], "rewrite undone"), ...flagged(differing, "first difference")]);
}

/** A new node stands for those that went into it. */
function itemsByRule(diff: Diff, report: Report): Map<string, Item[]> {
  const [before, after] = diff.models;
  const items = new Map<string, Item[]>();
  const isCovered = (item: Item, rule: string): boolean =>
    [diff.partners.get(item), ...(diff.relatives.get(item) ?? [])].some((other) => other?.rules.includes(rule));
  function add(item: Item | undefined, rule: string): void {
    if (item && !isCovered(item, rule)) append(items, rule, item);
  }
  for (const item of after.items) for (const rule of item.rules) append(items, rule, item);
  if (report.provenance && diff.basis !== "names")
    for (const { node, rules } of entriesOf(report.provenance))
      for (const rule of rules) add(before.numbered[node], rule);
  else for (const { name, at } of report.passes) for (const node of at) add(before.byKey.get(node), name);
  return items;
}

/** By rule, and by pass as well. */
export function sitesOfRules(diff: Diff, report: Report): Map<string, Slot[]> {
  const passOf = new Map(report.passes.map(({ name, pass }) => [name, pass]));
  const sites = new Map<string, Slot[]>();
  for (const [rule, items] of itemsByRule(diff, report))
    for (const key of new Set([rule, passOf.get(rule) ?? rule]))
      for (const item of items) append(sites, key, diff.slotOf.get(item) as Slot);
  return new Map(
    [...sites].map(([name, slots]) => [name, [...new Set(slots)].sort((a, b) => a.position - b.position)]),
  );
}

/** The stops of "next change". A new node stands for those that went into it, and one removed node for its run. */
export function changeStops(diff: Diff, tree: Tree): Slot[] {
  let removingIn: unknown;
  return diff.slots.filter((slot) => {
    const item = itemOf(slot);
    const [group, earlier] = [tree.parentOf.get(slot), removingIn];
    removingIn = item.change === "removed" ? group : undefined;
    if (item.side) return item.change !== "same";
    return item.change === "removed" && earlier !== group && !diff.relatives.has(item);
  });
}

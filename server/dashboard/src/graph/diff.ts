// Both sides share one layout, as the two columns of a text diff share their lines. A slot is one place in it: it holds
// a node and what became of it, or a node that only one side has.
import type { GraphJson, GraphValue } from "../api/types";
import { append, readModel, SIDES, type Item, type Model } from "./model";

export interface Slot {
  id: string;
  items: [Item | undefined, Item | undefined];
  /** Grows in the order in which the models run. */
  position: number;
  /** The name of its module, if that is too small to have a frame. */
  module?: string;
}

export interface Diff {
  models: [Model, Model];
  slots: Slot[];
  slotOf: Map<Item, Slot>;
  /** The nodes of the second side that a node of the first went into, and the other way round. */
  relatives: Map<Item, Item[]>;
}

function identity(item: Item): string {
  return `${item.scope}\n${item.key}`;
}

function firstResult(item: Item): string {
  return item.kind === "node" ? `${item.scope}\n${item.writes[0]?.name}` : identity(item);
}

function contents(values: GraphValue[]): string {
  return values.map((value) => value.constant && `${value.type} ${value.constant.hash}`).join();
}

function isAlike(before: Item, after: Item): boolean {
  if (!before.node || !after.node)
    return (before.writes[0] ?? before.reads[0])?.type === (after.writes[0] ?? after.reads[0])?.type;
  const describe = (item: Item): string =>
    JSON.stringify([item.node?.attributes, item.node?.origin, contents(item.reads)]);
  return describe(before) === describe(after);
}

function sourcesOf(item: Item, before: Model): Item[] {
  return (item.node?.origin?.sources ?? []).flatMap((name) => before.byKey.get(name) ?? []);
}

/** Pairs nodes of one operator first, by name or by origin. Then a new node takes the place of one that it replaced. */
function pairItems([before, after]: [Model, Model]): Map<Item, Item> {
  const partners = new Map<Item, Item>();
  const taken = new Set<Item>();
  const byIdentity = new Map(before.items.map((item) => [identity(item), item]));
  const byResult = new Map(before.items.map((item) => [firstResult(item), item]));
  const ofSameOperator = (item: Item, others: (Item | undefined)[]): Item | undefined =>
    others.find(
      (other) => other && !taken.has(other) && other.scope === item.scope && other.node?.op === item.node?.op,
    );
  const searches = [
    (item: Item) => ofSameOperator(item, [byIdentity.get(identity(item))]),
    (item: Item) => ofSameOperator(item, sourcesOf(item, before)),
    (item: Item) => byIdentity.get(identity(item)),
    (item: Item) => byResult.get(firstResult(item)),
    (item: Item) => sourcesOf(item, before).findLast((source) => !taken.has(source) && source.scope === item.scope),
  ];
  for (const search of searches) {
    for (const item of after.items) {
      const partner = partners.has(item) ? undefined : search(item);
      if (!partner || taken.has(partner)) continue;
      partners.set(item, partner);
      taken.add(partner);
    }
  }
  return partners;
}

function markChange({ items: [before, after] }: Slot): void {
  if (before && after && before.node?.op === after.node?.op && before.node?.domain === after.node?.domain) {
    before.change = after.change = isAlike(before, after) ? "same" : "changed";
    return;
  }
  if (before) before.change = "removed";
  if (after) after.change = "added";
}

export function compareGraphs(first: GraphJson, second: GraphJson): Diff {
  const models: [Model, Model] = [readModel(first, 0), readModel(second, 1)];
  const diff: Diff = { models, slots: [], slotOf: new Map(), relatives: new Map() };
  const partners = pairItems(models);
  for (const side of SIDES) {
    let position = 0;
    for (const item of models[side].items) {
      const partner = partners.get(item);
      const shared = partner && diff.slotOf.get(partner);
      position = shared?.position ?? position + (side ? 1 / 1024 : 1);
      const slot: Slot = shared ?? { id: `s${diff.slots.length}`, items: [undefined, undefined], position };
      if (!shared) diff.slots.push(slot);
      slot.items[side] = item;
      diff.slotOf.set(item, slot);
    }
  }
  diff.slots.sort((a, b) => a.position - b.position).forEach(markChange);
  for (const item of models[1].items) {
    for (const source of item.change === "same" ? [] : sourcesOf(item, models[0])) {
      append(diff.relatives, item, source);
      append(diff.relatives, source, item);
    }
  }
  return diff;
}

/** What stands for the slot: the later of its items. */
export function itemOf(slot: Slot): Item {
  return (slot.items[1] ?? slot.items[0]) as Item;
}

export function relativesOf(diff: Diff, item: Item): Slot[] {
  return (diff.relatives.get(item) ?? []).flatMap((relative) => diff.slotOf.get(relative) ?? []);
}

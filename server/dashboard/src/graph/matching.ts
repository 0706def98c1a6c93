// Where no job has recorded what became of the nodes, they are matched by name and then compared.
import type { GraphJson, GraphValue } from "../api/types";
import { unrelated, type Correspondence } from "./diff";
import { append, operandsOf, readModel, typeOf, type Item, type Model } from "./model";
import { byName, byResult, findPlaces, type Search } from "./places";

function hasSameOperator(a: Item, b?: Item): boolean {
  return a.node?.op === b?.node?.op && a.node?.domain === b?.node?.domain;
}

function contents(value?: GraphValue): string | undefined {
  return value?.constant && `${value.type} ${value.constant.hash}`;
}

/** The same constant, or the same result of the same node; if its node is gone, a result of the same name. */
function isSameValue({ models, partners }: Correspondence, before?: GraphValue, after?: GraphValue): boolean {
  if (!before || !after || before.constant || after.constant)
    return !before === !after && contents(before) === contents(after);
  const [first, second] = [models[0].producers.get(before), models[1].producers.get(after)];
  if (!first || !second || !partners.has(first) || !partners.has(second)) return before.name === after.name;
  return partners.get(first) === second && first.writes.indexOf(before) === second.writes.indexOf(after);
}

/** The places of the operands in which an item differs from its partner. */
export function differingOperands(found: Correspondence, item: Item): number[] {
  const partner = found.partners.get(item);
  if (!partner) return [];
  const [before, after] = item.side ? [partner, item] : [item, partner];
  const [first, second] = [operandsOf(found.models[0], before), operandsOf(found.models[1], after)];
  const places = [...(first.length > second.length ? first : second).keys()];
  return places.filter((place) => !isSameValue(found, first[place], second[place]));
}

/** A job's rules put equal values in the place of others all the time, so only a comparison counts that as a change. */
function isAlike(found: Correspondence, before: Item, after: Item): boolean {
  const compares = found.basis === "comparison";
  const describe = ({ node, reads }: Item): string =>
    JSON.stringify([
      node?.attributes?.toSorted((a, b) => a.name.localeCompare(b.name)),
      compares ? undefined : [node?.origin, reads.map(contents)],
    ]);
  if (!before.node && typeOf(before) !== typeOf(after)) return false;
  return describe(before) === describe(after) && !(compares && differingOperands(found, after).length);
}

/** The doc strings of a result name the nodes that each new one came from. A name that several have tells nothing. */
function sourcesIn({ items }: Model): (item: Item) => Item[] {
  const named = new Map<string, Item[]>();
  for (const item of items) if (item.node) append(named, item.name, item);
  return (item) =>
    (item.node?.origin?.sources ?? []).flatMap((name) => (named.get(name)?.length === 1 && named.get(name)) || []);
}

export function matchByName(basis: "comparison" | "names", first: GraphJson, second: GraphJson): Correspondence {
  const found = unrelated(basis, [readModel(first, 0), readModel(second, 1)]);
  const [before, after] = [found.models[0].items, found.models[1].items];
  const [named, sources] = [byName(before), sourcesIn(found.models[0])];
  const alike =
    (search: Search): Search =>
    (item) =>
      search(item).filter((other) => hasSameOperator(item, other));
  findPlaces(found, after, [
    alike(named),
    alike(sources),
    named,
    byResult(before),
    (item) => sources(item).toReversed(),
  ]);
  for (const [item, place] of found.places)
    if (hasSameOperator(item, place)) found.partners.set(item, place).set(place, item);

  for (const item of before) item.change = "removed";
  for (const item of after) {
    const partner = found.partners.get(item);
    item.change = !partner ? "added" : isAlike(found, partner, item) ? "same" : "changed";
    if (partner) partner.change = item.change;
    const origin = item.node?.origin;
    if (item.change === "same" || !origin || JSON.stringify(origin) === JSON.stringify(partner?.node?.origin)) continue;
    item.rules = [origin.rule];
    for (const source of sources(item)) {
      append(found.relatives, item, source);
      append(found.relatives, source, item);
    }
  }
  return found;
}

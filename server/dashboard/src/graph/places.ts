// Which items share a slot, where nothing says that they are the same. That only keeps the drawing short.
import type { Correspondence } from "./diff";
import type { Item } from "./model";

/** For an item of the second side, those of the first that it might stand beside, the best first. */
export type Search = (item: Item) => (Item | undefined)[];

export function searchBy(before: Item[], describe: (item: Item) => string | undefined): Search {
  const keyOf = (item: Item): string => `${item.scope}\n${item.kind}\n${describe(item) ?? item.name}`;
  const known = new Map(before.toReversed().map((item) => [keyOf(item), item]));
  return (item) => [known.get(keyOf(item))];
}

export function byName(before: Item[]): Search {
  return searchBy(before, (item) => item.name);
}

export function byResult(before: Item[]): Search {
  return searchBy(before, (item) => item.writes[0]?.name);
}

/** Leaves out the places from which a wire would have to run upwards. */
export function inOrder({ models: [before, after], places }: Correspondence): (search: Search) => Search {
  const positions = new Map<Item | undefined, number>(before.items.map((item, index) => [item, index]));
  const positionOf = (item?: Item): number => positions.get(item && places.get(item)) ?? NaN;
  function fits(item: Item, place?: Item): boolean {
    const position = positions.get(place) ?? NaN;
    const isTooEarly = item.reads.some((value) => positionOf(after.producers.get(value)) > position);
    return (
      !isTooEarly && !item.writes.some((value) => after.readers.get(value)?.some((each) => positionOf(each) < position))
    );
  }
  return (search) => (item) => search(item).filter((place) => fits(item, place));
}

/** Each search has its turn at all the items that have no place yet. */
export function findPlaces({ places }: Correspondence, items: Item[], searches: Search[]): void {
  const taken = new Set(places.values());
  for (const search of searches) {
    for (const item of items.filter((each) => !places.has(each))) {
      const place = search(item).find((other) => other && !taken.has(other) && other.scope === item.scope);
      if (!place) continue;
      places.set(item, place);
      taken.add(place);
    }
  }
}

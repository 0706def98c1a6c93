// What became of each node, as the report's `provenance` states it.
import type { Fate, GraphJson, GraphNode, Provenance, Report } from "../api/types";
import { unrelated, type Correspondence } from "./diff";
import { append, countedNodes, readModel, typeOf, type Change, type Item } from "./model";
import { byName, byResult, findPlaces, inOrder, type Search } from "./places";

interface Entry {
  fate: Fate;
  rules: string[];
  node: number;
  successors: number[];
}

const SURVIVALS: Partial<Record<Fate, Change>> = { kept: "same", moved: "moved", changed: "changed" };

export function entriesOf({ fates }: Provenance): Entry[] {
  return fates.flatMap(({ fate, rules, nodes }) =>
    nodes.split(" ").map((text) => {
      const [node = -1, ...successors] = text.split(/[>,]/).map(Number);
      return { fate, rules, node, successors };
    }),
  );
}

/** So that the subgraphs of a node are still its own after it has got another name. */
function earlierNames(entries: Entry[], before: GraphNode[], after: GraphNode[]): Map<GraphNode | undefined, string> {
  return new Map(
    entries.flatMap(({ fate, node, successors }) =>
      SURVIVALS[fate] && successors.length === 1 ? [[after[successors[0] ?? -1], before[node]?.name ?? ""]] : [],
    ),
  );
}

function record(found: Correspondence, { fate, rules, node, successors }: Entry): void {
  const [before, after] = found.models;
  const item = before.numbered[node];
  const others = successors.flatMap((number) => after.numbered[number] ?? []);
  if (!item) return;
  Object.assign(item, { fate, rules, change: SURVIVALS[fate] ?? "removed" });
  if (fate === "folded") found.standIns.set(item, others);
  for (const other of fate === "folded" ? [] : others) {
    const isBeside = SURVIVALS[fate] && other.scope === item.scope && !found.partners.has(item);
    if (SURVIVALS[fate]) {
      Object.assign(other, { fate, rules, change: item.change });
      found.partners.set(other, item);
      if (isBeside || others.length === 1) found.partners.set(item, other);
    }
    if (isBeside) found.places.set(other, item);
    if (isBeside && others.length === 1) continue;
    append(found.relatives, item, other);
    append(found.relatives, other, item);
  }
}

function pairTerminals(found: Correspondence): void {
  const [before, after] = found.models.map(({ items }) => items.filter((item) => !item.node)) as [Item[], Item[]];
  findPlaces(found, after, [byName(before)]);
  for (const item of before) item.change = "removed";
  for (const item of after) {
    const place = found.places.get(item);
    item.change = !place ? "added" : typeOf(place) === typeOf(item) ? "same" : "changed";
    if (!place) continue;
    place.change = item.change;
    found.partners.set(item, place).set(place, item);
  }
}

/** Undefined if the job has no record, or if another version has read the model into other nodes since. */
export function readRecord(report: Report, first: GraphJson, second: GraphJson): Correspondence | undefined {
  const [before, after] = [countedNodes(first), countedNodes(second)];
  if (!report.provenance || before.length !== report.before.nodes || after.length !== report.after.nodes) return;
  const entries = entriesOf(report.provenance);
  const found = unrelated("record", [readModel(first, 0), readModel(second, 1, earlierNames(entries, before, after))]);
  for (const entry of entries) record(found, entry);
  pairTerminals(found);

  for (const { rules, nodes } of report.provenance.added)
    for (const number of nodes.split(" "))
      Object.assign(found.models[1].numbered[+number] ?? {}, { rules, change: "added" });
  const [gone, added] = found.models.map(({ items }) =>
    items.filter(({ node, change }) => node && (change === "removed" || change === "added")),
  ) as [Item[], Item[]];
  const sources = (item: Item): Item[] => found.relatives.get(item)?.toReversed() ?? [];
  const searches: Search[] = [
    byName(gone),
    byResult(gone),
    (item) => sources(item).filter(({ change }) => change === "removed"),
  ];
  findPlaces(found, added, searches.map(inOrder(found)));
  return found;
}

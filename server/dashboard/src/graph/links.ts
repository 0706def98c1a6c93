// The links between the boxes that are in sight.
import type { Diff } from "./diff";
import { append, type Side } from "./model";
import type { PlannedLink } from "./plan";
import { existsOn, standIn, type Group, type Member, type Tree } from "./tree";

const MOST_GAPS_SEARCHED = 60;

/** For each gap that a link runs through, the box that the link comes from. */
export type Passages = Map<string, string>;

function directLinks(diff: Diff, tree: Tree, open: ReadonlySet<Group>, sides: Side[]): Map<string, PlannedLink> {
  const shownAs = new Map(
    diff.slots.flatMap((slot) => slot.items.map((item) => [item, standIn(tree, open, slot).id] as const)),
  );
  const links = new Map<string, PlannedLink>();
  for (const side of sides) {
    for (const item of diff.models[side].items) {
      for (const value of item.reads) {
        const producer = diff.models[side].producers.get(value);
        const [from, to] = [producer && shownAs.get(producer), shownAs.get(item)];
        if (!from || !to || from === to) continue;
        links.set(`${from} ${to}`, { from, to, sides: (1 << side) | (links.get(`${from} ${to}`)?.sides ?? 0) });
      }
    }
  }
  return links;
}

/** The fewest links that lead the same way as `link` through boxes that `isFree` accepts. */
function detourFor(
  link: PlannedLink,
  into: Map<string, PlannedLink[]>,
  isFree: (id: string) => boolean,
): PlannedLink[] | undefined {
  const onwardFrom = new Map<string, PlannedLink[]>([[link.to, []]]);
  for (const [id, onward] of onwardFrom) {
    for (const step of into.get(id) ?? []) {
      if (step.from === link.from && onward.length) return [step, ...onward];
      if (!onwardFrom.has(step.from) && onwardFrom.size < MOST_GAPS_SEARCHED && isFree(step.from))
        onwardFrom.set(step.from, [step, ...onward]);
    }
  }
}

/** A link that bypasses the other side's nodes runs straight through their gaps, which keeps both sides narrow. */
export function planLinks(
  diff: Diff,
  tree: Tree,
  open: ReadonlySet<Group>,
  sides: Side[],
  members: Map<string, Member>,
): { links: PlannedLink[]; passages: Passages } {
  const links = directLinks(diff, tree, open, sides);
  const into = new Map<string, PlannedLink[]>();
  const passages: Passages = new Map();
  for (const link of links.values()) append(into, link.to, link);
  for (const side of sides) {
    const isGap = (id: string): boolean => !existsOn(members.get(id) ?? tree.root, side);
    for (const [key, link] of links) {
      if (link.sides !== 1 << side) continue;
      const detour = detourFor(link, into, (id) => isGap(id) && (passages.get(id) ?? link.from) === link.from);
      if (!detour) continue;
      links.delete(key);
      into.set(link.to, into.get(link.to)?.filter((each) => each !== link) ?? []);
      for (const step of detour) step.sides |= link.sides;
      for (const step of detour.slice(1)) passages.set(step.from, link.from);
    }
  }
  return { links: [...links.values()], passages };
}

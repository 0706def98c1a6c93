// The groups that fold: modules, subgraphs, functions, and runs of nodes where a model has no structure to offer.
import { count } from "../format";
import { itemOf, type Diff, type Slot } from "./diff";
import { SIDES, type Change, type Side, type Step } from "./model";

/** A module with no more nodes than this is drawn as its nodes. */
const SMALL_MODULE = 3;
/** Layout takes much more than linear time, so no group has more members. */
const MOST_MEMBERS = 90;
const RUN_LENGTH = 50;
const LONG_STRETCH = 16;
/** At first, groups are opened level by level while this many boxes suffice; a small model is opened but for its busy modules. */
const FIRST_VIEW_BOXES = 60;
const SMALL_MODEL = 320;
const BUSY_MODULE = 30;

/** The changes count nodes, and the model's own inputs and outputs. `items` counts those of functions too. */
export type Tally = Record<Change, number> & { nodes: number; items: number };

export interface Group {
  id: string;
  kind: Step["kind"] | "run";
  label: string;
  members: Member[];
  tallies: [Tally, Tally];
}

export type Member = Group | Slot;

export interface Tree {
  root: Group;
  groups: Group[];
  parentOf: Map<Member, Group>;
}

export function isGroup(member: Member): member is Group {
  return "members" in member;
}

function isSlot(member: Member): member is Slot {
  return !isGroup(member);
}

function newGroup(kind: Group["kind"], label: string, members: Member[] = []): Group {
  const empty = (): Tally => ({ nodes: 0, items: 0, same: 0, moved: 0, changed: 0, added: 0, removed: 0 });
  return { id: "", kind, label, members, tallies: [empty(), empty()] };
}

function groupByPath(slots: Slot[]): Group {
  const root = newGroup("module", "");
  const byPath = new Map<string, Group>();
  for (const slot of slots) {
    let [group, path] = [root, ""];
    for (const step of (slot.items[0] ?? itemOf(slot)).path) {
      path += `\n${step.key}`;
      let inner = byPath.get(path);
      if (!inner) {
        byPath.set(path, (inner = newGroup(step.kind, step.label)));
        group.members.push(inner);
      }
      group = inner;
    }
    group.members.push(slot);
  }
  return root;
}

function isTerminal(member: Member): boolean {
  return !isGroup(member) && itemOf(member).kind !== "node";
}

function commonestOperators(members: Member[]): string {
  const counts = new Map<string, number>();
  for (const slot of members.filter(isSlot)) {
    const op = itemOf(slot).node?.op ?? itemOf(slot).kind;
    counts.set(op, (counts.get(op) ?? 0) + 1);
  }
  return `${[...counts]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 2)
    .map(([op]) => op)
    .join(", ")}…`;
}

function inRuns(members: Member[]): Member[] {
  if (members.length <= MOST_MEMBERS) return members;
  const parts = Math.ceil(members.length / RUN_LENGTH);
  const edge = (index: number): number => Math.round((index * members.length) / parts);
  const run = (index: number): Group =>
    newGroup("run", `part ${count(index + 1)} of ${count(parts)}`, members.slice(edge(index), edge(index + 1)));
  return inRuns(Array.from({ length: parts }, (_, index) => run(index)));
}

/** Long stretches of loose nodes between modules would drown the model's outline. */
function withStretchesGrouped(members: Member[]): Member[] {
  const stretches: Member[][] = [];
  for (const member of members) {
    const last = stretches.at(-1);
    if (last?.[0] && isSlot(last[0]) && isSlot(member)) last.push(member);
    else stretches.push([member]);
  }
  if (stretches.length === 1) return members;
  return stretches.flatMap((stretch) =>
    stretch.length < LONG_STRETCH ? stretch : newGroup("run", commonestOperators(stretch), inRuns(stretch)),
  );
}

/** What takes the member's place once modules that are not worth a frame are gone. */
function simplified(member: Member, isLarge: boolean): Member[] {
  if (!isGroup(member)) return [member];
  const members = member.members.flatMap((each) => simplified(each, isLarge));
  const [only] = members;
  if (member.kind === "module" && member.label) {
    if (members.length <= SMALL_MODULE && members.every(isSlot)) {
      for (const slot of members) slot.module ??= member.label;
      return members;
    }
    if (members.length === 1 && only && isGroup(only)) {
      if (!only.label.startsWith(`${member.label}.`)) only.label = `${member.label}.${only.label}`;
      return members;
    }
  }
  const rest = members.filter((each) => !isTerminal(each));
  member.members = [...inRuns(members.filter(isTerminal)), ...inRuns(isLarge ? withStretchesGrouped(rest) : rest)];
  return [member];
}

function register(tree: Tree, group: Group): void {
  group.id = `g${tree.groups.push(group)}`;
  for (const member of group.members) {
    tree.parentOf.set(member, group);
    if (isGroup(member)) register(tree, member);
    for (const side of SIDES) {
      const tally = group.tallies[side];
      const item = isGroup(member) ? undefined : member.items[side];
      if (item?.node) tally.nodes++;
      if (item) tally.items++;
      if (item?.node || item?.scope === "") tally[item.change]++;
      if (isGroup(member))
        for (const key of Object.keys(tally) as (keyof Tally)[]) tally[key] += member.tallies[side][key];
    }
  }
}

export function buildTree(diff: Diff): Tree {
  const tree: Tree = { root: groupByPath(diff.slots), groups: [], parentOf: new Map() };
  simplified(tree.root, diff.slots.length > SMALL_MODEL);
  register(tree, tree.root);
  return tree;
}

/** From the innermost out, without the root. */
export function groupsAround(tree: Tree, member: Member): Group[] {
  const parent = tree.parentOf.get(member);
  return parent && parent !== tree.root ? [parent, ...groupsAround(tree, parent)] : [];
}

/** The member, or the outermost folded group that hides it. */
export function standIn(tree: Tree, open: ReadonlySet<Group>, member: Member): Member {
  return groupsAround(tree, member).findLast((group) => !open.has(group)) ?? member;
}

/** A group that has gone altogether says enough while it is folded. */
function survives(member: Member): member is Group {
  return isGroup(member) && (member.tallies[1].nodes > 0 || member.tallies[0].same > 0);
}

function holdsFunctions(group: Group): boolean {
  return group.members.every((member) => isGroup(member) && member.kind === "function");
}

export function firstOpenGroups(tree: Tree): Set<Group> {
  if (tree.parentOf.size - tree.groups.length < SMALL_MODEL)
    return new Set(
      tree.groups.filter(
        (group) =>
          survives(group) && (group.kind !== "module" || group.members.length <= BUSY_MODULE || tree.groups.length < 3),
      ),
    );
  const open = new Set<Group>();
  let boxes = tree.root.members.length;
  for (let level = tree.root.members.filter(survives).filter((group) => !holdsFunctions(group)); level.length;) {
    const members = level.flatMap((group) => group.members);
    boxes += members.length;
    if (boxes > FIRST_VIEW_BOXES) break;
    for (const group of level) open.add(group);
    level = members.filter(survives);
  }
  return open;
}

export function existsOn(member: Member, side: Side): boolean {
  return isGroup(member) ? member.tallies[side].items > 0 : Boolean(member.items[side]);
}

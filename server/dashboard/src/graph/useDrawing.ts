import { useEffect, useRef, useState } from "preact/hooks";
import { itemOf, type Diff } from "./diff";
import { planLinks, type Passages } from "./links";
import type { Side } from "./model";
import type { Box, Layout, Plan, PlannedBox } from "./plan";
import { existsOn, isGroup, type Group, type Member, type Tree } from "./tree";

const NODE = { width: 148, height: 40 };
const TERMINAL = { width: 148, height: 36 };
const FOLDED_GROUP = { width: 184, height: 48 };

/** A layout, with what it was made for. */
export interface Drawing extends Layout {
  open: ReadonlySet<Group>;
  sides: Side[];
  members: Map<string, Member>;
  boxOf: Map<string, Box>;
  passages: Passages;
}

function planBox(
  member: Member,
  isOpen: (group: Group) => boolean,
  sides: Side[],
  members: Map<string, Member>,
): PlannedBox {
  members.set(member.id, member);
  if (!isGroup(member)) return { id: member.id, ...(itemOf(member).kind === "node" ? NODE : TERMINAL) };
  const shown = isOpen(member)
    ? member.members.filter((each) => sides.some((side) => existsOn(each, side)))
    : undefined;
  return { id: member.id, ...FOLDED_GROUP, children: shown?.map((each) => planBox(each, isOpen, sides, members)) };
}

/** The last drawing stays until the next is ready. A layout that is no longer wanted is cut short with its worker. */
export function useDrawing(
  diff: Diff,
  tree: Tree,
  open: ReadonlySet<Group>,
  sides: Side[],
): { drawing?: Drawing; error?: string } {
  const [state, setState] = useState<{ drawing?: Drawing; error?: string }>({});
  const idle = useRef<Worker>();
  useEffect(() => () => idle.current?.terminate(), []);
  useEffect(() => {
    const members = new Map<string, Member>();
    const root = planBox(tree.root, (group) => group === tree.root || open.has(group), sides, members);
    const { links, passages } = planLinks(diff, tree, open, sides, members);
    const worker = idle.current ?? new Worker("assets/worker.js");
    idle.current = undefined;
    worker.onmessage = ({ data: layout }: MessageEvent<Layout>) => {
      idle.current = worker;
      setState({
        drawing: {
          ...layout,
          open,
          sides,
          members,
          passages,
          boxOf: new Map(layout.boxes.map((box) => [box.id, box])),
        },
      });
    };
    worker.onerror = (event) =>
      setState((old) => ({ ...old, error: `the layout failed: ${event.message ?? "the daemon does not answer"}` }));
    worker.postMessage({ root, links } satisfies Plan);
    return () => {
      if (idle.current !== worker) worker.terminate();
    };
  }, [diff, tree, open, sides]);
  return state;
}

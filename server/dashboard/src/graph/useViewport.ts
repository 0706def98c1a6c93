// Which groups are open and where the camera is. The two change together: unfolding moves everything below it.
import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";
import { atTop, showing, type Camera, type Size } from "./camera";
import { itemOf, relativesOf, type Diff, type Slot } from "./diff";
import type { Side } from "./model";
import type { Box } from "./plan";
import { firstOpenGroups, groupsAround, isGroup, standIn, type Group, type Member, type Tree } from "./tree";
import { useDrawing, type Drawing } from "./useDrawing";

export interface Viewport {
  drawing?: Drawing;
  error?: string;
  /** The drawing is out of date, and a new one is being laid out. */
  isBusy: boolean;
  camera: Camera;
  size: Size;
  move: (change: (camera: Camera) => Camera) => void;
  resize: (size: Size) => void;
  toggle: (group: Group) => void;
  setAllOpen: (isOpen: boolean) => void;
  /** Unfolds what hides the slot, or else the group nearest the middle of the pane. */
  unfoldNear: (slot?: Slot) => void;
  /** Folds the group around the slot, or else around what is in the middle. */
  foldNear: (slot?: Slot) => void;
  /** Unfolds what hides the slot, and brings it into sight. */
  reveal: (slot: Slot) => void;
}

function nearestBox(boxes: Box[], { x, y }: Camera): Box | undefined {
  const distance = (box: Box): number => Math.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y);
  return boxes.reduce<Box | undefined>(
    (best, box) => (box.isFrame || (best && distance(best) <= distance(box)) ? best : box),
    undefined,
  );
}

/** The camera for a new drawing that leaves `anchor`, or else what was in the middle, where it was on the screen. */
function following(camera: Camera, old: Drawing, next: Drawing, tree: Tree, anchor?: Member): Camera {
  const was = anchor ? old.boxOf.get(anchor.id) : nearestBox(old.boxes, camera);
  const member = was && old.members.get(was.id);
  const candidates = member ? [standIn(tree, next.open, member), ...groupsAround(tree, member)] : [];
  const now = candidates.map(({ id }) => next.boxOf.get(id)).find(Boolean);
  if (!was || !now) return { ...camera, x: next.width / 2, y: (camera.y * next.height) / old.height };
  return { ...camera, x: camera.x + now.x + now.width / 2 - was.x - was.width / 2, y: camera.y + now.y - was.y };
}

export function useViewport(diff: Diff, tree: Tree, sides: Side[], first?: Slot): Viewport {
  const [open, setOpen] = useState<ReadonlySet<Group>>(
    () => new Set([...firstOpenGroups(tree), ...(first ? groupsAround(tree, first) : [])]),
  );
  const [camera, move] = useState<Camera>({ x: 0, y: 0, scale: 1 });
  const [size, resize] = useState<Size>({ width: 0, height: 0 });
  const [wanted, setWanted] = useState(first);
  const { drawing, error } = useDrawing(diff, tree, open, sides);
  const isBusy = drawing?.open !== open || drawing.sides !== sides;
  const shown = useRef<Drawing>();
  const anchor = useRef<Member>();

  useLayoutEffect(() => {
    const [old, toggled] = [shown.current, anchor.current];
    if (!drawing || !size.width || drawing === old) return;
    const top = drawing.boxes.reduce<Box | undefined>(
      (best, box) => (box.isFrame || (best && best.y <= box.y) ? best : box),
      undefined,
    );
    move((current) =>
      old ? following(current, old, drawing, tree, toggled) : atTop(drawing, size, top ? top.x + top.width / 2 : 0),
    );
    [shown.current, anchor.current] = [drawing, undefined];
  }, [drawing, size, tree]);

  useLayoutEffect(() => {
    if (!wanted || isBusy || !size.width) return;
    const box = drawing.boxOf.get(wanted.id);
    const related = relativesOf(diff, itemOf(wanted)).flatMap(({ id }) => drawing.boxOf.get(id) ?? []);
    if (box) move((current) => showing(box, related, current, size));
    setWanted(undefined);
  }, [wanted, isBusy, drawing, size, diff]);

  const reveal = useCallback(
    (slot: Slot) => {
      const around = groupsAround(tree, slot);
      setOpen((old) => (around.every((group) => old.has(group)) ? old : new Set([...old, ...around])));
      setWanted(slot);
    },
    [tree],
  );

  function toggle(group: Group): void {
    const next = new Set(open);
    if (!next.delete(group)) next.add(group);
    anchor.current = group;
    setOpen(next);
  }

  function inMiddle(isWanted: (member: Member) => boolean): Member | undefined {
    const memberOf = (box?: Box): Member | undefined => box && drawing?.members.get(box.id);
    return memberOf(nearestBox(drawing?.boxes.filter((box) => isWanted(memberOf(box) ?? tree.root)) ?? [], camera));
  }

  function unfoldNear(slot?: Slot): void {
    const hiding = slot && standIn(tree, open, slot);
    const group = hiding && isGroup(hiding) ? hiding : inMiddle((member) => isGroup(member) && !open.has(member));
    if (group && isGroup(group)) toggle(group);
  }

  function foldNear(slot?: Slot): void {
    const member = slot ? standIn(tree, open, slot) : inMiddle((each) => groupsAround(tree, each).length > 0);
    const [group] = member ? groupsAround(tree, member) : [];
    if (group && open.has(group)) toggle(group);
  }

  const setAllOpen = (isOpen: boolean): void => setOpen(new Set(isOpen ? tree.groups : []));
  return {
    drawing,
    error,
    isBusy: isBusy && !error,
    camera,
    size,
    move,
    resize,
    toggle,
    setAllOpen,
    unfoldNear,
    foldNear,
    reveal,
  };
}

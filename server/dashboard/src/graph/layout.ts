// Frames are laid out from the innermost outwards, each on its own, so time grows with the number of frames and not
// with its square. A link is cut into one leg for each frame that it passes, and the legs meet at ports on the borders.
import { arrange, LAYER_GAP, type Arrangement, type Part, type Point } from "./arrange";
import { ARROW_LENGTH, FRAME_HEADER, type Layout, type Plan, type PlannedBox, type PlannedLink } from "./plan";

const PADDING = 14;
const PORT_SPACING = 8;

/** Each end is a child of the frame, or undefined for the frame's own port. */
interface Leg {
  from?: Cell;
  to?: Cell;
  source: string;
  sides: number;
}

interface Cell {
  id: string;
  width: number;
  height: number;
  parent?: Cell;
  children?: Cell[];
  legs: Map<string, Leg>;
  /** The index of each child and port among the parts of `arrangement`, which starts at `inset`. */
  places: Map<string, number>;
  arrangement?: Arrangement;
  inset: Point;
}

function cellsOf(box: PlannedBox, cells: Map<string, Cell>, parent?: Cell): Cell {
  const cell: Cell = { ...box, parent, children: undefined, legs: new Map(), places: new Map(), inset: { x: 0, y: 0 } };
  cell.children = box.children?.map((child) => cellsOf(child, cells, cell));
  cells.set(box.id, cell);
  return cell;
}

function lineage(cell: Cell | undefined): Cell[] {
  return cell?.parent ? [...lineage(cell.parent), cell] : [];
}

function addLegs({ from: source, to: target, sides }: PlannedLink, cells: Map<string, Cell>): void {
  function add(from?: Cell, to?: Cell): void {
    const legs = (from ?? to)?.parent?.legs;
    const key = `${from?.id} ${to?.id} ${source}`;
    legs?.set(key, { from, to, source, sides: sides | (legs.get(key)?.sides ?? 0) });
  }
  const [outward, inward] = [lineage(cells.get(source)), lineage(cells.get(target))];
  const fork = outward.findIndex((cell, depth) => cell !== inward[depth]);
  add(outward[fork], inward[fork]);
  for (const cell of outward.slice(fork + 1)) add(cell, undefined);
  for (const cell of inward.slice(fork + 1)) add(undefined, cell);
}

function measure(frame: Cell): void {
  if (!frame.children) return;
  const parts: Part[] = [];
  function place(key: string, part: Part): number {
    if (!frame.places.has(key)) frame.places.set(key, parts.push(part) - 1);
    return frame.places.get(key) ?? 0;
  }
  const end = (cell: Cell | undefined, port: "in" | "out", source: string): number =>
    cell ? place(cell.id, { width: cell.width, height: cell.height }) : place(`${port} ${source}`, port);

  for (const child of frame.children) {
    measure(child);
    end(child, "in", "");
  }
  const edges = [...frame.legs.values()].map(({ from, to, source }): [number, number] => [
    end(from, "in", source),
    end(to, "out", source),
  ]);
  const inner = (frame.arrangement = arrange(parts, edges));
  frame.width = Math.max(frame.width, inner.width + 2 * PADDING);
  frame.inset = { x: (frame.width - inner.width) / 2, y: parts.includes("in") ? FRAME_HEADER - 10 : FRAME_HEADER + 6 };
  frame.height = frame.inset.y + inner.height + (parts.includes("out") ? 0 : PADDING);
  alignPorts(frame, inner);
}

/** dagre puts a port midway between all that it serves, which can be far from each. It goes to its nearest instead. */
function alignPorts(frame: Cell, { bends, centres }: Arrangement): void {
  const moved = new Set<string>();
  const aligned = centres.map((centre) => ({ ...centre }));
  [...frame.legs.values()].forEach(({ from, to, source }, index) => {
    const way = from ? "out" : "in";
    const port = aligned[frame.places.get(`${way} ${source}`) ?? -1];
    if ((from && to) || !port || moved.has(`${way} ${source}`) || (bends[index]?.length ?? 0) > 1) return;
    const x = (legEnd(frame, from ?? to, way, source)[0]?.x ?? 0) - frame.inset.x;
    if (aligned.some((other) => other !== port && other.y === port.y && Math.abs(other.x - x) < PORT_SPACING)) return;
    port.x = x;
    moved.add(`${way} ${source}`);
  });
  frame.arrangement &&= { ...frame.arrangement, centres: aligned };
}

/** The centre of a child or a port, from the frame's top left. */
function centreIn(frame: Cell, key: string): Point | undefined {
  const centre = frame.arrangement?.centres[frame.places.get(key) ?? -1];
  return centre && { x: frame.inset.x + centre.x, y: frame.inset.y + centre.y };
}

/** Where a leg leaves a child's bottom (out) or meets its top (in), or else the points of the frame's own port. */
function legEnd(frame: Cell, child: Cell | undefined, way: "in" | "out", source: string): Point[] {
  if (!child) {
    const port = centreIn(frame, `${way === "in" ? "out" : "in"} ${source}`) ?? frame.inset;
    return way === "out" ? [{ x: port.x, y: 0 }, port] : [port, { x: port.x, y: frame.height }];
  }
  const centre = centreIn(frame, child.id) ?? frame.inset;
  const across = centreIn(child, `${way} ${source}`)?.x ?? child.width / 2;
  const x = centre.x - child.width / 2 + across;
  if (way === "out") return [{ x, y: centre.y + child.height / 2 }];
  return [{ x, y: centre.y - child.height / 2 - (child.children ? 0 : ARROW_LENGTH) }];
}

/** Vertical at each point. A point that a straight stretch passes anyway is left out. */
function curveThrough(points: Point[]): string {
  const corners = points.filter((point, index) => point.x !== points[index - 1]?.x || point.x !== points[index + 1]?.x);
  return corners
    .map(({ x, y }, index) => {
      const last = corners[index - 1];
      if (!last) return `M${x} ${y}`;
      const middle = (last.y + y) / 2;
      return last.x === x ? `V${y}` : `C${last.x} ${middle} ${x} ${middle} ${x} ${y}`;
    })
    .join("");
}

/** A bend right beside a box makes a kink, so the curve takes the whole gap between the layers. */
function withoutNearBends(start: Point[], bends: Point[], end: Point[]): Point[] {
  const [top, bottom] = [start.at(-1)?.y ?? 0, end[0]?.y ?? 0];
  const isNear = (bend: Point): boolean => Math.abs(bend.y - top) < 15 || Math.abs(bend.y - bottom) < 15;
  const far = bends.filter((bend) => !isNear(bend));
  const [first, last] = [far[0], far.at(-1)];
  if (!first || !last) return [...start, ...end];
  if (bottom < top) return [...start, ...bends, ...end];
  const entry = { x: first.x, y: Math.min(first.y, top + LAYER_GAP) };
  const exit = { x: last.x, y: Math.max(last.y, bottom - LAYER_GAP + ARROW_LENGTH) };
  return [...start, entry, ...far, exit, ...end];
}

function emit(frame: Cell, origin: Point, layout: Layout): void {
  [...frame.legs.values()].forEach(({ from, to, source, sides }, index) => {
    const bends = (frame.arrangement?.bends[index] ?? []).map(({ x, y }) => ({
      x: x + frame.inset.x,
      y: y + frame.inset.y,
    }));
    const points = withoutNearBends(legEnd(frame, from, "out", source), bends, legEnd(frame, to, "in", source)).map(
      ({ x, y }) => ({
        x: Math.round(origin.x + x),
        y: Math.round(origin.y + y),
      }),
    );
    const [xs, ys] = [points.map((point) => point.x), points.map((point) => point.y)];
    const [x, y] = [Math.min(...xs), Math.min(...ys)];
    const bounds = { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
    layout.wires.push({
      ...bounds,
      id: layout.wires.length,
      path: curveThrough(points),
      sides,
      from: source,
      to: to?.children ? undefined : to?.id,
    });
  });
  for (const child of frame.children ?? []) {
    const { id, width, height } = child;
    const centre = centreIn(frame, id) ?? frame.inset;
    const corner = { x: origin.x + centre.x - width / 2, y: origin.y + centre.y - height / 2 };
    layout.boxes.push({ id, ...corner, width, height, isFrame: Boolean(child.children) });
    emit(child, corner, layout);
  }
}

export function layOut(plan: Plan): Layout {
  const cells = new Map<string, Cell>();
  const root = cellsOf(plan.root, cells);
  for (const link of plan.links) addLegs(link, cells);
  measure(root);
  const layout: Layout = { x: 0, y: 0, width: root.width, height: root.height, boxes: [], wires: [] };
  emit(root, { x: 0, y: 0 }, layout);
  return layout;
}

// One frame's members in layers, by dagre. Frames that are alike, as a network's blocks are, are arranged once.
import dagre from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}

/** A port is where a wire crosses the frame's top (in) or bottom (out). */
export type Part = { width: number; height: number } | "in" | "out";

export interface Arrangement {
  width: number;
  height: number;
  /** Of each part, and the bends of each edge, from the top left of them all. */
  centres: Point[];
  bends: Point[][];
}

export const LAYER_GAP = 26;
const PORT = { width: 1, height: 1 };
const MOST_REMEMBERED = 2000;
const remembered = new Map<string, Arrangement>();

/** The parts at which the longest path starts and ends. Parts come roughly in the order in which they run. */
function extremes(parts: Part[], edges: [number, number][]): [number, number] {
  const paths = parts.map((_, index) => ({ start: index, end: index, length: 0 }));
  const inner = edges.filter(([from, to]) => from < to && typeof parts[to] !== "string");
  for (const [from, to] of inner.sort((a, b) => a[0] - b[0])) {
    const [path, rival] = [paths[from], paths[to]];
    if (path && rival && path.length >= rival.length)
      paths[to] = { start: path.start, end: to, length: path.length + 1 };
  }
  const { start, end } = paths.reduce((longest, path) => (path.length > longest.length ? path : longest));
  return [start, end];
}

function layered(parts: Part[], edges: [number, number][]): Arrangement {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: 16, ranksep: LAYER_GAP, edgesep: 8 });
  parts.forEach((part, index) => {
    graph.setNode(`${index}`, typeof part === "string" ? { ...PORT } : { ...part });
    if (typeof part !== "string") return;
    // Heavy edges from a common end hold the ports in the first and the last layer.
    graph.setNode(part, { ...PORT });
    if (part === "in") graph.setEdge(part, `${index}`, { weight: 1000 });
    else graph.setEdge(`${index}`, part, { weight: 1000 });
  });
  const [first, last] = extremes(parts, edges);
  if (graph.hasNode("in") && !edges.some(([, to]) => to === first)) graph.setEdge("in", `${first}`, { minlen: 2 });
  if (graph.hasNode("out") && !edges.some(([from]) => from === last)) graph.setEdge(`${last}`, "out", { minlen: 2 });
  edges.forEach(([from, to], index) => graph.setEdge(`${from}`, `${to}`, {}, `${index}`));
  dagre.layout(graph);

  const centres = parts.map((_, index) => graph.node(`${index}`));
  const bends = edges.map(([from, to], index) =>
    graph.edge({ v: `${from}`, w: `${to}`, name: `${index}` }).points.slice(1, -1),
  );
  const corners = centres.flatMap(({ x, y, width, height }) =>
    [-0.5, 0.5].map((half) => ({ x: x + half * width, y: y + half * height })),
  );
  const [low, high] = [Math.min, Math.max].map((pick) =>
    [...corners, ...bends.flat()].reduce((a, b) => ({ x: pick(a.x, b.x), y: pick(a.y, b.y) })),
  ) as [Point, Point];
  const moved = ({ x, y }: Point): Point => ({ x: x - low.x, y: y - low.y });
  return {
    width: high.x - low.x,
    height: high.y - low.y,
    centres: centres.map(moved),
    bends: bends.map((points) => points.map(moved)),
  };
}

export function arrange(parts: Part[], edges: [number, number][]): Arrangement {
  if (!parts.length) return { width: 0, height: 0, centres: [], bends: [] };
  const key = JSON.stringify([parts, edges]);
  const arrangement = remembered.get(key) ?? layered(parts, edges);
  if (remembered.size === MOST_REMEMBERED) remembered.clear();
  remembered.set(key, arrangement);
  return arrangement;
}

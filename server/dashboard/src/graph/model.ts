// One side of the comparison: the graph JSON as items that can be drawn, in the order in which they run.
import type { Fate, GraphJson, GraphNode, GraphValue } from "../api/types";

export type Side = 0 | 1;
export const SIDES: Side[] = [0, 1];

export type Change = "same" | "moved" | "changed" | "added" | "removed";

/** One step on the way from the top of the model to a node. */
export interface Step {
  kind: "module" | "subgraph" | "function";
  /** Tells it from its siblings. */
  key: string;
  label: string;
}

/** A node, or an input or output of a graph. Constants are no items; they show at the node that reads them. */
export interface Item {
  side: Side;
  kind: "node" | "input" | "output";
  /** Unique on its side, and what a link holds. */
  key: string;
  name: string;
  node?: GraphNode;
  /** Names the graph that it is in. */
  scope: string;
  path: Step[];
  reads: GraphValue[];
  writes: GraphValue[];
  change: Change;
  /** If the job has recorded it; a node of the result has that of the original node that it is. */
  fate?: Fate;
  /** Those that acted on it, in their order. */
  rules: string[];
}

export interface Model {
  json: GraphJson;
  items: Item[];
  byKey: Map<string, Item>;
  /** By the numbers that the report gives to nodes. */
  numbered: (Item | undefined)[];
  producers: Map<GraphValue, Item>;
  readers: Map<GraphValue, Item[]>;
}

/** The names that nodes have on the other side. */
type Aliases = Map<GraphNode | undefined, string>;

/** Bodies are tied to nothing, so loose they would spread across the top. No module has a dot in its key. */
const FUNCTIONS: Step = { kind: "module", key: ".functions", label: "functions" };

export function append<K, V>(map: Map<K, V[]>, key: K, value: V): void {
  const list = map.get(key);
  if (list) list.push(value);
  else map.set(key, [value]);
}

export function valuesAt(json: GraphJson, places: (number | null)[]): GraphValue[] {
  return places.flatMap((place) => json.values[place ?? -1] ?? []);
}

function isConstant(node: GraphNode): boolean {
  return node.op === "Constant";
}

export function countedNodes(json: GraphJson): GraphNode[] {
  return json.nodes.filter((node) => !isConstant(node));
}

/** What it reads, each at its own place: its inputs, and after them the results of its subgraphs. */
export function operandsOf({ json }: Model, { node, reads }: Item): (GraphValue | undefined)[] {
  const inputs = node?.inputs.map((place) => json.values[place ?? -1]) ?? [];
  return [...inputs, ...reads.slice(inputs.filter(Boolean).length)];
}

export function typeOf({ writes, reads }: Item): string {
  return (writes[0] ?? reads[0])?.type ?? "";
}

/** The steps of `module` that lie beneath `outer`. */
function moduleSteps(module: string, outer: string): Step[] {
  const inner = `${module}.`.startsWith(`${outer}.`) ? module.slice(outer.length + 1) : module;
  const steps: Step[] = [];
  for (const key of inner.split(".").filter(Boolean)) {
    const label = /^\d+$/.test(key) && steps.length ? `${steps.at(-1)?.label}.${key}` : key;
    steps.push({ kind: "module", key, label });
  }
  return steps;
}

function listItems(json: GraphJson, side: Side, aliases?: Aliases): Item[] {
  const items: Item[] = [];
  const nodesIn = new Map<number, number[]>();
  const subgraphsOf = new Map<number | null, number[]>();
  json.nodes.forEach((node, place) => append(nodesIn, node.graph, place));
  json.graphs.forEach((graph, place) => append(subgraphsOf, graph.parent, place));

  function listGraph(place: number, path: Step[], outerModule: string): GraphValue[] {
    const graph = json.graphs[place];
    if (!graph) return [];
    const scope = path.flatMap((step) => (step.kind === "module" ? [] : step.key)).join("\n");
    const common = { side, scope, path, change: "same" as const, key: "", rules: [] };
    for (const value of valuesAt(json, graph.inputs))
      if (!value.constant) items.push({ ...common, kind: "input", name: value.name, reads: [], writes: [value] });

    for (const nodePlace of nodesIn.get(place) ?? []) {
      const node = json.nodes[nodePlace];
      if (!node || isConstant(node)) continue;
      const own = [...path, ...moduleSteps(node.module ?? "", outerModule)];
      const results = (subgraphsOf.get(nodePlace) ?? []).flatMap((inner) => {
        const name = json.graphs[inner]?.name;
        const step: Step = {
          kind: "subgraph",
          key: `${aliases?.get(node) ?? node.name} ${name}`,
          label: `${node.op}: ${name}`,
        };
        return listGraph(inner, [...own, step], node.module ?? "");
      });
      const [reads, writes] = [[...valuesAt(json, node.inputs), ...results], valuesAt(json, node.outputs)];
      items.push({ ...common, kind: "node", name: node.name, node, path: own, reads, writes });
    }

    const outputs = valuesAt(json, graph.outputs);
    if (graph.kind !== "subgraph")
      for (const value of outputs)
        items.push({ ...common, kind: "output", name: value.name, reads: [value], writes: [] });
    return outputs;
  }

  for (const place of subgraphsOf.get(null) ?? []) {
    const { kind, name } = json.graphs[place] ?? { name: "" };
    if (kind === "main") listGraph(place, [], "");
    else listGraph(place, [FUNCTIONS, { kind: "function", key: `function ${name}`, label: name }], name);
  }
  return items;
}

function commonSteps(a: Step[], b: Step[]): Step[] {
  const fork = a.findIndex((step, depth) => step.key !== b[depth]?.key);
  return fork < 0 ? a : a.slice(0, fork);
}

/** Exporters leave their helper nodes outside every module. Such a node joins the module that reads it. */
function adoptStrays({ items, readers }: Model): void {
  for (const item of items.toReversed()) {
    if (!item.node || item.node.module || item.name.startsWith("/")) continue;
    const near = item.writes.flatMap((value) => readers.get(value) ?? []);
    if (near.length && near.every((reader) => reader.scope === item.scope))
      item.path = near.map((reader) => reader.path).reduce(commonSteps);
  }
}

export function readModel(json: GraphJson, side: Side, aliases?: Aliases): Model {
  const items = listItems(json, side, aliases);
  const itemOfNode = new Map(items.map((item) => [item.node, item]));
  const model: Model = {
    json,
    items,
    byKey: new Map(),
    numbered: countedNodes(json).map((node) => itemOfNode.get(node)),
    producers: new Map(),
    readers: new Map(),
  };
  const repeats = new Map<string, number>();
  for (const item of model.items) {
    const name = item.kind === "node" ? item.name : `${item.kind} ${item.name}`;
    item.key = name;
    while (model.byKey.has(item.key)) {
      repeats.set(name, (repeats.get(name) ?? 1) + 1);
      item.key = `${name} #${repeats.get(name)}`;
    }
    model.byKey.set(item.key, item);
    for (const value of item.writes) model.producers.set(value, item);
    for (const value of new Set(item.reads)) append(model.readers, value, item);
  }
  adoptStrays(model);
  return model;
}

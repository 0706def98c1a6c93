// The side panel while no node is chosen: the changes and their rules, or the one rule in focus.
import type { VNode } from "preact";
import type { Layer, Report } from "../api/types";
import { count, percent, plural } from "../format";
import { layerName } from "../result/layers";
import { setQuery } from "../router";
import { IconButton } from "../ui/Icon";
import { Notice } from "../ui/parts";
import { itemOf, type Diff, type Slot } from "./diff";
import type { Marks } from "./marks";
import type { Item } from "./model";
import { ChangeSign, NodeList } from "./NodeLink";
import { Part } from "./Part";
import { RuleText, type RuleBook } from "./RuleText";
import type { Tree } from "./tree";

const KEYS = [
  ["n p", "next and previous change"],
  ["/", "find a node"],
  ["u f", "unfold and fold, at the chosen node or in the middle"],
  ["+ − 0", "zoom, and fit"],
  ["Esc", "choose nothing"],
] as const;

export function RuleDetails({
  name,
  sites,
  report,
  book,
}: {
  name: string;
  sites: Slot[];
  report: Report;
  book: RuleBook;
}): VNode {
  const rewrites = report.passes.reduce(
    (sum, tally) => sum + (tally.name === name || tally.pass === name ? tally.rewrites : 0),
    0,
  );
  return (
    <>
      <header>
        <h2>{name}</h2>
        <span class="chip">{plural(rewrites, "rewrite")}</span>
        <IconButton icon="cross" label="Close" onClick={() => setQuery({ rule: undefined })} />
      </header>
      <section>
        <RuleText name={name} book={book} />
      </section>
      <Part title="Where it fired">
        {sites.length ? (
          <NodeList items={sites.map(itemOf)} />
        ) : (
          <p class="muted">Only at weights, at constants, or at nodes that neither model has.</p>
        )}
      </Part>
    </>
  );
}

const CAVEATS: Partial<Record<Diff["basis"], string>> = {
  alone: "This job returned no model, so there is no After side. This is the model as it came.",
  names:
    "This job has no record of what became of each node, so nodes are matched by name: one that was moved or renamed " +
    "shows as removed and added. Run it again to get the record.",
};

/** A node is compared by its operator, attributes and inputs, and the opset decides what those mean. */
function opsetCaveat({ before, after }: Report): string | undefined {
  const differing = Object.entries(before.opsets).filter(
    ([domain, version]) => (after.opsets[domain] ?? version) !== version,
  );
  const clauses = differing.map(([domain, version]) => `${version} of ${domain}, and B has ${after.opsets[domain]}`);
  return clauses.length
    ? `A has opset ${clauses.join("; ")}. A node that shows as unchanged may work otherwise.`
    : undefined;
}

function Legend({ tree }: { tree: Tree }): VNode {
  const [before, after] = tree.root.tallies;
  const changes = [
    ["removed", before.removed],
    ["added", after.added],
    ["changed", after.changed],
    ["moved", after.moved],
  ] as const;
  return (
    <ul class="legend">
      {changes
        .filter(([change, amount]) => amount || change !== "moved")
        .map(([change, amount]) => (
          <li key={change}>
            <strong>{count(amount)}</strong>
            <span>
              <ChangeSign change={change} /> {change}
            </span>
          </li>
        ))}
    </ul>
  );
}

function QuantizedLayers({ marks }: { marks: Marks }): VNode | null {
  const quantized = [...marks.layerNodes].filter(([{ form }]) => form !== "float");
  const items = quantized.sort(([a], [b]) => b.error_share - a.error_share).map(([, item]) => item);
  function words(item: Item): [string, string] {
    const layer = marks.layers.get(item) as Layer;
    return [percent(layer.error_share), layerName(layer)];
  }
  if (!items.length) return null;
  return (
    <Part title="Layers, by their share of the error">
      <NodeList items={items} words={words} />
    </Part>
  );
}

export function Overview({
  diff,
  tree,
  report,
  marks,
}: {
  diff: Diff;
  tree: Tree;
  report: Report;
  marks: Marks;
}): VNode {
  const isAlone = diff.basis === "alone";
  const caveat = diff.basis === "comparison" ? opsetCaveat(report) : CAVEATS[diff.basis];
  const rules = report.passes.filter((tally) => tally.rewrites && !isAlone).sort((a, b) => b.rewrites - a.rewrites);
  const lists = {
    "First difference": marks.differing.slice(-1),
    "Rewrites undone": [...marks.undone.keys()],
    "Kept in float32": [...marks.wide.keys()].sort(
      (a, b) => Number(diff.slotOf.get(a)?.position) - Number(diff.slotOf.get(b)?.position),
    ),
  };
  return (
    <>
      <header>
        <h2>{isAlone ? "The model" : diff.basis === "comparison" ? "What differs" : "What changed"}</h2>
        <p class="muted">Choose a node to see its details, or a group to fold or unfold it.</p>
      </header>
      {caveat && <Notice tone="plain" text={caveat} />}
      {!isAlone && <Legend tree={tree} />}
      {Object.entries(lists).map(
        ([title, items]) =>
          items.length > 0 && (
            <Part key={title} title={title}>
              <NodeList items={items} />
            </Part>
          ),
      )}
      <QuantizedLayers marks={marks} />
      {rules.length > 0 && (
        <Part title="Rules that fired">
          <ul class="rule-list">
            {rules.map(({ name, rewrites }) => (
              <li key={name}>
                <button type="button" class="quiet" onClick={() => setQuery({ rule: name })}>
                  {name} <span class="muted">{count(rewrites)}</span>
                </button>
              </li>
            ))}
          </ul>
        </Part>
      )}
      <Part title="Keys">
        <dl class="keys">
          {KEYS.map(([keys, effect]) => (
            <div key={keys}>
              <dt>
                {keys.split(" ").map((key) => (
                  <kbd key={key}>{key}</kbd>
                ))}
              </dt>
              <dd>{effect}</dd>
            </div>
          ))}
          <div>
            <dt>
              <kbd>Ctrl</kbd>wheel
            </dt>
            <dd>zoom at the pointer</dd>
          </div>
        </dl>
      </Part>
    </>
  );
}

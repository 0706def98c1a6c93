// The side panel while no node is chosen: the changes and their rules, or the one rule in focus.
import type { VNode } from "preact";
import type { Report } from "../api/types";
import { count, plural } from "../format";
import { setQuery } from "../router";
import { IconButton } from "../ui/Icon";
import { itemOf, type Slot } from "./diff";
import { Part } from "./NodeDetails";
import { ChangeSign, NodeList } from "./NodeLink";
import { RuleText, type RuleBook } from "./RuleText";
import type { Tree } from "./tree";

const KEYS = [
  ["n p", "next and previous change"],
  ["/", "find a node"],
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

export function Overview({ tree, report, flagged }: { tree: Tree; report: Report; flagged: Slot[] }): VNode {
  const [before, after] = tree.root.tallies;
  const rules = report.passes.filter((tally) => tally.rewrites).sort((a, b) => b.rewrites - a.rewrites);
  const changes = [
    ["removed", before.removed],
    ["added", after.added],
    ["changed", after.changed],
  ] as const;
  return (
    <>
      <header>
        <h2>What changed</h2>
        <p class="muted">Choose a node to see its details, or a group to fold or unfold it.</p>
      </header>
      <ul class="legend">
        {changes.map(([change, amount]) => (
          <li key={change}>
            <strong>{count(amount)}</strong>
            <span>
              <ChangeSign change={change} /> {change}
            </span>
          </li>
        ))}
      </ul>
      {flagged.length > 0 && (
        <Part title={report.verification.mismatch ? "First difference" : "Rewrites undone"}>
          <NodeList items={flagged.map(itemOf)} />
        </Part>
      )}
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

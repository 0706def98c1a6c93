import type { ComponentChildren, VNode } from "preact";
import type { Attribute, Constant, GraphValue, Report } from "../api/types";
import { capitalized, count, plural, real, scaled, sentence } from "../format";
import { setQuery } from "../router";
import { IconButton } from "../ui/Icon";
import { Notice, useFirst } from "../ui/parts";
import type { Diff } from "./diff";
import { valuesAt, type Item } from "./model";
import { NodeLink, NodeList, queryFor } from "./NodeLink";
import { RuleText, type RuleBook } from "./RuleText";
import type { Group } from "./tree";

interface Props {
  item: Item;
  diff: Diff;
  report: Report;
  book: RuleBook;
  titles: [string, string];
  around: Group[];
  onFold: (group: Group) => void;
}

const TONES = { same: "", changed: "warn", added: "good", removed: "bad" };

export function Part({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

function elementsText({ first, elements }: Constant): string {
  return first.map((element) => real(element)).join(", ") + (elements > first.length ? ", …" : "");
}

function attributeText({ value, length }: Attribute): string {
  if (value === null) return "a graph";
  if (Array.isArray(value))
    return `[${value.map((each) => real(each, 7)).join(", ")}${length ? `, … of ${count(length)}` : ""}]`;
  return typeof value === "object" ? `tensor(${elementsText(value)})` : real(value, 7);
}

function Attributes({ item, partner }: { item: Item; partner?: Item }): VNode | null {
  const textsOf = (each?: Item): Map<string, string> =>
    new Map(each?.node?.attributes?.map((attribute) => [attribute.name, attributeText(attribute)]));
  const [own, other] = [textsOf(item), textsOf(item.change === "changed" ? partner : item)];
  const names = [...new Set([...own.keys(), ...other.keys()])];
  if (!names.length) return null;
  return (
    <Part title="Attributes">
      <dl class="pairs">
        {names.map((name) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>
              {own.get(name) ?? "default"}
              {own.get(name) !== other.get(name) && (
                <span class="muted">
                  {" "}
                  ({item.side ? "was" : "becomes"} {other.get(name) ?? "default"})
                </span>
              )}
            </dd>
          </div>
        ))}
      </dl>
    </Part>
  );
}

function Statistics({ constant }: { constant: Constant }): VNode {
  const { min, max, mean, deviation, zeros, not_finite: notFinite, elements } = constant;
  if (min === undefined) return <code>= {elementsText(constant) || "nothing"}</code>;
  const figures = Object.entries({ min, max, mean, deviation }).map(([name, value]) => [name, real(value ?? "", 3)]);
  if (zeros) figures.push(["zeros", `${real((100 * zeros) / elements, 2)}%`]);
  if (notFinite) figures.push(["not finite", count(notFinite)]);
  return (
    <dl class="statistics">
      {figures.map(([name, text]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{text}</dd>
        </div>
      ))}
    </dl>
  );
}

function Values({ title, values, item, diff }: { title: string; values: GraphValue[] } & Props): VNode | null {
  const [shown, more] = useFirst(values, 8);
  if (!values.length) return null;
  return (
    <Part title={title}>
      <ul class="values">
        {shown.map((value, index) => {
          const producer = diff.models[item.side].producers.get(value);
          return (
            <li key={index}>
              {producer && producer !== item ? (
                <NodeLink item={producer}>{value.name}</NodeLink>
              ) : (
                <span>{value.name}</span>
              )}
              <code class="muted">
                {value.type} {value.layout && <span class="chip">{value.layout}</span>}
              </code>
              {value.constant && <Statistics constant={value.constant} />}
            </li>
          );
        })}
      </ul>
      {more}
    </Part>
  );
}

function MeasuredError({ item, report: { verification } }: Props): VNode | null {
  const names = (item.kind === "output" ? item.reads : item.writes).map((value) => value.name);
  if (verification.mismatch && names.includes(verification.mismatch.value))
    return <Notice tone="bad" text={verification.mismatch.message} />;
  const measured = [...verification.outputs, ...(verification.regions ?? [])].find(
    ({ name, trials }) => trials && names.includes(name),
  );
  if (!measured) return null;
  return (
    <Part title="Error measured here">
      <p>
        <strong>{real(measured.max_abs_error, 2)}</strong>{" "}
        <span class="muted">
          in {plural(measured.trials, "trial")}
          {measured.tolerance !== undefined && `; tolerance ${real(measured.tolerance, 2)}`}
        </span>
      </p>
    </Part>
  );
}

function History({ item, diff, report, book }: Props): VNode {
  const relatives = diff.relatives.get(item) ?? [];
  const made = (item.side ? item : relatives[0])?.node?.origin?.rule;
  const firedHere = report.passes.find(({ at }) => at.includes(item.name))?.name;
  const rule = item.change === "same" ? undefined : (made ?? firedHere);
  const undone = report.verification.rolled_back.find(({ node }) => node === item.name);
  const verb = item.change === "removed" ? "Removed" : item.change === "added" ? "Made" : "Changed";
  return (
    <>
      {undone && (
        <Notice
          tone="bad"
          text={`The rule ${undone.rule} was wrong here, and was undone. ${sentence(undone.message)}`}
        />
      )}
      {rule && (
        <Part title={`${verb} by`}>
          <button
            type="button"
            class="link"
            title="Show where it fired"
            onClick={() => setQuery({ rule, ...queryFor(undefined) })}
          >
            {rule}
          </button>
          <RuleText name={rule} book={book} />
        </Part>
      )}
      {!rule &&
        item.change === "removed" &&
        report.passes.length > 0 &&
        report.passes.every(({ at, rewrites }) => at.length === rewrites) && (
          <Part title="Removed">
            <p class="muted">After the rewrites around it, nothing read its result.</p>
          </Part>
        )}
      {relatives.length > 0 && (
        <Part title={item.side ? "Came from" : "Went into"}>
          <NodeList items={relatives} />
        </Part>
      )}
    </>
  );
}

export function NodeDetails(props: Props): VNode {
  const { item, diff, titles, around, onFold } = props;
  const { node } = item;
  const model = diff.models[item.side];
  const partner = diff.slotOf.get(item)?.items[1 - item.side];
  const readers = [...new Set(item.writes.flatMap((value) => model.readers.get(value) ?? []))];
  const body = node?.calls !== undefined && model.items.find((each) => each.node?.graph === node.calls);
  return (
    <>
      <header>
        <h2>{node?.op ?? capitalized(item.kind)}</h2>
        <span class={`chip ${TONES[item.change]}`}>{item.change === "same" ? "unchanged" : item.change}</span>
        <IconButton icon="cross" label="Close" onClick={() => setQuery(queryFor(undefined))} />
        <p class="node-name">{item.name}</p>
        <p class="muted">
          {[titles[item.side], node?.domain, node?.flops && `${scaled(node.flops)} FLOPs`].filter(Boolean).join(" · ")}
          {partner && (
            <>
              {" "}
              ·{" "}
              <NodeLink item={partner}>
                see {titles[partner.side].replace(/^\w\w+/, (word) => word.toLowerCase())}
              </NodeLink>
            </>
          )}
          {body && (
            <>
              {" "}
              · <NodeLink item={body}>see its body</NodeLink>
            </>
          )}
        </p>
      </header>
      <MeasuredError {...props} />
      <History {...props} />
      <Attributes item={item} partner={partner} />
      <Values {...props} title="Inputs" values={node ? valuesAt(model.json, node.inputs) : item.reads} />
      <Values {...props} title="Outputs" values={item.writes} />
      {readers.length > 0 && (
        <Part title="Read by">
          <NodeList items={readers} />
        </Part>
      )}
      {around.length > 0 && (
        <Part title="Fold a group around it">
          <div class="row">
            {around.toReversed().map((group) => (
              <button key={group.id} type="button" class="small" onClick={() => onFold(group)}>
                {group.label}
              </button>
            ))}
          </div>
        </Part>
      )}
    </>
  );
}

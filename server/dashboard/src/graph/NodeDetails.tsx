import type { VNode } from "preact";
import type { Attribute, Constant, GraphValue } from "../api/types";
import { capitalized, count, hasOpenSizes, real, scaled } from "../format";
import { setQuery } from "../router";
import { IconButton } from "../ui/Icon";
import { useFirst } from "../ui/parts";
import { differingOperands } from "./matching";
import { operandsOf, typeOf, type Item, type Model } from "./model";
import { NodeHistory, type HistoryProps } from "./NodeHistory";
import { NodeLink, NodeList, queryFor } from "./NodeLink";
import { Part } from "./Part";
import type { Group } from "./tree";

interface Props extends HistoryProps {
  titles: [string, string];
  around: Group[];
  onFold: (group: Group) => void;
}

const TONES = { same: "", moved: "moved", changed: "warn", added: "good", removed: "bad" };

function elementsText({ first, elements }: Constant): string {
  return first.map((element) => real(element)).join(", ") + (elements > first.length ? ", …" : "");
}

function attributeText({ value, length, hash }: Attribute): string {
  if (value === null) return "a graph";
  if (Array.isArray(value))
    return `[${value.map((each) => real(each, 7)).join(", ")}${length ? `, … of ${count(length)}${hash ? `, hash ${hash.slice(0, 6)}` : ""}` : ""}]`;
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

function ValueText({ value, model, item }: { value?: GraphValue; model: Model; item?: Item }): VNode {
  if (!value) return <span class="muted">nothing</span>;
  const producer = model.producers.get(value);
  return (
    <>
      {producer && producer !== item ? <NodeLink item={producer}>{value.name}</NodeLink> : <span>{value.name}</span>}
      <code class="muted">
        {value.type} {value.layout && <span class="chip">{value.layout}</span>}
      </code>
      {value.constant && <Statistics constant={value.constant} />}
    </>
  );
}

/** Those that differ from the other side's come first, so that none is out of sight. */
function Inputs({ item, diff, titles }: Props): VNode | null {
  const partner = item.change === "changed" ? diff.partners.get(item) : undefined;
  const own = operandsOf(diff.models[item.side], item);
  const others = partner ? operandsOf(diff.models[partner.side], partner) : [];
  const differing = new Set(partner && differingOperands(diff, item));
  const isInput = (place: number): boolean =>
    !item.node || [item, partner].some((each) => place < (each?.node?.inputs.length ?? 0));
  const places = [...new Set([...own.keys(), ...differing])].filter(
    (place) => (own[place] && isInput(place)) || differing.has(place),
  );
  const [shown, more] = useFirst(places.length > 9 ? [...new Set([...differing, ...places])] : places, 8);
  if (!places.length) return null;
  return (
    <Part title="Inputs">
      <ul class="values">
        {shown.map((place) => (
          <li key={place} class={differing.has(place) ? "differs" : ""}>
            {differing.has(place) && (
              <strong>{isInput(place) ? `Input ${place}` : "The result of a subgraph"} differs</strong>
            )}
            <ValueText value={own[place]} model={diff.models[item.side]} item={item} />
            {partner && differing.has(place) && (
              <>
                <span class="muted other">
                  {diff.basis === "comparison" ? `In ${titles[partner.side]}` : titles[partner.side]}:
                </span>
                <ValueText value={others[place]} model={diff.models[partner.side]} />
              </>
            )}
          </li>
        ))}
      </ul>
      {more}
    </Part>
  );
}

function Outputs({ item, diff }: Props): VNode | null {
  const [shown, more] = useFirst(item.writes, 8);
  if (!shown.length) return null;
  return (
    <Part title="Outputs">
      <ul class="values">
        {shown.map((value, index) => (
          <li key={index}>
            <ValueText value={value} model={diff.models[item.side]} item={item} />
          </li>
        ))}
      </ul>
      {more}
    </Part>
  );
}

function flopsText(item: Item): string | undefined {
  const flops = item.node?.flops;
  return flops ? `${scaled(flops)} FLOPs${hasOpenSizes(typeOf(item)) ? " with open sizes at 1" : ""}` : undefined;
}

function stateOf({ change, fate }: Item): string {
  return change === "same" ? "unchanged" : (fate ?? change);
}

export function NodeDetails(props: Props): VNode {
  const { item, diff, titles, around, onFold } = props;
  const { node } = item;
  const model = diff.models[item.side];
  const partner = diff.partners.get(item);
  const readers = [...new Set(item.writes.flatMap((value) => model.readers.get(value) ?? []))];
  const body = node?.calls !== undefined && model.items.find((each) => each.node?.graph === node.calls);
  return (
    <>
      <header>
        <h2>{node?.op ?? capitalized(item.kind)}</h2>
        {diff.basis !== "alone" && <span class={`chip ${TONES[item.change]}`}>{stateOf(item)}</span>}
        <IconButton icon="cross" label="Close" onClick={() => setQuery(queryFor(undefined))} />
        <p class="node-name">{item.name}</p>
        <p class="muted">
          {[titles[item.side], node?.domain, flopsText(item)].filter(Boolean).join(" · ")}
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
      <NodeHistory {...props} />
      <Attributes item={item} partner={partner} />
      <Inputs {...props} />
      <Outputs {...props} />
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

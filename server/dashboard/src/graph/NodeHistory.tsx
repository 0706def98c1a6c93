// What the job did to a node, and what it measured there.
import type { VNode } from "preact";
import type { Fate, Layer, Report } from "../api/types";
import { capitalized, nearOne, percent, plural, real, sentence } from "../format";
import { isWithin } from "../result/Evidence";
import { agreementFit, errorFit, formName, type Fit } from "../result/layers";
import { setQuery } from "../router";
import { Notice } from "../ui/parts";
import type { Diff } from "./diff";
import type { Marks } from "./marks";
import type { Item } from "./model";
import { NodeLink, NodeList, queryFor } from "./NodeLink";
import { Part } from "./Part";
import { RuleText, type RuleBook } from "./RuleText";

export interface HistoryProps {
  item: Item;
  diff: Diff;
  report: Report;
  marks: Marks;
  book: RuleBook;
}

const SHORT_RULE = 6;
const EXPLANATIONS: Partial<Record<Fate, string>> = {
  moved: "It is in another graph now, and does there what it did.",
  folded: "No new node takes its place: its result is a constant, was there already, or is no longer needed.",
  dead: "No output of the result depends on it.",
};

/** What the report says of a node of the result holds for the same node of the original. */
function markAt<T>(marks: Map<Item, T>, { item, diff }: HistoryProps): T | undefined {
  return marks.get(item) ?? marks.get(diff.partners.get(item) ?? item);
}

/** A layer of the original may have become several nodes, none of which is its partner. */
function layerAt(props: HistoryProps): Layer | undefined {
  const { item, diff, marks } = props;
  const successors = item.side ? [] : (diff.relatives.get(item) ?? []);
  return markAt(marks.layers, props) ?? successors.map((each) => marks.layers.get(each)).find(Boolean);
}

function MeasuredError(props: HistoryProps): VNode | null {
  const { item, diff, marks } = props;
  const measured = markAt(marks.errors, props);
  if (!measured) return null;
  const { agreement, at } = measured;
  const isHere = at === item || at === diff.partners.get(item);
  return (
    <Part title={isHere ? "Error measured here" : "Error of its region"}>
      <p>
        <strong class={isWithin(agreement) ? "" : "beyond"}>{real(agreement.max_abs_error, 2)}</strong>{" "}
        <span class="muted">
          in {plural(agreement.trials, "trial")}
          {agreement.tolerance !== undefined && `; tolerance ${real(agreement.tolerance, 2)}`}
        </span>
      </p>
      {agreement.max_abs_error !== 0 && (
        <p class="muted">Relative to the largest element, at most {real(agreement.max_rel_error, 2)}</p>
      )}
      {!isHere && (
        <p class="muted">
          Measured at <NodeLink item={at} />
        </p>
      )}
    </Part>
  );
}

function BudgetError({ item, report: { accuracy } }: HistoryProps): VNode | null {
  const output = item.kind === "output" && !item.scope && accuracy?.outputs.find(({ name }) => name === item.name);
  if (!output || !accuracy) return null;
  const { error, agreement, min_agreement: least } = output;
  const line = (text: string, budget?: number | null, fit?: Fit): VNode => (
    <p>
      <strong class={fit === "bad" ? "beyond" : ""}>{text}</strong>{" "}
      <span class="muted">
        on {plural(accuracy.samples, "sample")}
        {budget && `; budget ${real(budget)}`}
      </span>
    </p>
  );
  return (
    <Part title="Error against the budget">
      {error !== null && line(real(error, 2), accuracy.max_error, errorFit(output, accuracy))}
      {(error === null || least) && line(`An agreement of ${nearOne(agreement)}`, least, agreementFit(output))}
    </Part>
  );
}

function Types(props: HistoryProps): VNode {
  const [why, layer] = [markAt(props.marks.wide, props), layerAt(props)];
  return (
    <>
      {why && (
        <Part title="Kept in float32">
          <p>{sentence(why)}</p>
        </Part>
      )}
      {layer && (
        <Part title="Quantisation">
          <p>
            <strong>{capitalized(formName(layer.form))}</strong>
            {layer.form !== "float" && <span class="muted">, with {percent(layer.error_share)} of the error</span>}
          </p>
          {layer.techniques.length > 0 && <p class="muted">With {layer.techniques.join(", ")}.</p>}
          {layer.reason && <p class="muted">{sentence(layer.reason)}</p>}
        </Part>
      )}
    </>
  );
}

function Rules({ item, book }: HistoryProps): VNode | null {
  const verb = item.fate === "dead" ? "removed" : (item.fate ?? (item.change === "added" ? "made" : "changed"));
  const explanation = item.fate && EXPLANATIONS[item.fate];
  if (!item.rules.length) return null;
  return (
    <Part title={`${capitalized(verb)} by`}>
      <ol class="rules">
        {item.rules.map((rule) => (
          <li key={rule}>
            <button
              type="button"
              class="link"
              title="Show where it fired"
              onClick={() => setQuery({ rule, ...queryFor(undefined) })}
            >
              {rule}
            </button>
            <RuleText name={rule} book={book} mostLines={item.rules.length > 1 ? 0 : SHORT_RULE} />
          </li>
        ))}
      </ol>
      {explanation && <p>{explanation}</p>}
    </Part>
  );
}

export function NodeHistory(props: HistoryProps): VNode {
  const { item, diff, marks, report } = props;
  const { mismatch } = report.verification;
  const [relatives = [], standIns = []] = [diff.relatives.get(item), diff.standIns.get(item)];
  const onward = item.change === "removed" ? "Went into" : "Is now";
  return (
    <>
      {mismatch && marks.differing.includes(item) && <Notice tone="bad" text={mismatch.message} />}
      {markAt(marks.undone, props)?.map(({ rule, message }) => (
        <Notice key={rule} tone="bad" text={`The rule ${rule} was undone here. ${sentence(message)}`} />
      ))}
      <BudgetError {...props} />
      <MeasuredError {...props} />
      <Types {...props} />
      {relatives.length > 0 && (
        <Part title={!item.side ? onward : item.change === "changed" ? "Took in" : "Came from"}>
          <NodeList items={relatives} />
        </Part>
      )}
      {standIns.length > 0 && (
        <Part title="Its result now comes from">
          <NodeList items={standIns} />
        </Part>
      )}
      <Rules {...props} />
    </>
  );
}

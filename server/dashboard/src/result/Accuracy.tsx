import type { VNode } from "preact";
import type { Real } from "../api/types";
import { plural, real } from "../format";
import { graphLink } from "../jobs/job";
import { Bar, Card, useFirst } from "../ui/parts";
import type { ReportProps } from "./Figures";

/** Where a gauge has its mark. */
const MARK = 0.8;

function figure(value: Real | null, digits: number): string {
  return value === null ? "–" : real(value, digits);
}

export function Accuracy({ job, report: { accuracy } }: ReportProps): VNode | null {
  const [shown, more] = useFirst(accuracy?.outputs ?? [], 8);
  if (!accuracy) return null;
  const { max_error: budget, min_agreement: least, samples } = accuracy;
  const terms = [budget !== null && `an error of ${real(budget)}`, least !== null && `an agreement of ${real(least)}`];
  const allowed = terms.filter(Boolean).join(" and ");
  return (
    <Card
      title="Error against the budget"
      aside={`on ${plural(samples, "sample")}${allowed && `; the budget is ${allowed}`}`}
    >
      <table class="chart errors">
        <thead>
          <tr>
            <th>Output</th>
            <td />
            <th class="number">Error</th>
            <th class="number minor">With margin</th>
            <th class="number minor">Cosine</th>
            <th class="number">Agreement</th>
          </tr>
        </thead>
        <tbody>
          {shown.map(({ name, error, error_bound: bound, cosine, agreement }) => {
            const share = budget !== null && error !== null ? Number(error) / budget : undefined;
            const isOver = share !== undefined && !(share <= 1);
            const disagrees = least !== null && typeof agreement === "number" && agreement < least;
            return (
              <tr key={name}>
                <th scope="row">
                  <a href={graphLink(job, { output: name })}>{name}</a>
                </th>
                <td class="plot">
                  {share !== undefined && (
                    <span class="gauge" role="img" aria-label={isOver ? "over the budget" : "within the budget"}>
                      <Bar kind={isOver ? "bad" : "good"} share={Number.isNaN(share) ? 1 : MARK * share} />
                    </span>
                  )}
                </td>
                <td class={`number ${isOver ? "beyond" : ""}`}>{figure(error, 2)}</td>
                <td class="number muted minor">{figure(bound, 2)}</td>
                <td class="number muted minor">{figure(cosine, 4)}</td>
                <td class={`number ${disagrees ? "beyond" : "muted"}`}>{figure(agreement, 3)}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {more}
      <p class="muted footnote">
        The error is the root mean square of an output’s change, over its standard deviation; the margin allows for
        other samples, and the mark is the budget. The agreement is the share of rows that keep their largest element,
        or of integers that keep their value.
      </p>
    </Card>
  );
}

export function WorstLayers({ job, report: { accuracy } }: ReportProps): VNode | null {
  if (!accuracy?.worst_layers.length) return null;
  return (
    <Card title="Where the error grows most" aside="on the sample with the largest error">
      <table class="chart reasons">
        <thead>
          <tr>
            <th>Layer</th>
            <th class="minor">Operator</th>
            <th class="number">Error before it</th>
            <th class="number">After it</th>
          </tr>
        </thead>
        <tbody>
          {accuracy.worst_layers.map(({ node, op, value, error, error_before: before }, index) => (
            <tr key={index}>
              <th scope="row">
                <a href={graphLink(job, { value })}>{node || value}</a>
              </th>
              <td class="minor">{op}</td>
              <td class="number muted">{real(before, 2)}</td>
              <td class="number">{real(error, 2)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

import type { VNode } from "preact";
import type { Accuracy as Measures, Job, OutputAccuracy, Real } from "../api/types";
import { nearOne, plural, real } from "../format";
import { graphLink } from "../jobs/job";
import { Bar, Card, useFirst } from "../ui/parts";
import type { ReportProps } from "./Figures";
import { agreementFit, errorFit, outputFit } from "./layers";

/** Where a gauge has its mark. */
const MARK = 0.8;

function figure(value: Real | null): string {
  return value === null ? "–" : real(value, 2);
}

const FITS = { good: "within the budget", warn: "too near the budget to tell", bad: "over the budget" };

/** The larger of the shares that it takes of the budget's two parts. */
function budgetShare({ error, agreement, min_agreement: least }: OutputAccuracy, most: number | null): number {
  const lost = 1 - Number(agreement);
  const share = Math.max(most ? Number(error) / most : 0, least && lost ? lost / (1 - least) : 0);
  return Number.isNaN(share) ? Infinity : share;
}

function Row({ job, output, accuracy }: { job: Job; output: OutputAccuracy; accuracy: Measures }): VNode {
  const { name, error, error_bound: bound, cosine, agreement, min_agreement: least } = output;
  const fit = outputFit(output, accuracy);
  return (
    <tr>
      <th scope="row">
        <a href={graphLink(job, { output: name })}>{name}</a>
      </th>
      <td class="plot">
        {fit && (
          <span class="gauge" role="img" aria-label={FITS[fit]} title={FITS[fit]}>
            <Bar kind={fit} share={MARK * budgetShare(output, accuracy.max_error)} />
          </span>
        )}
      </td>
      <td class={`number ${errorFit(output, accuracy) === "bad" ? "beyond" : ""}`}>{figure(error)}</td>
      <td class="number muted minor">{figure(bound)}</td>
      <td class="number muted minor">{cosine === null ? "–" : nearOne(cosine)}</td>
      <td class={`number ${agreementFit(output) === "bad" ? "beyond" : "muted"}`}>
        {nearOne(agreement)}
        {least && least !== accuracy.min_agreement && `, of ${real(least)} asked`}
      </td>
    </tr>
  );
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
          {shown.map((output) => (
            <Row key={output.name} job={job} output={output} accuracy={accuracy} />
          ))}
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

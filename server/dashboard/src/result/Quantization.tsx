import type { VNode } from "preact";
import type { Accuracy, Layer, Quantization as Account } from "../api/types";
import { count, percent, plural, real, sentence } from "../format";
import { graphLink } from "../jobs/job";
import { Bar, Card, useFirst } from "../ui/parts";
import { Plot, ticksUpTo } from "../ui/Plot";
import type { ReportProps } from "./Figures";
import { formName, largestError, layerName } from "./layers";

/** Points beyond this many budgets would squeeze those that are of use, unless nothing came of the budget. */
const FARTHEST = 5;

function Curve({ account, accuracy, budget }: { account: Account; accuracy?: Accuracy; budget: number }): VNode {
  const { expected_time: time, size } = account;
  const farthest = account.advice || !budget ? Number.MAX_VALUE : FARTHEST * budget;
  const curve = account.curve.filter(({ error }) => Number(error) <= farthest);
  const reached = accuracy && largestError(accuracy);
  const series = (["time", "size"] as const).flatMap((key) => {
    const share = key === "time" ? time : size;
    const estimates = curve.map((point) => ({
      x: Number(point.error),
      y: point[key],
      title: `At an error of ${real(point.error, 2)}, about ${percent(point[key])} of the ${key}`,
    }));
    const result = {
      x: Number(reached),
      y: share,
      kind: "large",
      title: `This result: ${percent(share)} of the ${key}`,
    };
    return [
      { kind: key, points: estimates },
      { kind: `${key} reached`, points: Number.isFinite(reached) ? [result] : [] },
    ];
  });
  const points = series.flatMap((each) => each.points);
  return (
    <Card title="Time and size" aside="by the error, as shares of the float model’s">
      <dl class="ratios">
        <div>
          <dt>
            <span class="key time" /> Expected time
          </dt>
          <dd>{percent(time)}</dd>
        </div>
        <div>
          <dt>
            <span class="key size" /> Size, against the upload
          </dt>
          <dd>{percent(size)}</dd>
        </div>
      </dl>
      {points.some(({ x }) => x > 0) && (
        <>
          <Plot
            label="What other budgets would buy"
            series={series}
            across={ticksUpTo([budget, ...points.map(({ x }) => x)], (error) => real(error, 3))}
            up={ticksUpTo([1, ...points.map(({ y }) => y)], percent)}
            limit={budget ? { x: budget, text: "budget" } : undefined}
          />
          <p class="muted footnote">
            The lines are estimates of what other errors would buy.
            {reached !== undefined && " The large dots are this result."}
          </p>
        </>
      )}
    </Card>
  );
}

function formCounts(layers: Layer[]): string {
  const counts = new Map<string, number>();
  for (const { form } of layers) counts.set(form, (counts.get(form) ?? 0) + 1);
  return [...counts].map(([form, amount]) => `${count(amount)} × ${formName(form)}`).join(" · ");
}

function Layers({ job, layers }: { job: ReportProps["job"]; layers: Layer[] }): VNode {
  const sorted = layers.map((layer, place) => ({ ...layer, place })).sort((a, b) => b.error_share - a.error_share);
  const [shown, more] = useFirst(sorted, 8);
  return (
    <Card title="Layers" aside={formCounts(layers) || plural(0, "layer")}>
      <table class="chart layers">
        <thead>
          <tr>
            <th>Layer</th>
            <th>Form</th>
            <td class="minor" />
            <th class="number">Of the error</th>
          </tr>
        </thead>
        <tbody>
          {shown.map(({ nodes, op, form, error_share: share, reason, place, ...names }) => (
            <tr key={place}>
              <th scope="row">
                {job.result && nodes?.length ? (
                  <a href={graphLink(job, { layer: String(place) })}>{layerName(names)}</a>
                ) : (
                  layerName(names)
                )}{" "}
                <span class="muted minor">{op}</span>
                {reason && <small class="muted">{sentence(reason)}</small>}
              </th>
              <td>
                <span class={`chip ${form === "float" ? "" : "busy"}`}>{formName(form)}</span>
              </td>
              <td class="plot minor">
                <Bar share={share / (sorted[0]?.error_share || 1)} />
              </td>
              <td class="number">{form === "float" ? "–" : percent(share)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {more}
    </Card>
  );
}

export function Quantization({ job, report: { quantization, accuracy, options } }: ReportProps): VNode | null {
  if (!quantization) return null;
  const budget = accuracy?.max_error ?? Number(options?.max_error ?? 0);
  return (
    <div class="columns">
      <Curve account={quantization} accuracy={accuracy} budget={budget} />
      <Layers job={job} layers={quantization.layers} />
    </div>
  );
}

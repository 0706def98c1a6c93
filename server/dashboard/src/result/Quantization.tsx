import type { VNode } from "preact";
import type { Layer, Quantization as Account } from "../api/types";
import { count, percent, plural, real, sentence } from "../format";
import { nodeLink } from "../jobs/job";
import { Bar, Card, Notice, useFirst } from "../ui/parts";
import { Plot, ticksUpTo } from "../ui/Plot";
import type { ReportProps } from "./Figures";
import { formName } from "./layers";

function Curve({ account, budget }: { account: Account; budget?: number | null }): VNode {
  const { curve, expected_time: time, size } = account;
  const series = (["time", "size"] as const).map((key) => ({
    kind: key,
    points: curve.map((point) => ({
      x: point.error,
      y: point[key],
      title: `At an error of ${real(point.error, 2)}, ${percent(point[key])} of the ${key}`,
    })),
  }));
  return (
    <Card title="Time and size" aside="as shares of the float model’s">
      <dl class="ratios">
        <div>
          <dt>
            <span class="key time" /> Expected time
          </dt>
          <dd>{percent(time)}</dd>
        </div>
        <div>
          <dt>
            <span class="key size" /> Size
          </dt>
          <dd>{percent(size)}</dd>
        </div>
      </dl>
      {curve.length > 0 && (
        <>
          <Plot
            label="What other budgets would buy"
            series={series}
            across={ticksUpTo([budget ?? 0, ...curve.map(({ error }) => error)], (error) => real(error, 3))}
            up={ticksUpTo([1, ...curve.flatMap((point) => [point.time, point.size])], percent)}
            limit={budget ? { x: budget, text: "budget" } : undefined}
          />
          <p class="muted footnote">What other budgets would buy, by the error. The time is an estimate.</p>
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
  const sorted = layers.toSorted((a, b) => b.error_share - a.error_share);
  const [shown, more] = useFirst(sorted, 8);
  return (
    <Card title="Layers" aside={formCounts(layers) || plural(0, "layer")}>
      <table class="chart layers">
        <thead>
          <tr>
            <th>Layer</th>
            <th>Form</th>
            <td />
            <th class="number">Of the error</th>
          </tr>
        </thead>
        <tbody>
          {shown.map(({ node, nodes, op, form, error_share: share, reason }, index) => (
            <tr key={index}>
              <th scope="row">
                {job.result && nodes?.length ? <a href={nodeLink(job, "after", nodes[0], {})}>{node}</a> : node}{" "}
                <span class="muted minor">{op}</span>
                {reason && <small class="muted">{sentence(reason)}</small>}
              </th>
              <td>
                <span class={`chip ${form === "float" ? "" : "busy"}`}>{formName(form)}</span>
              </td>
              <td class="plot">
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

export function Quantization({ job, report: { quantization, accuracy } }: ReportProps): VNode | null {
  if (!quantization) return null;
  return (
    <>
      {quantization.advice && <Notice tone="warn" text={quantization.advice} />}
      <div class="columns">
        <Curve account={quantization} budget={accuracy?.max_error} />
        <Layers job={job} layers={quantization.layers} />
      </div>
    </>
  );
}

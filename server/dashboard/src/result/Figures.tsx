import type { VNode } from "preact";
import type { Job, Report } from "../api/types";
import { change, count, scaled } from "../format";
import { sideNames } from "../jobs/job";
import { Bar, Card, useFirst } from "../ui/parts";

export interface ReportProps {
  job: Job;
  report: Report;
}

const TOTALS = [
  { key: "nodes", label: "Nodes", text: count },
  { key: "bytes", label: "Size", text: (bytes: number) => scaled(bytes, "B") },
  { key: "parameters", label: "Parameters", text: scaled },
  { key: "flops", label: "FLOPs", text: scaled },
] as const;

function BarPair({ before, after, most }: { before: number; after: number; most: number }): VNode {
  return (
    <span class="bars">
      <Bar kind="before" share={before / most} />
      <Bar share={after / most} />
    </span>
  );
}

export function Totals({ job, report }: ReportProps): VNode {
  return (
    <dl class="totals">
      {TOTALS.map(({ key, label, text }) => {
        const [before, after] = [Number(report.before[key]), Number(report.after[key])];
        const otherFormat =
          key === "bytes" && report.before.format !== report.after.format ? ` as ${report.before.format}` : "";
        const isGain = job.kind === "optimize" && !otherFormat && after < 0.995 * before;
        return (
          <div key={key} class="card">
            <dt>
              {label} <span class={`chip ${isGain ? "good" : ""}`}>{change(before, after)}</span>
            </dt>
            <dd>
              <strong>{text(after)}</strong>
              <span class="muted">
                {job.kind === "verify" ? `in B; A has ${text(before)}` : `from ${text(before)}`}
                {otherFormat}
              </span>
              <BarPair before={before} after={after} most={Math.max(before, after)} />
            </dd>
          </div>
        );
      })}
    </dl>
  );
}

export function OperatorChart({ job, report }: ReportProps): VNode {
  const before = new Map(Object.entries(report.before.operators));
  const after = new Map(Object.entries(report.after.operators));
  const rows = [...new Set([...before.keys(), ...after.keys()])]
    .map((name) => ({ name, before: before.get(name) ?? 0, after: after.get(name) ?? 0 }))
    .sort(
      (a, b) =>
        Number(a.before > 0) - Number(b.before > 0) || Math.max(b.before, b.after) - Math.max(a.before, a.after),
    );
  const most = rows.reduce((largest, row) => Math.max(largest, row.before, row.after), 0);
  const [shown, more] = useFirst(rows, 11);
  const [first, second] = sideNames(job);
  return (
    <Card title="Operators" aside={`${before.size} → ${after.size} types`}>
      <table class="chart">
        <thead>
          <tr>
            <th>Type</th>
            <td />
            <th class="number">
              <span class="key before" />
              {first}
            </th>
            <th class="number">
              <span class="key" />
              {second}
            </th>
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={row.name}>
              <th scope="row">
                {row.name} {!row.before && <span class="chip good">new</span>}
              </th>
              <td class="plot">
                <BarPair {...row} most={most} />
              </td>
              <td class="number muted">{count(row.before)}</td>
              <td class="number">{count(row.after)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {more}
    </Card>
  );
}

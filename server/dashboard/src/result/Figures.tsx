import type { VNode } from "preact";
import type { Job, ModelSummary, Report } from "../api/types";
import { change, count, plural, scaled } from "../format";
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
] as const;

function BarPair({ before, after, most }: { before: number; after: number; most: number }): VNode {
  return (
    <span class="bars">
      <Bar kind="before" share={before / most} />
      <Bar share={after / most} />
    </span>
  );
}

interface TotalProps {
  job: Job;
  label: string;
  figures: [number, number];
  text: (figure: number) => string;
  /** Why the two figures are not of one kind, and so have no ratio. */
  caveat?: string;
  remark?: string;
}

function Total({ job, label, figures: [before, after], text, caveat = "", remark }: TotalProps): VNode {
  const isGain = job.kind === "optimize" && job.state === "succeeded" && after < 0.995 * before;
  return (
    <div class="card">
      <dt>
        {label} {!caveat && <span class={`chip ${isGain ? "good" : ""}`}>{change(before, after)}</span>}
      </dt>
      <dd>
        <strong>{text(after)}</strong>
        <span class="muted">
          {job.kind === "verify" ? `in B; A has ${text(before)}` : `from ${text(before)}`}
          {caveat}
        </span>
        <BarPair before={before} after={after} most={Math.max(before, after)} />
        {remark && <small class="muted">{remark}</small>}
      </dd>
    </div>
  );
}

/** Earlier versions counted calls and unknown sizes as 0, without saying so, and so their figures are lower bounds. */
function flopsText({ flops, flops_unknown: unknown }: ModelSummary): string {
  if (unknown === undefined) return Number(flops) ? `≥ ${scaled(Number(flops))}` : "unknown";
  return unknown ? "unknown" : scaled(Number(flops));
}

function Flops({ job, report: { before, after } }: ReportProps): VNode {
  if (before.flops_unknown === 0 && after.flops_unknown === 0) {
    return (
      <Total
        job={job}
        label="FLOPs"
        figures={[Number(before.flops), Number(after.flops)]}
        text={scaled}
        caveat={before.open_sizes === after.open_sizes ? "" : " with other sizes open"}
        remark={before.open_sizes || after.open_sizes ? "With open sizes at 1" : undefined}
      />
    );
  }
  const unknown = after.flops_unknown || before.flops_unknown;
  return (
    <div class="card">
      <dt>FLOPs</dt>
      <dd>
        <strong>{flopsText(after)}</strong>
        <span class="muted">
          {flopsText(before) === flopsText(after)
            ? "on both sides"
            : `${job.kind === "verify" ? "in B; in A" : "from"} ${flopsText(before)}`}
        </span>
        <small class="muted">
          {unknown ? `${plural(unknown, "node")} cannot be counted` : "Calls were not counted"}
        </small>
      </dd>
    </div>
  );
}

export function Totals({ job, report }: ReportProps): VNode {
  const { before, after } = report;
  return (
    <dl class="totals">
      {TOTALS.map(({ key, ...total }) => (
        <Total
          key={key}
          {...total}
          job={job}
          figures={[before[key], after[key]]}
          caveat={key === "bytes" && before.format !== after.format ? ` as ${before.format}` : ""}
        />
      ))}
      <Flops job={job} report={report} />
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
                {row.name.replace(/^.*\./, "")} <span class="muted">{row.name.replace(/\.?[^.]*$/, "")}</span>{" "}
                {!row.before && <span class="chip good">new</span>}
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

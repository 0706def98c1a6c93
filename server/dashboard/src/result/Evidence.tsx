import type { VNode } from "preact";
import type { Agreement } from "../api/types";
import { plural, real, sentence } from "../format";
import { graphLink, nodeLink } from "../jobs/job";
import { Bar, Card, useFirst } from "../ui/parts";
import type { ReportProps } from "./Figures";
import { isQuantized } from "./layers";

/** The gauge is logarithmic. It starts this many powers of ten below the tolerance, and ends one above. */
const DECADES_BELOW = 4;

export function isWithin({ max_abs_error: error, tolerance }: Agreement): boolean {
  return tolerance === undefined || Number(error) <= Number(tolerance);
}

function Gauge({ agreement }: { agreement: Agreement }): VNode | null {
  const [error, tolerance] = [Number(agreement.max_abs_error), Number(agreement.tolerance)];
  if (!agreement.trials || Number.isNaN(tolerance)) return null;
  const fits = isWithin(agreement);
  const share = error === 0 ? 0 : Math.max(0.01, (Math.log10(error / tolerance) + DECADES_BELOW) / (DECADES_BELOW + 1));
  return (
    <span class="gauge" role="img" aria-label={fits ? "within the tolerance" : "beyond the tolerance"}>
      <Bar kind={fits ? "good" : "bad"} share={Number.isNaN(share) ? 1 : share} />
    </span>
  );
}

export function Errors({ job, report }: ReportProps): VNode | null {
  const { verification } = report;
  const [shown, more] = useFirst(verification.outputs, 8);
  if (!shown.length) return null;
  return (
    <Card
      title={isQuantized(report) ? "Error before quantising" : "Error in each output"}
      aside="log scale; the mark is the tolerance"
    >
      <table class="chart errors">
        <thead>
          <tr>
            <th>Output</th>
            <td />
            <th class="number">Error</th>
            <th class="number">Tolerance</th>
            <th class="number minor">Relative</th>
          </tr>
        </thead>
        <tbody>
          {shown.map((output) => (
            <tr key={output.name}>
              <th scope="row">
                <a href={graphLink(job, { output: output.name })}>{output.name}</a>
              </th>
              <td class="plot">
                <Gauge agreement={output} />
              </td>
              <td class={`number ${isWithin(output) ? "" : "beyond"}`}>
                {output.trials ? real(output.max_abs_error, 2) : "not measured"}
              </td>
              <td class="number muted">
                {output.trials && output.tolerance !== undefined ? real(output.tolerance, 2) : "–"}
              </td>
              <td class="number muted minor">{output.trials ? real(output.max_rel_error, 2) : "–"}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {more}
      {verification.status === "partial" && verification.trials > 0 && (
        <p class="muted footnote">
          In place of each node that cannot be run, both models got the same generated values.
        </p>
      )}
      {verification.trials > 0 && (
        <details class="footnote">
          <summary>
            {plural(verification.trials, "trial")}, from seed {String(verification.seed)}
          </summary>
          <ul class="plain-list">
            {verification.inputs?.map((trial) => (
              <li key={trial}>{trial}</li>
            ))}
          </ul>
        </details>
      )}
    </Card>
  );
}

export function Findings({ job, report: { verification, notes, quantization } }: ReportProps): VNode | null {
  const findings = [
    ...verification.rolled_back.map(({ rule, node, node_before: number, message, everywhere }) => ({
      label: "Undone",
      tone: "bad",
      body: (
        <>
          The rule <code>{rule}</code> was undone at{" "}
          <a href={nodeLink(job, "before", number, { node, side: "before" })}>{node}</a>
          {everywhere && ", and is now left out everywhere"}. {sentence(message)}
        </>
      ),
    })),
    ...verification.not_checked.map(({ what, why }) => ({
      label: "Not checked",
      tone: "warn",
      body: sentence(`${what}: ${why}`),
    })),
    ...notes
      .filter((note) => verification.status !== "verified" || note !== quantization?.advice)
      .map((note) => ({ label: "Note", tone: "", body: note })),
  ];
  const [shown, more] = useFirst(findings, 5);
  if (!shown.length) return null;
  return (
    <section class="card findings" aria-label="Findings">
      <ul>
        {shown.map(({ label, tone, body }, index) => (
          <li key={index}>
            <span class={`chip ${tone}`}>{label}</span>
            <p>{body}</p>
          </li>
        ))}
      </ul>
      {more}
    </section>
  );
}

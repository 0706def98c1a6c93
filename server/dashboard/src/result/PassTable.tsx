import { Fragment, type VNode } from "preact";
import type { RuleTally } from "../api/types";
import { count, duration, plural } from "../format";
import { graphLink } from "../jobs/job";
import { Bar, Card, useFirst } from "../ui/parts";
import type { ReportProps } from "./Figures";

interface PassRow {
  name: string;
  rewrites: number;
  seconds: number;
  rules: RuleTally[];
}

function byPass(tallies: RuleTally[]): PassRow[] {
  const passes = new Map<string, PassRow>();
  for (const tally of tallies) {
    const row = passes.get(tally.pass) ?? { name: tally.pass, rewrites: 0, seconds: 0, rules: [] };
    passes.set(tally.pass, row);
    row.rewrites += tally.rewrites;
    row.seconds += tally.seconds;
    if (tally.rewrites && tally.name !== tally.pass) row.rules.push(tally);
  }
  return [...passes.values()].sort((a, b) => b.rewrites - a.rewrites);
}

export function PassTable({ job, report }: ReportProps): VNode {
  const passes = byPass(report.passes);
  const active = passes.filter((pass) => pass.rewrites);
  const idleSeconds = passes.reduce((sum, pass) => sum + (pass.rewrites ? 0 : pass.seconds), 0);
  const { quantize } = report.seconds;
  const [shown, more] = useFirst(active, 8);

  function row({ name, rewrites, seconds }: Omit<PassRow, "rules">, kind: string): VNode {
    return (
      <tr key={name} class={kind}>
        <th scope="row">
          <a href={graphLink(job, { rule: name })}>{name}</a>
        </th>
        <td class="plot">
          <Bar kind={kind} share={rewrites / (active[0]?.rewrites ?? 1)} />
        </td>
        <td class="number">{count(rewrites)}</td>
        <td class="number muted">{seconds > 0 && duration(seconds)}</td>
      </tr>
    );
  }

  return (
    <Card
      title="Passes"
      aside={plural(
        active.reduce((sum, pass) => sum + pass.rewrites, 0),
        "rewrite",
      )}
    >
      {active.length > 0 && (
        <table class="chart">
          <thead>
            <tr>
              <th>Pass and rule</th>
              <td />
              <th class="number">Rewrites</th>
              <th class="number">Time</th>
            </tr>
          </thead>
          <tbody>
            {shown.map((pass) => (
              <Fragment key={pass.name}>
                {row(pass, "pass")}
                {pass.rules.sort((a, b) => b.rewrites - a.rewrites).map((rule) => row(rule, "rule"))}
              </Fragment>
            ))}
          </tbody>
        </table>
      )}
      {more}
      <p class="muted footnote">
        {active.length
          ? `The passes that found nothing to change took ${duration(idleSeconds)}.`
          : "No pass changed anything."}
        {quantize && ` The search for each layer’s form took ${duration(quantize)}.`}
      </p>
    </Card>
  );
}

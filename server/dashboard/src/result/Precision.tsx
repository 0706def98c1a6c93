import type { VNode } from "preact";
import { count, plural, sentence } from "../format";
import { nodeLink } from "../jobs/job";
import { Card, useFirst } from "../ui/parts";
import type { ReportProps } from "./Figures";

/** The report lists no more than this. */
const MOST_LISTED = 2000;

function amount(items: unknown[]): string {
  return count(items.length) + (items.length < MOST_LISTED ? "" : " or more");
}

export function Precision({ job, report: { precision } }: ReportProps): VNode | null {
  const [shown, more] = useFirst(precision?.kept_fp32 ?? [], 6);
  if (!precision) return null;
  const { type, converted, kept_fp32: kept, movers_fp32: movers = [] } = precision;
  return (
    <Card title="Precision" aside={`${plural(converted, "node")} converted to ${type === "float" ? "float32" : type}`}>
      {kept.length > 0 && (
        <table class="chart reasons">
          <thead>
            <tr>
              <th>Kept in float32: {amount(kept)}</th>
              <th class="minor">Operator</th>
              <th>Reason</th>
            </tr>
          </thead>
          <tbody>
            {shown.map(({ node, nodes, op, why }, index) => (
              <tr key={index}>
                <th scope="row">
                  {job.result && nodes?.length !== 0 ? (
                    <a href={nodeLink(job, "after", nodes?.[0], { node })}>{node}</a>
                  ) : (
                    node
                  )}
                </th>
                <td class="minor">{op}</td>
                <td>{sentence(why)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {more}
      {movers.length > 0 && (
        <p class="muted footnote">
          Nodes that only move elements stay in float32 where that takes fewer Casts; here {amount(movers)} do.
        </p>
      )}
      {converted > 0 && !kept.length && !movers.length && <p class="muted">No node had a reason to keep its type.</p>}
    </Card>
  );
}

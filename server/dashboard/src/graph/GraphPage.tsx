import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { jobPath } from "../api/client";
import { useJson } from "../api/hooks";
import type { GraphJson, Job, PassSpec, Report } from "../api/types";
import { Empty, Loading, Message } from "../ui/parts";
import { compareGraphs } from "./diff";
import { GraphView } from "./GraphView";

export function GraphPage({ job, report, query }: { job: Job; report: Report; query: URLSearchParams }): VNode {
  const hasBoth = job.state === "succeeded";
  const before = useJson<GraphJson>(jobPath(job.id, "/graph?side=before"));
  const after = useJson<GraphJson>(hasBoth ? jobPath(job.id, "/graph?side=after") : null);
  const catalogue = useJson<{ passes: PassSpec[] }>("passes");
  const [first, second] = [before.data, after.data];
  const diff = useMemo(
    () => first && (second || !hasBoth ? compareGraphs(job, report, first, second) : undefined),
    [job, report, first, second, hasBoth],
  );
  const error = before.error ?? after.error;

  if (diff) {
    const book = {
      passes: catalogue.data?.passes ?? [],
      tallies: report.passes,
      posted: String(job.options?.rules ?? ""),
    };
    return <GraphView job={job} report={report} query={query} diff={diff} book={book} />;
  }
  if (!error) return <Loading what="Reading the graphs…" />;
  return (
    <Empty icon="warning" title="The graph cannot be shown">
      <Message text={error} />
    </Empty>
  );
}

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { jobPath } from "../api/client";
import { useJob } from "../api/hooks";
import { jsonText } from "../api/json";
import { hasEnded, type Job, type Report } from "../api/types";
import { duration, moment, plural } from "../format";
import { GraphPage } from "../graph/GraphPage";
import { LabelLinks, StateBadge } from "../jobs/Badges";
import { DeleteDialog } from "../jobs/DeleteDialog";
import { filesOf, optionsOfJob, sideNames, titleOf } from "../jobs/job";
import { JobActions } from "../jobs/JobActions";
import { go, link, useTitle } from "../router";
import { Snippets } from "../submit/Snippets";
import { Card, Empty, Facts, Loading, Message, Notice } from "../ui/parts";
import { Accuracy, WorstLayers } from "./Accuracy";
import { Errors, Findings } from "./Evidence";
import { OperatorChart, Totals } from "./Figures";
import { JobProgress } from "./JobProgress";
import { PassTable } from "./PassTable";
import { Precision } from "./Precision";
import { Quantization } from "./Quantization";
import { Verdict } from "./Verdict";

const MOST_NAMED = 4;

function Request({ job }: { job: Job }): VNode {
  const { report } = job;
  const options = Object.entries(job.options ?? {});
  const files = filesOf(job);
  const samples = files.filter(({ role }) => role === "samples");
  const facts = {
    Job: job.id,
    Files: files.flatMap(({ role, name }) => (role === "samples" ? [] : name)).join(", "),
    Samples: samples.length > MOST_NAMED ? plural(samples.length, "file") : samples.map(({ name }) => name).join(", "),
    Options:
      options.map(([name, value]) => `${name} = ${typeof value === "string" ? value : jsonText(value)}`).join("\n") ||
      "all at their defaults",
    "Checked against":
      report &&
      job.kind === "optimize" &&
      report.verification.status !== "unverified" &&
      `the ${report.baseline} model`,
    [`SHA-256, ${sideNames(job)[0]}`]: report?.before.sha256,
    [`SHA-256, ${sideNames(job)[1]}`]: report?.after.sha256,
    Version: report?.version,
    Expires: job.expires_at && moment(job.expires_at),
  };
  return (
    <Card
      title="Request"
      aside={<Snippets kind={job.kind} files={files} options={optionsOfJob(job)} mediaType={job.result?.media_type} />}
    >
      <Facts facts={facts} />
    </Card>
  );
}

function ReportView({ job, report }: { job: Job; report: Report }): VNode {
  return (
    <>
      <Findings job={job} report={report} />
      {job.state === "failed" && <Notice tone="plain" text="the figures below are of the result that was withheld" />}
      <Totals job={job} report={report} />
      <Accuracy job={job} report={report} />
      <WorstLayers job={job} report={report} />
      <Quantization job={job} report={report} />
      <Precision job={job} report={report} />
      <div class="columns">
        <OperatorChart job={job} report={report} />
        {job.kind === "optimize" ? <PassTable job={job} report={report} /> : <Errors job={job} report={report} />}
      </div>
      {job.kind === "optimize" && <Errors job={job} report={report} />}
    </>
  );
}

function Head({ job, showsGraph }: { job: Job; showsGraph: boolean }): VNode {
  const [isDoomed, setDoomed] = useState(false);
  return (
    <header class="job-head">
      <div class="job-title">
        <h1>{titleOf(job)}</h1>
        <StateBadge job={job} />
        <span class="muted">
          {moment(job.created_at)}
          {job.reused ? " · an earlier job’s result" : job.report && ` · ${duration(job.report.seconds.total)}`}
        </span>
        <LabelLinks job={job} />
      </div>
      {job.report && (
        <nav class="segments" aria-label="Views of the job">
          <a href={link(jobPath(job.id))} aria-current={showsGraph ? undefined : "page"}>
            Result
          </a>
          <a href={link(jobPath(job.id, "/graph"))} aria-current={showsGraph ? "page" : undefined}>
            Graph
          </a>
        </nav>
      )}
      <JobActions job={job} onDelete={() => setDoomed(true)} />
      {isDoomed && <DeleteDialog job={job} onClose={() => setDoomed(false)} onDeleted={() => go(link("jobs"))} />}
    </header>
  );
}

export function JobPage({ id, showsGraph, query }: { id: string; showsGraph: boolean; query: URLSearchParams }): VNode {
  const { data: job, error } = useJob(id);
  useTitle(job ? titleOf(job) : "Job");
  if (!job && !error) return <Loading what="Loading the job…" />;
  if (!job) {
    return (
      <Empty icon="search" title="This job cannot be shown">
        <Message text={error ?? ""} />
        <a href={link("jobs")}>Show all jobs</a>
      </Empty>
    );
  }
  const graphReport = showsGraph && job.report;
  return (
    <div class={graphReport ? "workbench" : "page"}>
      <Head job={job} showsGraph={showsGraph} />
      {graphReport ? (
        <GraphPage job={job} report={graphReport} query={query} />
      ) : (
        <>
          {hasEnded(job) ? <Verdict job={job} /> : <JobProgress job={job} isCutOff={Boolean(error)} />}
          {job.report && <ReportView job={job} report={job.report} />}
          <Request job={job} />
        </>
      )}
    </div>
  );
}

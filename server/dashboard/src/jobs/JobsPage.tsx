import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { jobPath } from "../api/client";
import { useDebounced, useJson } from "../api/hooks";
import type { Job, JobPage } from "../api/types";
import { ago, capitalized, change, count, duration, moment, plural, sentence } from "../format";
import { link, setQuery, useTitle } from "../router";
import { Icon } from "../ui/Icon";
import { Empty, Loading, Notice } from "../ui/parts";
import { Labels, StateBadge } from "./Badges";
import { titleOf } from "./job";
import { JobActions } from "./JobActions";
import { StatusStrip } from "./StatusStrip";

const PAGE_SIZE = 20;
const REFRESH_MS = 1500;
const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

function Outcome({ job }: { job: Job }): VNode | null {
  const { nodes_before: before, nodes_after: after, rolled_back: undone } = job.summary ?? {};
  if (job.error) return <span class="muted clamp">{sentence(job.error.detail)}</span>;
  if (job.progress) return <span class="muted">{capitalized(job.progress.stage)}…</span>;
  if (before === undefined || after === undefined) return null;
  if (job.kind === "verify")
    return (
      <span class="muted">
        Comparison of {count(before)} and {plural(after, "node")}
      </span>
    );
  return (
    <span class="figure">
      {count(before)} → {plural(after, "node")} <span class="muted">{before !== after && change(before, after)}</span>{" "}
      {Boolean(undone) && <span class="chip warn">{undone} undone</span>}
    </span>
  );
}

function Row({ job, onChange }: { job: Job; onChange: () => void }): VNode {
  const seconds =
    job.started_at && job.finished_at && (Date.parse(job.finished_at) - Date.parse(job.started_at)) / 1000;
  return (
    <tr>
      <td class="job-name">
        <a href={link(jobPath(job.id))}>{titleOf(job)}</a> <Labels job={job} />
      </td>
      <td>
        <StateBadge job={job} />
      </td>
      <td class="outcome">
        <Outcome job={job} />
      </td>
      <td class="muted number minor">{job.reused ? "reused" : typeof seconds === "number" && duration(seconds)}</td>
      <td class="muted number minor" title={moment(job.created_at)}>
        {ago(job.created_at)}
      </td>
      <td>
        <JobActions job={job} compact onCancelled={onChange} onDeleted={onChange} />
      </td>
    </tr>
  );
}

function NoJobs({ filtered }: { filtered: boolean }): VNode {
  return filtered ? (
    <Empty icon="search" title="No job matches">
      <a href={link("jobs")}>Show all jobs</a>
    </Empty>
  ) : (
    <Empty icon="upload" title="No jobs yet">
      <p>
        <a href={link("")}>Optimize a model</a> here, or post one from a training job.
      </p>
    </Empty>
  );
}

export function JobsPage({ query }: { query: URLSearchParams }): VNode {
  const typed = query.get("q") ?? "";
  const state = query.get("state") ?? "";
  const words = useDebounced(typed.trim(), 200);
  const [cursors, setCursors] = useState<string[]>([]);
  useEffect(() => setCursors([]), [words, state]);
  useTitle("Jobs");

  const filter = Object.entries({ limit: String(PAGE_SIZE), q: words, state, cursor: cursors.at(-1) ?? "" }).filter(
    ([, value]) => value,
  );
  const { data, error, reload } = useJson<JobPage>(`jobs?${new URLSearchParams(filter)}`, REFRESH_MS);
  const next = data?.next;

  return (
    <div class="page">
      <header class="page-head">
        <h1>Jobs</h1>
        <div class="row">
          <label class="search">
            <Icon name="search" />
            <input
              type="search"
              aria-label="Search jobs"
              placeholder="Name, label or id"
              value={typed}
              onInput={(event) => setQuery({ q: event.currentTarget.value })}
            />
          </label>
          <select aria-label="State" value={state} onChange={(event) => setQuery({ state: event.currentTarget.value })}>
            <option value="">Any state</option>
            {STATES.map((each) => (
              <option key={each} value={each}>
                {capitalized(each)}
              </option>
            ))}
          </select>
        </div>
      </header>
      <StatusStrip refreshMs={REFRESH_MS} />
      {error && <Notice tone="bad" text={error} />}
      <div class="card flush">
        {!data && !error && <Loading what="Loading the jobs…" />}
        {data?.jobs.length === 0 && <NoJobs filtered={Boolean(words || state || cursors.length)} />}
        {data && data.jobs.length > 0 && (
          <table class="jobs">
            <thead>
              <tr>
                <th>Model</th>
                <th>State</th>
                <th>Outcome</th>
                <th class="number">Took</th>
                <th class="number">Posted</th>
                <th>
                  <span class="unseen">Actions</span>
                </th>
              </tr>
            </thead>
            <tbody>
              {data.jobs.map((job) => (
                <Row key={job.id} job={job} onChange={reload} />
              ))}
            </tbody>
          </table>
        )}
      </div>
      {(next || cursors.length > 0) && (
        <nav class="row pager" aria-label="Pages">
          <button type="button" disabled={!cursors.length} onClick={() => setCursors(cursors.slice(0, -1))}>
            Newer
          </button>
          <span class="muted">Page {cursors.length + 1}</span>
          <button type="button" disabled={!next} onClick={() => next && setCursors([...cursors, next])}>
            Older
          </button>
        </nav>
      )}
    </div>
  );
}

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { jobPath } from "../api/client";
import { useDebounced, useJson } from "../api/hooks";
import type { Job, JobPage } from "../api/types";
import { ago, capitalized, change, count, duration, moment, plural, real, scaled, sentence } from "../format";
import { go, link, queryText, setQuery, useTitle } from "../router";
import { Icon } from "../ui/Icon";
import { Empty, Loading, Notice } from "../ui/parts";
import { LabelLinks, StateBadge } from "./Badges";
import { DeleteDialog } from "./DeleteDialog";
import { titleOf } from "./job";
import { JobActions } from "./JobActions";
import { labelsOf, type Labels } from "./labels";
import { StatusStrip } from "./StatusStrip";

const PAGE_SIZE = 20;
const REFRESH_MS = 1500;
const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

function Outcome({ job }: { job: Job }): VNode | null {
  const { nodes_before: before, nodes_after: after, rolled_back: undone, error } = job.summary ?? {};
  const { bytes_before: bytesBefore = 0, bytes_after: bytesAfter = 0 } = job.summary ?? {};
  if (job.error) return <span class="muted clamp">{sentence(job.error.detail)}</span>;
  if (job.progress) return <span class="muted">{capitalized(job.progress.stage)}…</span>;
  if (before === undefined || after === undefined) return null;
  if (job.kind === "verify")
    return (
      <span class="muted">
        Comparison of {count(before)} and {plural(after, "node")}
      </span>
    );
  // Where an error was allowed, it was for the size.
  const [old, now] = error === undefined ? [before, after] : [bytesBefore, bytesAfter];
  return (
    <span class="figure">
      {error === undefined ? `${count(old)} → ${plural(now, "node")}` : `${scaled(old, "B")} → ${scaled(now, "B")}`}{" "}
      <span class="muted">{old !== now && change(old, now)}</span>{" "}
      {error !== undefined && <span class="muted">· error {real(error, 2)} </span>}
      {Boolean(undone) && <span class="chip warn">{undone} undone</span>}
    </span>
  );
}

interface RowProps {
  job: Job;
  labels?: Labels;
  onCancelled: () => void;
  onDelete: () => void;
}

function Row({ job, labels, ...actions }: RowProps): VNode {
  const seconds =
    job.started_at && job.finished_at && (Date.parse(job.finished_at) - Date.parse(job.started_at)) / 1000;
  return (
    <tr>
      <td class="job-name">
        <a href={link(jobPath(job.id))}>{titleOf(job)}</a> <LabelLinks job={job} within={labels} />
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
        <JobActions job={job} compact {...actions} />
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

/** The address holds the filters, and in `pages` the cursor of each page after the first, up to the one in sight. */
export function JobsPage({ query }: { query: URLSearchParams }): VNode {
  const [typed = "", typedLabels = "", state = ""] = ["q", "labels", "state"].map((name) => query.get(name) ?? "");
  const cursors = query.get("pages")?.split(".") ?? [];
  const words = useDebounced(typed.trim(), 200);
  const labels = labelsOf(useDebounced(typedLabels, 200));
  const [doomed, setDoomed] = useState<Job>();
  useTitle("Jobs");

  const filter = {
    limit: String(PAGE_SIZE),
    q: words,
    labels: labels && JSON.stringify(labels),
    state,
    cursor: cursors.at(-1),
  };
  const { data, error, reload } = useJson<JobPage>(`jobs${queryText(filter)}`, REFRESH_MS);
  const next = data?.next;
  const narrow = (change: Record<string, string>): void => setQuery({ ...change, pages: undefined });
  const turnTo = (pages: string[]): void => go(link("jobs", { ...Object.fromEntries(query), pages: pages.join(".") }));

  return (
    <div class="page">
      <header class="page-head">
        <h1>Jobs</h1>
        <div class="row filters">
          <label class="search">
            <Icon name="search" />
            <input
              type="search"
              aria-label="Search jobs"
              placeholder="Part of a name or id"
              value={typed}
              onInput={(event) => narrow({ q: event.currentTarget.value })}
            />
          </label>
          <input
            type="search"
            aria-label="Labels"
            aria-invalid={Boolean(typedLabels.trim()) && !labelsOf(typedLabels)}
            placeholder="Labels: run=42, step=9"
            spellcheck={false}
            value={typedLabels}
            onInput={(event) => narrow({ labels: event.currentTarget.value })}
          />
          <select aria-label="State" value={state} onChange={(event) => narrow({ state: event.currentTarget.value })}>
            <option value="">Any state</option>
            {STATES.map((each) => (
              <option key={each} value={each}>
                {capitalized(each)}
              </option>
            ))}
          </select>
          {labels && (
            <a class="button" href={link("run", { labels: typedLabels })}>
              <Icon name="chart" /> Chart this run
            </a>
          )}
        </div>
      </header>
      <StatusStrip refreshMs={REFRESH_MS} />
      {labelsOf(words) && (
        <p class="muted">
          These jobs have that text anywhere.{" "}
          <a href={link("jobs", { labels: words, state })}>Show those with exactly this label</a>
        </p>
      )}
      {error && <Notice tone="bad" text={error} />}
      <div class="card flush">
        {!data && !error && <Loading what="Loading the jobs…" />}
        {data?.jobs.length === 0 && <NoJobs filtered={Boolean(words || labels || state || cursors.length)} />}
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
                <Row key={job.id} job={job} labels={labels} onCancelled={reload} onDelete={() => setDoomed(job)} />
              ))}
            </tbody>
          </table>
        )}
      </div>
      {(next || cursors.length > 0) && (
        <nav class="row pager" aria-label="Pages">
          <button type="button" disabled={!cursors.length} onClick={() => turnTo(cursors.slice(0, -1))}>
            Newer
          </button>
          <span class="muted">Page {cursors.length + 1}</span>
          <button type="button" disabled={!next} onClick={() => next && turnTo([...cursors, next])}>
            Older
          </button>
        </nav>
      )}
      {doomed && <DeleteDialog job={doomed} onClose={() => setDoomed(undefined)} onDeleted={reload} />}
    </div>
  );
}

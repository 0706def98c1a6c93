import type { VNode } from "preact";
import { jobPath } from "../api/client";
import { useJson } from "../api/hooks";
import type { JobPage } from "../api/types";
import { ago, count, moment, percent, plural, real, scaled } from "../format";
import { StateBadge } from "../jobs/Badges";
import { standingOf, titleOf } from "../jobs/job";
import { labelsOf, labelsText } from "../jobs/labels";
import { link, queryText, setQuery, useTitle } from "../router";
import { Card, Empty, Loading, Notice } from "../ui/parts";
import { Plot, ticksUpTo, type Axis, type Point } from "../ui/Plot";
import { orderings, POSTED, runOf, type Checkpoint, type Figure, type Run } from "./checkpoints";

/** The longest page that the API gives. */
const MOST_CHECKPOINTS = 500;
const MOST_TICKS = 6;
const REFRESH_MS = 5000;

const sizeText = (bytes: number): string => scaled(bytes, "B");

function axisOf(checkpoints: Checkpoint[]): Axis {
  const every = Math.ceil(checkpoints.length / MOST_TICKS);
  const ticks = checkpoints.map(({ name }, at) => ({ at, text: name })).filter(({ at }) => at % every === 0);
  return { from: -0.5, to: checkpoints.length - 0.5, ticks };
}

/** A checkpoint without the figure has no point. */
function pointsOf(checkpoints: Checkpoint[], key: Figure, text: (value: number) => string): Point[] {
  return checkpoints.flatMap(({ job, name, excess, [key]: y }, x) => {
    const { label, tone } = standingOf(job);
    const kind = excess[key] ? `large ${tone === "bad" ? tone : "warn"}` : tone;
    return y === undefined ? [] : { x, y, kind, title: `${name}: ${text(y)}. ${label}.`, href: link(jobPath(job.id)) };
  });
}

function Charts({ run: { checkpoints, isBudgeted, budget }, order }: { run: Run; order: string }): VNode {
  const errorText = (error: number): string => real(error, 3);
  const [errors, sizes] = [pointsOf(checkpoints, "error", errorText), pointsOf(checkpoints, "size", sizeText)];
  const heights = (points: Point[]): number[] => points.map(({ y }) => y);
  return (
    <div class="columns">
      <Card
        title="Error"
        aside={`${isBudgeted ? "of the worst output" : "the largest, relative to its output"}, by ${order}`}
      >
        <Plot
          label="The error of each checkpoint"
          series={[{ points: errors }]}
          across={axisOf(checkpoints)}
          up={ticksUpTo([budget ?? 0, ...heights(errors)], errorText)}
          limit={budget ? { y: budget, text: "budget" } : undefined}
        />
      </Card>
      <Card title="Size" aside={`of the result, by ${order}`}>
        <Plot
          label="The size of each checkpoint"
          series={[{ points: sizes }]}
          across={axisOf(checkpoints)}
          up={ticksUpTo(heights(sizes), sizeText)}
        />
      </Card>
    </div>
  );
}

function Table({ checkpoints, order }: { checkpoints: Checkpoint[]; order: string }): VNode {
  const hasTimes = checkpoints.some(({ time }) => time !== undefined);
  return (
    <Card title="Checkpoints" aside={plural(checkpoints.length, "job")}>
      <table class="chart checkpoints">
        <thead>
          <tr>
            <th>{order === POSTED ? "Number" : order}</th>
            <th class="minor">Model</th>
            <th>Verdict</th>
            <th class="number">Error</th>
            <th class="number">Size</th>
            {hasTimes && <th class="number minor">Expected time</th>}
            <th class="number minor">Posted</th>
          </tr>
        </thead>
        <tbody>
          {checkpoints.map(({ job, name, error, size, time, excess }) => (
            <tr key={job.id}>
              <th scope="row">
                <a href={link(jobPath(job.id))}>{name}</a>
              </th>
              <td class="minor muted">{titleOf(job)}</td>
              <td>
                <StateBadge job={job} />{" "}
                {Object.entries(excess).map(([figure, ratio]) => (
                  <span key={figure} class="chip warn">
                    {real(ratio, 2)} × the median {figure}
                  </span>
                ))}
              </td>
              <td class={`number ${standingOf(job).tone === "bad" ? "beyond" : ""}`}>
                {error === undefined ? "–" : real(error, 2)}
              </td>
              <td class="number">{size === undefined ? "–" : sizeText(size)}</td>
              {hasTimes && <td class="number minor">{time === undefined ? "–" : percent(time)}</td>}
              <td class="number muted minor" title={moment(job.created_at)}>
                {ago(job.created_at)}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

export function RunPage({ query }: { query: URLSearchParams }): VNode {
  const labels = labelsOf(query.get("labels") ?? "");
  const name = labels ? labelsText(labels) : "";
  const filter = { labels: JSON.stringify(labels), kind: "optimize", limit: String(MOST_CHECKPOINTS) };
  const { data, error } = useJson<JobPage>(labels ? `jobs${queryText(filter)}` : null, REFRESH_MS);
  useTitle(name || "Training run");
  if (!labels || data?.jobs.length === 0) {
    return (
      <Empty icon="search" title={labels ? `No job has the label ${name}` : "This link names no label"}>
        <a href={link("jobs")}>Show all jobs</a>
      </Empty>
    );
  }

  const orders = orderings(data?.jobs ?? []);
  const order = orders.find((each) => each === query.get("by")) ?? orders[0] ?? POSTED;
  const run = data && runOf(data.jobs, order);
  return (
    <div class="page">
      <header class="page-head">
        <h1>Checkpoints of {name}</h1>
        <div class="row">
          <select aria-label="Order" value={order} onChange={(event) => setQuery({ by: event.currentTarget.value })}>
            {orders.map((each) => (
              <option key={each} value={each}>
                By {each}
              </option>
            ))}
          </select>
          <a class="button" href={link("jobs", { labels: name })}>
            List its jobs
          </a>
        </div>
      </header>
      {error && <Notice tone="bad" text={error} />}
      {data?.next && <Notice tone="plain" text={`these are the newest ${count(MOST_CHECKPOINTS)} jobs of the run`} />}
      {!run && !error && <Loading what="Loading the jobs…" />}
      {run && <Charts run={run} order={order} />}
      {run && <Table checkpoints={run.checkpoints} order={order} />}
    </div>
  );
}

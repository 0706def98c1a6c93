import type { VNode } from "preact";
import { useJson } from "../api/hooks";
import type { ServiceStatus } from "../api/types";
import { count, duration } from "../format";

function Throughput({ perMinute }: { perMinute: number[] }): VNode {
  const most = Math.max(1, ...perMinute);
  return (
    <span class="spark" role="img" aria-label={`Jobs in each of the last minutes: ${perMinute.join(", ")}`}>
      {perMinute.map((jobs, minute) => (
        <span key={minute} class={jobs ? "" : "idle"} style={{ height: `${(100 * jobs) / most}%` }} />
      ))}
    </span>
  );
}

export function StatusStrip({ refreshMs }: { refreshMs: number }): VNode {
  const { data } = useJson<ServiceStatus>("status", refreshMs);
  const perMinute = data?.throughput.per_minute ?? [];
  return (
    <dl class="strip card">
      <div>
        <dt>In the queue</dt>
        <dd>
          {data ? count(data.queue.queued) : "–"}
          {data && data.queue.queued > 0 && <small>the oldest for {duration(data.queue.longest_wait_seconds)}</small>}
        </dd>
      </div>
      <div>
        <dt>Busy workers</dt>
        <dd>
          {data?.workers.busy ?? "–"}
          {data && (
            <small>
              of {data.workers.total}
              {data.draining && ", shutting down"}
            </small>
          )}
        </dd>
      </div>
      <div>
        <dt>Jobs in the last {perMinute.length || 15} minutes</dt>
        <dd>
          {data ? count(perMinute.reduce((sum, jobs) => sum + jobs, 0)) : "–"}
          <Throughput perMinute={perMinute} />
        </dd>
      </div>
    </dl>
  );
}

import type { VNode } from "preact";
import { useJson } from "../api/hooks";
import type { ServiceStatus } from "../api/types";
import { count, duration, plural } from "../format";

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
  const perMinute = data?.tenant.per_minute ?? [];
  return (
    <dl class="strip card">
      <div>
        <dt>Yours in the queue</dt>
        <dd>
          {data ? count(data.tenant.queued) : "–"}
          {data && data.tenant.queued > 0 && (
            <small>the oldest for {duration(data.tenant.longest_wait_seconds ?? 0)}</small>
          )}
        </dd>
      </div>
      <div>
        <dt>Yours running</dt>
        <dd>
          {data?.tenant.running ?? "–"}
          {data && (
            <small>
              with {plural(data.workers.total, "worker")} here
              {data.draining && ", shutting down"}
            </small>
          )}
        </dd>
      </div>
      <div>
        <dt>Yours ended in {perMinute.length || 15} minutes</dt>
        <dd>
          {data ? count(perMinute.reduce((sum, jobs) => sum + jobs, 0)) : "–"}
          <Throughput perMinute={perMinute} />
        </dd>
      </div>
    </dl>
  );
}

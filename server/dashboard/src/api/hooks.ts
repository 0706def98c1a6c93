import { useCallback, useEffect, useState } from "preact/hooks";
import { ApiError, getJson, jobPath, messageOf, pieces } from "./client";
import { parseExactly } from "./json";
import { hasEnded, type Job, type JobProgress, type JobState } from "./types";

const RETRY_MS = 1000;
/** The daemon says something in a stream of events every 15 seconds. */
const EVENT_PATIENCE_MS = 25_000;

export interface Loaded<T> {
  data?: T;
  /** It can come with `data`, which is then out of date. */
  error?: string;
}

function pause(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

function isLasting(error: unknown): boolean {
  return error instanceof ApiError && !error.passes;
}

/** Gets `path`, again after an outage, and every `refreshMs` if that is given. */
export function useJson<T>(path: string | null, refreshMs?: number): Loaded<T> & { reload: () => void } {
  const [state, setState] = useState<Loaded<T> & { path?: string }>({});
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    if (!path) return;
    const stop = new AbortController();
    void (async () => {
      while (!stop.signal.aborted) {
        try {
          setState({ path, data: await getJson<T>(path, stop.signal) });
          if (!refreshMs) return;
        } catch (error) {
          if (stop.signal.aborted) return;
          setState((old) => ({ path, data: old.path === path ? old.data : undefined, error: messageOf(error) }));
          if (isLasting(error) && !refreshMs) return;
        }
        do await pause(refreshMs ?? RETRY_MS);
        while (document.hidden && !stop.signal.aborted);
      }
    })();
    return () => stop.abort();
  }, [path, refreshMs, turn]);
  const reload = useCallback(() => setTurn((last) => last + 1), []);
  return state.path === path ? { ...state, reload } : { reload };
}

/** Server-sent events through `fetch`, because EventSource cannot send a token. */
async function* events(path: string, signal: AbortSignal): AsyncGenerator<{ name: string; data: string }> {
  let pending = "";
  for await (const piece of pieces(path, signal, EVENT_PATIENCE_MS)) {
    const blocks = (pending + piece).split("\n\n");
    pending = blocks.pop() ?? "";
    for (const block of blocks) {
      const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(block) ?? [];
      if (name && data) yield { name, data };
    }
  }
}

/** Returns whether the job has ended; otherwise the stream was cut. */
async function follow(id: string, signal: AbortSignal, show: (job: Job) => void): Promise<boolean> {
  const job = await getJson<Job>(jobPath(id), signal);
  show(job);
  if (hasEnded(job)) return true;
  for await (const { name, data } of events(jobPath(id, "/events"), signal)) {
    if (name === "done") {
      show(parseExactly<Job>(data));
      return true;
    }
    const { state, ...progress } = JSON.parse(data) as JobProgress & { state: JobState };
    show({ ...job, state, progress: progress.stage ? progress : null });
  }
  return false;
}

/** A job, live until it ends, and across a restart of the daemon. */
export function useJob(id: string): Loaded<Job> {
  const [state, setState] = useState<Loaded<Job>>({});
  useEffect(() => {
    const stop = new AbortController();
    void (async () => {
      while (!stop.signal.aborted) {
        try {
          if (await follow(id, stop.signal, (data) => setState({ data }))) return;
        } catch (error) {
          if (stop.signal.aborted) return;
          setState((old) => ({ data: isLasting(error) ? undefined : old.data, error: messageOf(error) }));
          if (isLasting(error)) return;
        }
        await pause(RETRY_MS);
      }
    })();
    return () => stop.abort();
  }, [id]);
  return state;
}

export function useDebounced<T>(value: T, milliseconds: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value, milliseconds]);
  return settled;
}

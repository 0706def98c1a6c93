// Paths are relative, so the page also works under a proxy's prefix.
import { parseExactly } from "./json";
import { credentials, forgetToken, session } from "./session";
import type { Job, Problem } from "./types";

const LARGE_DOWNLOAD_BYTES = 200e6;
const PATIENCE_MS = 10_000;

export class ApiError extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }

  /** Whether the same request may succeed later. */
  get passes(): boolean {
    return [0, 429, 502, 503, 504].includes(this.problem.status);
  }
}

function unreachable(): ApiError {
  return new ApiError({
    status: 0,
    code: "unreachable",
    detail: "the daemon does not answer; check that it is running",
  });
}

function errorOf(status: number, body: string): ApiError {
  if (status === 401) forgetToken();
  try {
    const problem = JSON.parse(body) as Problem;
    if (problem.detail) return new ApiError(problem);
  } catch {
    // A proxy's own page, which the message below covers.
  }
  const detail = status === 413 ? "a proxy refused the upload as too large" : `the server answered HTTP ${status}`;
  return new ApiError({ status, code: "http", detail });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  let answer: Response;
  try {
    answer = await fetch(path, { ...init, headers: { ...credentials(), ...init.headers } });
  } catch (error) {
    throw init.signal?.aborted ? error : unreachable();
  }
  if (!answer.ok) throw errorOf(answer.status, await answer.text());
  return answer;
}

/** An answer's text as it arrives. A connection that has died says nothing, so a long silence counts as an outage. */
export async function* pieces(path: string, signal: AbortSignal, patienceMs = PATIENCE_MS): AsyncGenerator<string> {
  const silence = new AbortController();
  function patiently<T>(step: Promise<T>): Promise<T> {
    const timer = Number.isFinite(patienceMs) ? setTimeout(() => silence.abort(), patienceMs) : undefined;
    return step.finally(() => clearTimeout(timer));
  }
  try {
    const { body } = await patiently(request(path, { signal: AbortSignal.any([signal, silence.signal]) }));
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece; reader && !(piece = await patiently(reader.read())).done;) yield piece.value;
  } catch (error) {
    throw error instanceof ApiError || signal.aborted ? error : unreachable();
  }
}

/** A graph can take as long to make as its model takes to read, and its figures are only ever shown rounded. */
export async function getJson<T>(path: string, signal: AbortSignal): Promise<T> {
  const isGraph = path.includes("/graph?");
  let text = "";
  for await (const piece of pieces(path, signal, isGraph ? Infinity : undefined)) text += piece;
  return isGraph ? (JSON.parse(text) as T) : parseExactly(text);
}

export function jobPath(id: string, rest = ""): string {
  return `jobs/${encodeURIComponent(id)}${rest}`;
}

/** `fetch` cannot tell how far an upload has come. */
export function postJob(
  path: string,
  body: FormData,
  key: string,
  sent: (fraction: number) => void,
  signal: AbortSignal,
): Promise<Job> {
  return new Promise((resolve, reject) => {
    const post = new XMLHttpRequest();
    const headers = { ...credentials(), Prefer: "respond-async", "Idempotency-Key": key };
    signal.throwIfAborted();
    post.open("POST", path);
    for (const [name, value] of Object.entries(headers)) post.setRequestHeader(name, value);
    post.upload.onprogress = (event) => sent(event.total ? event.loaded / event.total : 0);
    post.onload = () =>
      post.status === 202
        ? resolve(parseExactly<Job>(post.responseText))
        : reject(errorOf(post.status, post.responseText));
    post.onerror = () => reject(unreachable());
    post.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => post.abort());
    post.send(body);
  });
}

function saveAs(address: string, name: string): void {
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
}

export function saveBlob(blob: Blob, name: string): void {
  const address = URL.createObjectURL(blob);
  saveAs(address, name);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** A link streams to the disk, which suits a large file, but it cannot carry a token or choose the file's name. */
export async function download(path: string, name: string, bytes = 0): Promise<void> {
  if (bytes > LARGE_DOWNLOAD_BYTES && !session.value.token) saveAs(path, name);
  else saveBlob(await (await request(path)).blob(), name);
}

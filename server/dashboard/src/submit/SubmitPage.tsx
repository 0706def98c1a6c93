import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { jobPath, messageOf, postJob, request } from "../api/client";
import { useJson } from "../api/hooks";
import type { Job, JobFile, JobKind, OptionSpec } from "../api/types";
import { filesOf, optionsOfJob, titleOf } from "../jobs/job";
import { go, link, useTitle } from "../router";
import { Icon } from "../ui/Icon";
import { Card, Loading, Notice } from "../ui/parts";
import { draftOf, optionBlamed, optionsOf, type Draft } from "./draft";
import { DropZone, FileList, FilePicker } from "./DropZone";
import type { Upload } from "./files";
import { OptionFields } from "./OptionFields";
import { Snippets } from "./Snippets";

type Uploads = Record<string, Upload[]>;

const EXAMPLE = "encoder.onnxtxt";

const FORMS = {
  optimize: {
    title: "Optimize a model",
    lead: "Get a leaner graph back, with the evidence that it still computes the same thing.",
    action: "Optimize",
    zones: [
      {
        role: "model",
        label: "Model",
        title: "Drop a model here",
        hint: "One file, a model with its weights beside it, an archive or a folder",
      },
    ],
    arrays: [
      { role: "samples", label: "Samples", help: "Real inputs to verify on, besides the generated ones" },
      { role: "weights", label: "Weights", help: "Arrays that edits refer to as $name" },
    ],
  },
  verify: {
    title: "Compare two models",
    lead: "Find out whether they compute the same thing, and if not, where they first differ.",
    action: "Compare",
    zones: [
      { role: "a", label: "Model A", title: "Drop model A here", hint: "The original" },
      { role: "b", label: "Model B", title: "Drop model B here", hint: "Any other, such as an optimiser’s result" },
    ],
    arrays: [{ role: "samples", label: "Samples", help: "Real inputs to compare on, besides the generated ones" }],
  },
};

function formData(uploads: Uploads, draft: Draft): FormData {
  const form = new FormData();
  form.append("options", JSON.stringify(optionsOf(draft)));
  for (const [role, files] of Object.entries(uploads))
    for (const { path, file } of files) form.append(role, file, path);
  return form;
}

function filesNamed(kind: JobKind, uploads: Uploads): JobFile[] {
  const missing = FORMS[kind].zones.filter(({ role }) => !uploads[role]?.length);
  const chosen = Object.entries(uploads).flatMap(([role, files]) => files.map(({ path }) => ({ role, name: path })));
  return [...missing.map(({ role }) => ({ role, name: `${role}.onnx` })), ...chosen];
}

async function exampleUploads(): Promise<Uploads> {
  const file = new File([await (await request(`assets/${EXAMPLE}`)).blob()], EXAMPLE);
  return { model: [{ path: EXAMPLE, file }] };
}

interface Sending {
  /** How much of the upload has gone; undefined while none is under way. */
  fraction?: number;
  error?: string;
  setError: (error?: string) => void;
  send: (body: () => Promise<FormData | object>) => Promise<void>;
  abort: () => void;
}

function useSending(kind: JobKind, firstError?: string): Sending {
  const [fraction, setFraction] = useState<number>();
  const [error, setError] = useState(firstError);
  const upload = useRef<AbortController>();
  useEffect(() => () => upload.current?.abort(), []);

  async function send(body: () => Promise<FormData | object>): Promise<void> {
    const { signal } = (upload.current = new AbortController());
    setError(undefined);
    setFraction(0);
    try {
      go(link(jobPath((await postJob(kind, await body(), setFraction, signal)).id)));
    } catch (failure) {
      if (!signal.aborted) setError(messageOf(failure));
      setFraction(undefined);
    }
  }
  return { fraction, error, setError, send, abort: () => upload.current?.abort() };
}

function ArrayFiles({
  kind,
  uploads,
  onChange,
}: {
  kind: JobKind;
  uploads: Uploads;
  onChange: (uploads: Uploads) => void;
}): VNode {
  return (
    <details>
      <summary>{kind === "verify" ? "Samples" : "Samples and weights"}</summary>
      <div class="fields">
        {FORMS[kind].arrays.map(({ role, label, help }) => {
          const props = {
            uploads: uploads[role] ?? [],
            onChange: (files: Upload[]) => onChange({ ...uploads, [role]: files }),
          };
          return (
            <div key={role} class="field">
              <FilePicker {...props} label={label} accept=".npz">
                <Icon name="plus" /> {label} (.npz)
              </FilePicker>
              <small>{help}</small>
              <FileList {...props} />
            </div>
          );
        })}
      </div>
    </details>
  );
}

function UploadProgress({ fraction, onCancel }: { fraction: number; onCancel: () => void }): VNode {
  return (
    <div class="actions">
      <progress value={fraction} aria-label="Upload" />
      <span class="figure">{fraction < 1 ? `Uploading ${Math.floor(100 * fraction)}%` : "Storing…"}</span>
      <button type="button" onClick={onCancel}>
        Cancel
      </button>
    </div>
  );
}

/** With `earlier`, the form starts from that job's options and sends no files. */
export function SubmitPage({ kind, earlier }: { kind: JobKind; earlier?: Job }): VNode {
  const form = FORMS[kind];
  const catalogue = useJson<{ options: OptionSpec[] }>("options");
  const [uploads, setUploads] = useState<Uploads>({});
  const [draft, setDraft] = useState<Draft>(() => (earlier ? draftOf(optionsOfJob(earlier)) : {}));
  const { fraction, error, setError, send, abort } = useSending(kind, earlier?.error?.detail);
  useTitle(earlier ? "Run again" : form.title);

  const specs = catalogue.data?.options.filter((spec) => kind === "optimize" || spec.verify);
  const blamed = error && specs && optionBlamed(error, specs);

  function submit(event: Event): void {
    event.preventDefault();
    const missing = form.zones.find(({ role }) => !uploads[role]?.length);
    if (fraction !== undefined) return;
    if (earlier) void send(async () => ({ model: { job: earlier.id }, options: optionsOf(draft) }));
    else if (missing) setError(`choose the files of ${missing.role === "model" ? "a model" : missing.label} first`);
    else void send(async () => formData(uploads, draft));
  }

  return (
    <form class="page narrow" onSubmit={submit}>
      <header class="page-head">
        <div>
          <h1>{earlier ? `Run ${titleOf(earlier)} again` : form.title}</h1>
          <p class="muted">{earlier ? "The upload is reused, with its samples and weights." : form.lead}</p>
        </div>
        {kind === "optimize" && !earlier && (
          <button
            type="button"
            disabled={fraction !== undefined}
            onClick={() => send(async () => formData(await exampleUploads(), draft))}
          >
            Try the example <Icon name="arrow" />
          </button>
        )}
      </header>
      {!earlier && (
        <div class="zones">
          {form.zones.map(({ role, ...zone }) => (
            <DropZone
              key={role}
              {...zone}
              uploads={uploads[role] ?? []}
              onChange={(files) => {
                setUploads((old) => ({ ...old, [role]: files }));
                setError(undefined);
              }}
            />
          ))}
        </div>
      )}
      <Card title="Options">
        {!specs &&
          (catalogue.error ? <Notice tone="bad" text={catalogue.error} /> : <Loading what="Loading the options…" />)}
        {specs && (
          <OptionFields
            specs={specs}
            draft={draft}
            blame={blamed ? { option: blamed, message: error } : undefined}
            onInput={(option, text) => {
              setDraft((old) => ({ ...old, [option]: text }));
              if (option === blamed) setError(undefined);
            }}
          />
        )}
        {!earlier && <ArrayFiles kind={kind} uploads={uploads} onChange={setUploads} />}
      </Card>
      <footer class="sticky">
        {error && !blamed && <Notice tone="bad" text={error} />}
        {fraction === undefined ? (
          <div class="actions">
            <button class="primary large">{form.action}</button>
            <span class="gap" />
            <Snippets
              kind={kind}
              files={earlier ? filesOf(earlier) : filesNamed(kind, uploads)}
              options={optionsOf(draft)}
            />
          </div>
        ) : (
          <UploadProgress fraction={fraction} onCancel={abort} />
        )}
      </footer>
    </form>
  );
}

export function AgainPage({ id }: { id: string }): VNode {
  const { data, error } = useJson<Job>(jobPath(id));
  if (data) return <SubmitPage kind="optimize" earlier={data} />;
  return (
    <div class="page narrow">{error ? <Notice tone="bad" text={error} /> : <Loading what="Loading the job…" />}</div>
  );
}

import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { jobPath, messageOf } from "../api/client";
import { useJson } from "../api/hooks";
import type { Job, JobFile, OptionSpec } from "../api/types";
import { plural } from "../format";
import { filesOf, optionsOfJob, titleOf } from "../jobs/job";
import { useTitle } from "../router";
import { useStore } from "../store";
import { Icon } from "../ui/Icon";
import { Card, Loading, Notice } from "../ui/parts";
import { draftOf, optionBlamed, optionsOf } from "./draft";
import { DropZone, FileList, FilePicker } from "./DropZone";
import { exampleUploads } from "./example";
import type { Upload, Uploads } from "./files";
import { formHere, type Form } from "./forms";
import { OptionFields } from "./OptionFields";
import { OPTIMIZE, QUANTIZE, type Purpose, type Zone } from "./purposes";
import { UploadProgress } from "./Sending";
import { Snippets } from "./Snippets";

interface Props {
  purpose: Purpose;
  /** The form starts from this job's options and files. */
  earlier?: Job;
}

/** The job's files, as the daemon would put them together. */
function filesToSend(uploads: Uploads, earlier?: Job): JobFile[] {
  const chosen = Object.entries(uploads).flatMap(([role, files]) => files.map(({ path }) => ({ role, name: path })));
  const stays = ({ role, name }: JobFile): boolean =>
    !uploads[role]?.some(({ path }) => role !== "model" || path === name);
  return [...(earlier ? filesOf(earlier).filter(stays) : []), ...chosen];
}

function zoneAfter(earlier: Job, zone: Zone): Zone {
  const names = filesOf(earlier).flatMap(({ role, name }) => (role === zone.role ? name : []));
  if (!names.length) return zone;
  const stored = names.length > 2 ? plural(names.length, "file") : names.join(" and ");
  return zone.role === "model"
    ? { ...zone, title: "Add files to the model", hint: `The daemon has ${stored}; add any that is missing` }
    : { ...zone, title: "Drop other samples here", hint: `They take the place of the ${stored} that the daemon has` };
}

function ArrayFiles({
  arrays,
  filesOfRole,
}: {
  arrays: Purpose["arrays"];
  filesOfRole: (role: string) => { uploads: Upload[]; onChange: (uploads: Upload[]) => void };
}): VNode {
  const [startsOpen] = useState(arrays.some(({ role }) => filesOfRole(role).uploads.length));
  return (
    <details open={startsOpen || undefined}>
      <summary>{arrays.map(({ label }, index) => (index ? label.toLowerCase() : label)).join(" and ")}</summary>
      <div class="fields">
        {arrays.map(({ role, label, help }) => (
          <div key={role} class="field">
            <FilePicker {...filesOfRole(role)} label={label} accept=".npz">
              <Icon name="plus" /> {label} (.npz)
            </FilePicker>
            <small>{help}</small>
            <FileList {...filesOfRole(role)} />
          </div>
        ))}
      </div>
    </details>
  );
}

function useForm({ purpose, earlier }: Props): Form {
  const [form] = useState(() =>
    formHere(() => ({
      uploads: {},
      draft: { ...purpose.draft, ...(earlier && draftOf(optionsOfJob(earlier))) },
      error: earlier?.error?.detail,
    })),
  );
  useLayoutEffect(() => {
    form.update({ isShown: true, missed: false });
    return () => form.update({ isShown: false });
  }, [form]);
  return form;
}

export function SubmitPage(props: Props): VNode {
  const { purpose, earlier } = props;
  const { kind, zones, common } = purpose;
  const catalogue = useJson<{ options: OptionSpec[] }>("options");
  const form = useForm(props);
  const { uploads, draft, fraction, error } = useStore(form);
  useTitle(earlier ? "Run again" : purpose.title);

  const specs = catalogue.data?.options
    .filter((spec) => kind === "optimize" || spec.verify)
    .map((spec) => (common ? { ...spec, common: common.includes(spec.name) } : spec))
    .sort((a, b) => (common ? common.indexOf(a.name) - common.indexOf(b.name) : 0));
  const blamed = error && specs && optionBlamed(error, specs);
  const files = filesToSend(uploads, earlier);
  const missing = zones.filter(({ role }) => !files.some((file) => file.role === role));
  const filesOfRole = (role: string): { uploads: Upload[]; onChange: (uploads: Upload[]) => void } => ({
    uploads: uploads[role] ?? [],
    onChange: (chosen) => form.update({ uploads: { ...form.value.uploads, [role]: chosen }, error: undefined }),
  });

  function submit(event: Event): void {
    event.preventDefault();
    const [zone] = missing;
    if (fraction !== undefined) return;
    if (!zone) void form.send(kind, uploads, earlier);
    else if (zone.role === "samples") form.update({ error: "choose the samples first" });
    else form.update({ error: `choose the files of ${zone.role === "model" ? "a model" : zone.label} first` });
  }

  function tryExample(): void {
    exampleUploads().then(
      (example) => form.send(kind, example),
      (failure: unknown) => form.update({ error: messageOf(failure) }),
    );
  }

  return (
    <form class="page narrow" onSubmit={submit}>
      <header class="page-head">
        <div>
          <h1>{earlier ? `Run ${titleOf(earlier)} again` : purpose.title}</h1>
          <p class="muted">{earlier ? "The upload is reused, with its samples and weights." : purpose.lead}</p>
        </div>
        {purpose === OPTIMIZE && !earlier && (
          <button type="button" disabled={fraction !== undefined} onClick={tryExample}>
            Try the example <Icon name="arrow" />
          </button>
        )}
      </header>
      <div class={`zones ${earlier ? "compact" : ""}`}>
        {zones.map((zone) => (
          <DropZone key={zone.role} {...(earlier ? zoneAfter(earlier, zone) : zone)} {...filesOfRole(zone.role)} />
        ))}
      </div>
      <Card title="Options">
        {!specs &&
          (catalogue.error ? <Notice tone="bad" text={catalogue.error} /> : <Loading what="Loading the options…" />)}
        {specs && (
          <OptionFields
            specs={specs}
            draft={draft}
            blame={blamed ? { option: blamed, message: error } : undefined}
            onInput={(option, text) =>
              form.update({
                draft: { ...form.value.draft, [option]: text },
                error: option === blamed ? undefined : error,
              })
            }
          />
        )}
        <ArrayFiles arrays={purpose.arrays} filesOfRole={filesOfRole} />
      </Card>
      <footer class="sticky">
        {error && !blamed && <Notice tone="bad" text={error} />}
        {fraction === undefined ? (
          <div class="actions">
            <button class="primary large">{purpose.action}</button>
            {(uploads !== form.first.uploads || draft !== form.first.draft) && (
              <button
                type="button"
                class="quiet"
                onClick={() => form.update({ uploads: form.first.uploads, draft: form.first.draft, error: undefined })}
              >
                Reset
              </button>
            )}
            <span class="gap" />
            <Snippets
              kind={kind}
              files={[...missing.map(({ role, accept }) => ({ role, name: role + (accept ?? ".onnx") })), ...files]}
              options={optionsOf(draft)}
            />
          </div>
        ) : (
          <UploadProgress fraction={fraction} onCancel={() => form.abort()} />
        )}
      </footer>
    </form>
  );
}

export function AgainPage({ id, quantizes }: { id: string; quantizes: boolean }): VNode {
  const { data, error } = useJson<Job>(jobPath(id));
  if (data) return <SubmitPage purpose={quantizes || data.options?.quantize ? QUANTIZE : OPTIMIZE} earlier={data} />;
  return (
    <div class="page narrow">{error ? <Notice tone="bad" text={error} /> : <Loading what="Loading the job…" />}</div>
  );
}

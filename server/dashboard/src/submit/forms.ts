// A form and its upload live outside the page that shows them, so that neither is lost with a link, Back or a sign-in.
import { ApiError, jobPath, messageOf, postJob } from "../api/client";
import { lastSignOut } from "../api/session";
import type { Job, JobKind } from "../api/types";
import { go, link } from "../router";
import { Store } from "../store";
import { optionsOf, type Draft } from "./draft";
import { assertUnchanged, type Uploads } from "./files";

export interface Entries {
  uploads: Uploads;
  draft: Draft;
}

export interface FormState extends Entries {
  /** How much of the upload has gone; undefined while none is under way. */
  fraction?: number;
  error?: string;
  isShown?: boolean;
  /** While another page was in sight, it made this job, or met its error. */
  job?: Job;
  missed?: boolean;
}

/** Every form that has been shown, the oldest first. */
export const forms = new Store<Form[]>([]);

/** `randomUUID` needs HTTPS. */
function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export class Form extends Store<FormState> {
  readonly id = randomKey();
  isSent = false;
  private upload?: AbortController;
  /** The last request that got no answer. It may have made a job, so a repeat carries the same key. */
  private unanswered?: Entries & { key: string };

  constructor(
    readonly address: string,
    readonly first: FormState,
  ) {
    super(first);
  }

  update(change: Partial<FormState>): void {
    this.set({ ...this.value, ...change });
  }

  abort(): void {
    this.upload?.abort();
  }

  async send(kind: JobKind, uploads: Uploads, earlier?: Job): Promise<void> {
    const { signal } = (this.upload = new AbortController());
    const { draft } = this.value;
    if (this.unanswered?.uploads !== uploads || this.unanswered.draft !== draft)
      this.unanswered = { uploads, draft, key: randomKey() };
    const { key } = this.unanswered;
    this.isSent = false;
    this.update({ fraction: 0, error: undefined, job: undefined, missed: false });
    try {
      await assertUnchanged(uploads);
      const body = formData({ uploads, draft }, earlier);
      const job = await postJob(kind, body, key, (fraction) => this.update({ fraction }), signal);
      [this.unanswered, this.isSent] = [undefined, true];
      this.update({ fraction: undefined, job: this.value.isShown ? undefined : job });
      if (this.value.isShown) go(link(jobPath(job.id)));
    } catch (failure) {
      if (failure instanceof ApiError && !failure.passes) this.unanswered = undefined;
      const error = signal.aborted ? undefined : await this.explain(failure, uploads);
      this.update({ fraction: undefined, error, missed: Boolean(error) && !this.value.isShown });
    }
  }

  /** To a page, a file that cannot be read looks like a daemon that does not answer. */
  private async explain(failure: unknown, uploads: Uploads): Promise<string> {
    const status = failure instanceof ApiError ? failure.problem.status : undefined;
    if (status === 401) return "the daemon refused the token before it took this job; send it again";
    if (status !== 0 && status !== 502 && status !== 504) return messageOf(failure);
    const advice = `${messageOf(failure)}. Then send this again: if it did arrive, that makes no second job`;
    return assertUnchanged(uploads).then(() => advice, messageOf);
  }
}

function formData({ uploads, draft }: Entries, earlier?: Job): FormData {
  const body = new FormData();
  body.append("options", JSON.stringify(optionsOf(draft)));
  if (earlier) body.append("job", earlier.id);
  for (const [role, files] of Object.entries(uploads))
    for (const { path, file } of files) body.append(role, file, path);
  return body;
}

/** Back leads to the very form that was left. A link leads to the one that is not yet sent, or to a new one. */
export function formHere(first: () => FormState): Form {
  const here = forms.value.filter(({ address }) => address === (location.hash || link("")));
  const left = (history.state as { form?: string } | null)?.form;
  let form = here.find(({ id }) => id === left) ?? here.findLast(({ isSent }) => !isSent);
  if (!form) forms.set([...forms.value, (form = new Form(location.hash || link(""), first()))]);
  history.replaceState({ form: form.id }, "");
  return form;
}

lastSignOut.subscribe(() => {
  for (const form of forms.value) form.abort();
  forms.set([]);
});

addEventListener("beforeunload", (event) => {
  if (forms.value.some((form) => form.value.fraction !== undefined)) event.preventDefault();
});

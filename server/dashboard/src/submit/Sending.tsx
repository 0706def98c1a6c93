import type { VNode } from "preact";
import { jobPath } from "../api/client";
import { sentence } from "../format";
import { titleOf } from "../jobs/job";
import { link } from "../router";
import { useStore } from "../store";
import { IconButton } from "../ui/Icon";
import { forms, type Form } from "./forms";

export function UploadProgress({ fraction, onCancel }: { fraction: number; onCancel: () => void }): VNode {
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

function Banner({ form }: { form: Form }): VNode | null {
  const { fraction, job, missed, error, isShown } = useStore(form);
  if (isShown || (fraction === undefined && !job && !missed)) return null;
  const dismiss = (): void => form.update({ job: undefined, missed: false });
  return (
    <section class={`banner ${job ? "good" : missed ? "bad" : "busy"}`} aria-label="Upload">
      {fraction !== undefined ? (
        <UploadProgress fraction={fraction} onCancel={() => form.abort()} />
      ) : (
        <div class="actions">
          <p role="status">
            {job ? `The upload of ${titleOf(job)} is done.` : `The upload failed. ${sentence(error ?? "")}`}{" "}
            <a href={job ? link(jobPath(job.id)) : form.address} onClick={dismiss}>
              {job ? "See its job" : "Back to the form"}
            </a>
          </p>
          <IconButton icon="cross" label="Dismiss" onClick={dismiss} />
        </div>
      )}
    </section>
  );
}

/** The uploads whose forms are out of sight, and how they ended. */
export function UploadBanners(): VNode {
  return (
    <>
      {useStore(forms).map((form) => (
        <Banner key={form.id} form={form} />
      ))}
    </>
  );
}

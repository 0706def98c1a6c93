import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { jobPath, messageOf, request } from "../api/client";
import type { Job } from "../api/types";
import { moment } from "../format";
import { Dialog, Facts, Notice } from "../ui/parts";
import { standingOf, titleOf } from "./job";
import { labelsText } from "./labels";

interface Props {
  job: Job;
  onClose: () => void;
  onDeleted: () => void;
}

/** It belongs to the page and not to a row, which may move or leave while it is open. */
export function DeleteDialog({ job, onClose, onDeleted }: Props): VNode {
  const [error, setError] = useState<string>();

  async function remove(): Promise<void> {
    await request(jobPath(job.id), { method: "DELETE" });
    onClose();
    onDeleted();
  }

  return (
    <Dialog title="Delete this job?" onClose={onClose}>
      <p>Its upload, its result and its report will be gone for good.</p>
      <Facts
        facts={{
          Model: titleOf(job),
          Labels: labelsText(job.labels),
          State: standingOf(job).label,
          Posted: moment(job.created_at),
          Job: job.id,
        }}
      />
      {error && <Notice tone="bad" text={error} />}
      <footer>
        <button type="button" onClick={onClose}>
          Keep it
        </button>
        <button
          type="button"
          class="danger"
          onClick={() => remove().catch((failure: unknown) => setError(messageOf(failure)))}
        >
          Delete
        </button>
      </footer>
    </Dialog>
  );
}

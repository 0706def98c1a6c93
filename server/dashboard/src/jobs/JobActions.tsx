import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { download, jobPath, messageOf, request } from "../api/client";
import { hasEnded, type Job } from "../api/types";
import { go, link } from "../router";
import { Icon, IconButton, type IconName } from "../ui/Icon";
import { Dialog, Notice } from "../ui/parts";
import { resultName } from "./job";

interface Props {
  job: Job;
  /** Icons alone, for a row of the list. */
  compact?: boolean;
  onCancelled?: () => void;
  onDelete: () => void;
}

export function JobActions({ job, compact, onCancelled, onDelete }: Props): VNode {
  const [error, setError] = useState<string>();

  function attempt(action: Promise<unknown>, then?: () => void): void {
    action.then(then, (failure: unknown) => setError(messageOf(failure)));
  }

  function action(icon: IconName, label: string, onClick: () => void, style = ""): VNode {
    if (compact) return <IconButton icon={icon} label={label} onClick={onClick} />;
    return (
      <button type="button" class={style} onClick={onClick}>
        <Icon name={icon} /> {label}
      </button>
    );
  }

  return (
    <div class="row job-actions">
      {job.result &&
        action(
          "download",
          "Download",
          () => attempt(download(jobPath(job.id, "/model"), resultName(job), job.result?.bytes)),
          "primary",
        )}
      {!hasEnded(job) &&
        action("stop", "Cancel", () => attempt(request(jobPath(job.id, "/cancel"), { method: "POST" }), onCancelled))}
      {!compact &&
        job.result &&
        !job.options?.quantize &&
        action("near", "Quantize", () => go(link(jobPath(job.id, "/quantize"))), "minor")}
      {job.kind === "optimize" && action("again", "Run again", () => go(link(jobPath(job.id, "/again"))))}
      <IconButton icon="trash" label="Delete" onClick={onDelete} />
      {error && (
        <Dialog title="That did not work" onClose={() => setError(undefined)}>
          <Notice tone="bad" text={error} />
          <footer>
            <button type="button" onClick={() => setError(undefined)}>
              Close
            </button>
          </footer>
        </Dialog>
      )}
    </div>
  );
}

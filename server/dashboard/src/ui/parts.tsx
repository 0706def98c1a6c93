import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { sentence } from "../format";
import { Icon, type IconName } from "./Icon";

export type Tone = "good" | "warn" | "bad" | "plain" | "busy";

interface WithChildren {
  children?: ComponentChildren;
}

/** An error of the API. Its later lines quote the input, with a caret under the place. */
export function Message({ text }: { text: string }): VNode {
  const [first = "", ...quoted] = text.split("\n");
  return (
    <>
      <p>{quoted.length ? first : sentence(first)}</p>
      {quoted.length > 0 && <pre tabIndex={0}>{quoted.join("\n")}</pre>}
    </>
  );
}

export function Notice({ tone, text }: { tone: Tone; text: string }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={tone === "plain" ? "info" : "warning"} />
      <div>
        <Message text={text} />
      </div>
    </div>
  );
}

export function Loading({ what }: { what: string }): VNode {
  return (
    <p class="loading" role="status">
      <span class="spinner" /> {what}
    </p>
  );
}

export function Empty({ icon, title, children }: { icon: IconName; title: string } & WithChildren): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Card({ title, aside, children }: { title: string; aside?: ComponentChildren } & WithChildren): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="muted">{aside}</span>
      </header>
      {children}
    </section>
  );
}

/** Without those that have no text. */
export function Facts({ facts }: { facts: Record<string, string | false | null | undefined> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([label, text]) =>
          text && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{text}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Bar({ share, kind = "" }: { share: number; kind?: string }): VNode {
  return <span class={`bar ${kind}`} style={{ width: share > 0 ? `max(2px, ${100 * Math.min(share, 1)}%)` : 0 }} />;
}

/** The first items, and a button for the rest. */
export function useFirst<T>(items: T[], limit: number): [T[], VNode | null] {
  const [all, setAll] = useState(false);
  if (items.length <= limit + 1) return [items, null];
  const button = (
    <button type="button" class="link more" onClick={() => setAll(!all)}>
      {all ? "Show fewer" : `Show all ${items.length}`}
    </button>
  );
  return [all ? items : items.slice(0, limit), button];
}

export function Dialog({ title, onClose, children }: { title: string; onClose: () => void } & WithChildren): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

/** Browsers give the clipboard only to HTTPS and localhost, so elsewhere the text is shown to copy by hand. */
export function CopyButton({ label, text }: { label: string; text: () => string }): VNode {
  const [state, setState] = useState<"idle" | "copied" | "shown">("idle");
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text());
      setState("copied");
      setTimeout(() => setState("idle"), 1500);
    } catch {
      setState("shown");
    }
  }
  return (
    <>
      <button type="button" class="quiet" onClick={copy}>
        <Icon name={state === "copied" ? "check" : "copy"} /> {label}
      </button>
      <span class="unseen" role="status">
        {state === "copied" && "Copied"}
      </span>
      {state === "shown" && (
        <Dialog title={label} onClose={() => setState("idle")}>
          <textarea
            class="code"
            aria-label={label}
            rows={8}
            readOnly
            value={text()}
            onFocus={(e) => e.currentTarget.select()}
          />
          <footer>
            <button type="button" onClick={() => setState("idle")}>
              Close
            </button>
          </footer>
        </Dialog>
      )}
    </>
  );
}

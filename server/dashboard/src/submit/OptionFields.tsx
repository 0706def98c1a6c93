// The form is made from `GET /options`, so a new option needs nothing here.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { OptionSpec } from "../api/types";
import { Message } from "../ui/parts";
import type { Draft } from "./draft";
import { Editor } from "./Editor";

interface ControlProps {
  spec: OptionSpec;
  id: string;
  text: string;
  error?: string;
  onInput: (text: string) => void;
}

function isDocument(spec: OptionSpec): boolean {
  return spec.kind === "text" || spec.kind === "objects";
}

function Control({ spec, id, text, error, onInput }: ControlProps): VNode {
  const shared = { id, "aria-describedby": `${id}-help ${id}-error`, "aria-invalid": Boolean(error) };
  const standard = spec.default === null ? "" : String(spec.default);
  if (spec.kind === "flag" || spec.kind === "choice") {
    const choices = spec.kind === "flag" ? ["false", "true"] : spec.choices;
    const shown = (choice: string): string => ({ false: "off", true: "on" })[choice] ?? choice;
    return (
      <select {...shared} value={text} onChange={(event) => onInput(event.currentTarget.value)}>
        <option value="">{standard ? `${shown(standard)} (default)` : "default"}</option>
        {choices
          .filter((choice) => choice !== standard)
          .map((choice) => (
            <option key={choice} value={choice}>
              {shown(choice)}
            </option>
          ))}
      </select>
    );
  }
  return (
    <input
      {...shared}
      class="code"
      value={text}
      placeholder={spec.example ? `e.g. ${spec.example}` : standard}
      autocomplete="off"
      spellcheck={false}
      onInput={(event) => onInput(event.currentTarget.value)}
    />
  );
}

function Field(props: ControlProps): VNode {
  const { spec, id, error } = props;
  return (
    <div class={`field ${isDocument(spec) ? "wide" : ""}`}>
      <label for={id}>{spec.name}</label>
      {isDocument(spec) ? (
        <Editor {...props} />
      ) : (
        <>
          <Control {...props} />
          <div id={`${id}-error`} class="field-error" aria-live="polite">
            {error && <Message text={error} />}
          </div>
        </>
      )}
      <small id={`${id}-help`}>{spec.help}</small>
    </div>
  );
}

interface Props {
  specs: OptionSpec[];
  draft: Draft;
  blame?: { option: string; message: string };
  onInput: (option: string, text: string) => void;
}

function Fields({ specs, draft, blame, onInput }: Props): VNode {
  return (
    <div class="fields">
      {specs.map((spec) => (
        <Field
          key={spec.name}
          spec={spec}
          id={`option-${spec.name}`}
          text={draft[spec.name] ?? ""}
          error={blame?.option === spec.name ? blame.message : undefined}
          onInput={(text) => onInput(spec.name, text)}
        />
      ))}
    </div>
  );
}

function Folded({ title, ...props }: Props & { title: string }): VNode | null {
  const used = props.specs.filter((spec) => props.draft[spec.name]).length;
  const [startsOpen] = useState(used > 0);
  const details = useRef<HTMLDetailsElement>(null);
  const isBlamed = props.specs.some((spec) => spec.name === props.blame?.option);
  useEffect(() => {
    if (details.current && (startsOpen || isBlamed)) details.current.open = true;
  }, [startsOpen, isBlamed]);
  if (!props.specs.length) return null;
  return (
    <details ref={details}>
      <summary>
        {title} {used > 0 && <span class="chip">{used} set</span>}
      </summary>
      <Fields {...props} />
    </details>
  );
}

export function OptionFields(props: Props): VNode {
  const rest = props.specs.filter((spec) => !spec.common);
  const blamed = props.blame?.option;
  useEffect(() => {
    if (blamed) document.getElementById(`option-${blamed}`)?.focus();
  }, [blamed]);
  return (
    <>
      <Fields {...props} specs={props.specs.filter((spec) => spec.common)} />
      <Folded {...props} title="Rules and edits" specs={rest.filter(isDocument)} />
      <Folded {...props} title="All other options" specs={rest.filter((spec) => !isDocument(spec))} />
    </>
  );
}

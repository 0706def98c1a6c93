import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ApiError, messageOf, request } from "../api/client";
import { useDebounced } from "../api/hooks";
import type { OptionSpec, RuleCheck } from "../api/types";
import { plural } from "../format";
import { Message } from "../ui/parts";

const RULE_EXAMPLE = "rule odd-sine\n  match Sin(Neg(x))\n  emit  Neg(Sin(x))";

interface Finding {
  complaint?: string;
  remark?: string;
}

function findingOf({ rules }: RuleCheck): Finding {
  const described = (status: string): string[] =>
    rules.filter((rule) => rule.status === status).map((rule) => `${rule.name}: ${rule.message}`);
  const [wrong, untested] = [described("wrong"), described("untested")];
  if (wrong.length) return { complaint: `this rule changes results, and would be undone. ${wrong[0]}` };
  const graphs = rules.reduce((sum, rule) => sum + rule.graphs, 0);
  return {
    remark: untested.length
      ? `Could not be tried without a model. ${untested[0]}`
      : `Right on ${plural(graphs, "generated graph")}.`,
  };
}

async function checkRules(text: string, signal: AbortSignal): Promise<Finding> {
  try {
    return findingOf(
      (await (await request("rules/check", { method: "POST", body: text, signal })).json()) as RuleCheck,
    );
  } catch (error) {
    return { complaint: error instanceof ApiError && error.problem.code === "usage" ? error.message : undefined };
  }
}

function checkJson(text: string): Finding {
  try {
    JSON.parse(text);
    return {};
  } catch (error) {
    return { complaint: messageOf(error) };
  }
}

/** Checks the text once the typing pauses. */
function useFinding(spec: OptionSpec, text: string): Finding {
  const settled = useDebounced(text, 400);
  const [found, setFound] = useState<Finding & { text: string }>();
  useEffect(() => {
    if (!settled.trim()) return;
    const stop = new AbortController();
    const tell = (finding: Finding): void => setFound({ ...finding, text: settled });
    if (spec.kind === "objects") tell(checkJson(settled));
    else if (spec.name === "rules") void checkRules(settled, stop.signal).then(tell);
    return () => stop.abort();
  }, [spec, settled]);
  return found?.text === text ? found : {};
}

interface Props {
  spec: OptionSpec;
  id: string;
  text: string;
  error?: string;
  onInput: (text: string) => void;
}

export function Editor({ spec, id, text, error, onInput }: Props): VNode {
  const { complaint = error, remark } = useFinding(spec, text);
  const faultyLine = Number(/\bline (\d+)/.exec(complaint ?? "")?.[1]);
  const lines = Math.max(4, text.split("\n").length + 1);
  return (
    <>
      <div class={`editor ${complaint ? "invalid" : ""}`}>
        <div class="lines" aria-hidden="true">
          {Array.from({ length: lines }, (_, index) => (
            <div key={index} class={index + 1 === faultyLine ? "faulty" : ""}>
              <span>{index + 1}</span>
            </div>
          ))}
        </div>
        <textarea
          id={id}
          rows={lines}
          wrap="off"
          spellcheck={false}
          value={text}
          placeholder={spec.example ?? (spec.name === "rules" ? RULE_EXAMPLE : "")}
          aria-invalid={Boolean(complaint)}
          aria-describedby={`${id}-help ${id}-error`}
          onInput={(event) => onInput(event.currentTarget.value)}
        />
      </div>
      <div id={`${id}-error`} class="field-error" aria-live="polite">
        {complaint ? <Message text={complaint} /> : remark && <p class="muted">{remark}</p>}
      </div>
    </>
  );
}

import type { VNode } from "preact";
import type { PassSpec, RuleTally } from "../api/types";
import { capitalized } from "../format";

export interface RuleBook {
  passes: PassSpec[];
  /** They tell the pass of a rule that is written in C. */
  tallies: RuleTally[];
  /** The text of the job's own rules. */
  posted: string;
}

/** Options change the model under these names. */
const OPTION_STEPS = [
  { name: "edit", summary: "One of this job’s edits." },
  { name: "cut", summary: "The options inputs, outputs and drop_outputs cut the model." },
  { name: "retype-interface", summary: "The options give inputs or outputs other types." },
];

function lookUp(name: string, { passes, tallies, posted }: RuleBook): { summary?: string; text?: string } {
  const own = posted.split(/^(?=[ \t]*rule\s)/m).find((text) => text.trim().split(/\s+/)[1] === name);
  if (own) return { summary: "One of this job’s own rules.", text: own };
  const passName = tallies.find((tally) => tally.name === name)?.pass ?? name;
  return (
    passes.flatMap((pass) => pass.rules).find((rule) => rule.name === name) ??
    [...passes, ...OPTION_STEPS].find((pass) => pass.name === passName) ??
    {}
  );
}

/** A text of more than `mostLines` is folded. */
export function RuleText({
  name,
  book,
  mostLines = Infinity,
}: {
  name: string;
  book: RuleBook;
  mostLines?: number;
}): VNode {
  const { summary, text } = lookUp(name, book);
  const lines =
    text
      ?.trim()
      .replace(/^(rule \S+)\s*#.*/, "$1")
      .split("\n") ?? [];
  const listing = (
    <pre>
      {lines.map((line, index) => (
        <span key={index}>{line}</span>
      ))}
    </pre>
  );
  return (
    <>
      {summary && <p class="muted">{capitalized(summary)}</p>}
      {lines.length > mostLines ? (
        <details class="footnote">
          <summary>The rule’s text</summary>
          {listing}
        </details>
      ) : (
        text && listing
      )}
    </>
  );
}

import type { ComponentChildren, VNode } from "preact";
import { link, route } from "../router";
import { useFirst } from "../ui/parts";
import type { Change, Item } from "./model";
import { SIGNS } from "./Scene";

const NAME_LENGTH = 24;
const MOST_LISTED = 500;

/** The parameters of the address that choose an item. */
export function queryFor(item: Item | undefined): Record<string, string | undefined> {
  return {
    node: item?.key,
    side: item && (item.side ? "after" : "before"),
    value: undefined,
    output: undefined,
    number: undefined,
    layer: undefined,
  };
}

export function ChangeSign({ change }: { change: Change }): VNode | null {
  if (change === "same") return null;
  return (
    <span class={`change-sign ${change}`} role="img" aria-label={change}>
      {SIGNS[change]}
    </span>
  );
}

export function NodeLink({ item, children }: { item: Item; children?: ComponentChildren }): VNode {
  const { parts, query } = route.value;
  return (
    <a href={link(parts.join("/"), { ...Object.fromEntries(query), ...queryFor(item) })}>{children ?? item.name}</a>
  );
}

/** The end of a long path, which is where names differ. */
function tailOf(name: string): string {
  return name.length > NAME_LENGTH ? `…${name.slice(-NAME_LENGTH).replace(/^[^/]+(?=\/)/, "")}` : name;
}

function ownWords(item: Item): [string, string] {
  return [item.node?.op ?? item.kind, item.name];
}

/** `words` gives a heading and a name for an item. */
export function NodeList({ items, words = ownWords }: { items: Item[]; words?: typeof ownWords }): VNode {
  const [shown, more] = useFirst(items, 6);
  return (
    <>
      <ul class="node-list">
        {shown.slice(0, MOST_LISTED).map((item) => (
          <li key={`${item.side} ${item.key}`}>
            <NodeLink item={item}>
              <ChangeSign change={item.change} /> <strong>{words(item)[0]}</strong>{" "}
              <span title={words(item)[1]}>{tailOf(words(item)[1])}</span>
            </NodeLink>
          </li>
        ))}
      </ul>
      {shown.length > MOST_LISTED && <p class="muted">The arrows in the toolbar reach the rest.</p>}
      {more}
    </>
  );
}

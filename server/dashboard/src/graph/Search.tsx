import type { RefObject, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { plural } from "../format";
import { Icon } from "../ui/Icon";
import type { Diff } from "./diff";
import type { Item } from "./model";
import { ChangeSign } from "./NodeLink";

const MOST_SHOWN = 30;

interface Hit {
  item: Item;
  /** The constant whose name was found, if that is why. */
  weight?: string;
}

/** Every word must be in the operator, the name, the module or a result's name; or else in those and one constant's. */
function hitIn(item: Item, words: string[]): Hit | undefined {
  const own = [item.node?.op, item.name, item.node?.module, ...item.writes.map((value) => value.name)].join(" ");
  const hasAll = (text: string): boolean => words.every((word) => text.toLowerCase().includes(word));
  if (hasAll(own)) return { item };
  const weight = item.reads.find(({ constant, name }) => constant && hasAll(`${own} ${name}`))?.name;
  return weight === undefined ? undefined : { item, weight };
}

/** A node that is on both sides comes once, as it is now if it is found as that. */
function matches(diff: Diff, text: string): Hit[] {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return [];
  const rank = ({ item, weight }: Hit): number =>
    [item.name, item.node?.op, weight].some((name) => name?.toLowerCase() === words[0]) ? 0 : weight ? 2 : 1;
  const hits = diff.slots.flatMap(({ items }) =>
    items.toReversed().flatMap((item) => (item && hitIn(item, words)) ?? []),
  );
  const ranks = new Map(hits.map((hit) => [hit.item, rank(hit)]));
  const isRepeat = ({ item }: Hit): boolean =>
    (ranks.get(diff.partners.get(item) ?? item) ?? Infinity) <
    (ranks.get(item) ?? 0) + (item.side || !diff.partners.has(item) ? 0 : 1);
  return hits.filter((hit) => !isRepeat(hit)).sort((a, b) => rank(a) - rank(b));
}

export function Search({
  diff,
  input,
  onChoose,
}: {
  diff: Diff;
  input: RefObject<HTMLInputElement>;
  onChoose: (item: Item) => void;
}): VNode {
  const [text, setText] = useState("");
  const [active, setActive] = useState<number>();
  const found = useMemo(() => matches(diff, text), [diff, text]);
  const shown = found.slice(0, MOST_SHOWN);
  const isOpen = active !== undefined && Boolean(text.trim());

  function choose(item?: Item): void {
    setActive(undefined);
    if (item) onChoose(item);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const next = ((active ?? -step) + step + shown.length) % Math.max(1, shown.length);
      setActive(next);
      document.getElementById(`found-${next}`)?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter") choose(shown[active ?? 0]?.item);
    else if (event.key === "Escape") input.current?.blur();
    else return;
    event.preventDefault();
  }

  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={input}
        role="combobox"
        aria-label="Find a node"
        aria-expanded={isOpen && shown.length > 0}
        aria-controls="found"
        aria-activedescendant={isOpen && shown.length ? `found-${active}` : undefined}
        placeholder="Find a node"
        autocomplete="off"
        spellcheck={false}
        value={text}
        onInput={(event) => {
          setText(event.currentTarget.value);
          setActive(0);
        }}
        onBlur={() => setActive(undefined)}
        onKeyDown={onKeyDown}
      />
      <div class="found" hidden={!isOpen} onMouseDown={(event) => event.preventDefault()}>
        <ul id="found" role="listbox" aria-label="Nodes" hidden={!shown.length}>
          {shown.map(({ item, weight }, index) => (
            <li
              key={`${item.side} ${item.key}`}
              id={`found-${index}`}
              role="option"
              aria-selected={index === active}
              onClick={() => choose(item)}
            >
              <ChangeSign change={item.change} /> <strong>{item.node?.op ?? item.kind}</strong>{" "}
              <span class="muted">{weight ? `reads ${weight}` : item.name}</span>
            </li>
          ))}
        </ul>
        <p class="muted" role="status">
          {found.length > MOST_SHOWN
            ? `The first ${MOST_SHOWN} of ${plural(found.length, "node")}`
            : found.length
              ? plural(found.length, "node")
              : "No node matches"}
        </p>
      </div>
    </div>
  );
}

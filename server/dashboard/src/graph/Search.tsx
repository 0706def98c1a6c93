import type { RefObject, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { plural } from "../format";
import { Icon } from "../ui/Icon";
import { itemOf, type Diff } from "./diff";
import type { Item } from "./model";
import { ChangeSign } from "./NodeLink";

const MOST_SHOWN = 30;

/** Every word must be in the operator, the name, the module or a result's name. */
function matches(diff: Diff, text: string): Item[] {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return [];
  const candidates = diff.slots.flatMap((slot) =>
    itemOf(slot).change === "added" ? slot.items.toReversed() : itemOf(slot),
  );
  const found = candidates
    .filter((item) => item !== undefined)
    .filter((item) => {
      const haystack = [item.node?.op, item.name, item.node?.module, ...item.writes.map((value) => value.name)]
        .join(" ")
        .toLowerCase();
      return words.every((word) => haystack.includes(word));
    });
  const isExact = (item: Item): number =>
    Number([item.name, item.node?.op].some((name) => name?.toLowerCase() === words[0]));
  return found.sort((a, b) => isExact(b) - isExact(a));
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
    } else if (event.key === "Enter") choose(shown[active ?? 0]);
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
          {shown.map((item, index) => (
            <li
              key={`${item.side} ${item.key}`}
              id={`found-${index}`}
              role="option"
              aria-selected={index === active}
              onClick={() => choose(item)}
            >
              <ChangeSign change={item.change} /> <strong>{item.node?.op ?? item.kind}</strong>{" "}
              <span class="muted">{item.name}</span>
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

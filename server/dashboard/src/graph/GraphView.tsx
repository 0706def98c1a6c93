// The address holds what is chosen and what is in sight (`show`), so every view has a link. A node is chosen by
// `node` or `number`, with `side`; by a `value` that it gives; as an `output`; or by its place among the quantised
// layers, `layer`. A rule is chosen by `rule`.
import type { RefObject, VNode } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { saveBlob } from "../api/client";
import type { Job, Report } from "../api/types";
import { count, percent, plural } from "../format";
import { sideNames } from "../jobs/job";
import { formTag } from "../result/layers";
import { route, setQuery } from "../router";
import { IconButton } from "../ui/Icon";
import { Loading, Notice } from "../ui/parts";
import { fitting, zoomed } from "./camera";
import { itemOf, relativesOf, type Diff, type Slot } from "./diff";
import { exportSvg } from "./exportSvg";
import { changeStops, flagsOf, marksOf, producerNamed, sitesOfRules, terminalNamed, type Marks } from "./marks";
import { Minimap } from "./Minimap";
import type { Item, Side } from "./model";
import { NodeDetails } from "./NodeDetails";
import { queryFor } from "./NodeLink";
import { Overview, RuleDetails } from "./Overview";
import { Pane } from "./Pane";
import type { RuleBook } from "./RuleText";
import type { Emphasis, Tag } from "./Scene";
import { Search } from "./Search";
import { buildTree, groupsAround, isGroup, standIn, type Member, type Tree } from "./tree";
import type { Drawing } from "./useDrawing";
import { useViewport } from "./useViewport";

const ZOOM_STEP = 1.3;
const BOTH: Side[] = [0, 1];
const ALONE: [Side[], Side[]] = [[0], [1]];

interface Props {
  job: Job;
  report: Report;
  diff: Diff;
  book: RuleBook;
  query: URLSearchParams;
}

const CHOOSERS = ["node", "number", "value", "output", "layer"];

function useChosenItem(diff: Diff, report: Report, marks: Marks, query: URLSearchParams): Item | undefined {
  const [node, number, value, output, place, side] = [...CHOOSERS, "side"].map((name) => query.get(name));
  const layer = place ? report.quantization?.layers[Number(place)] : undefined;
  return useMemo(() => {
    if (layer) return marks.layerNodes.get(layer);
    const models = side === "before" ? diff.models : diff.models.toReversed();
    if (number) return models[0]?.numbered[Number(number)];
    if (output) return models.map((model) => terminalNamed(model, output)).find(Boolean);
    if (value) return models.map((model) => producerNamed(model, value)).find(Boolean);
    return node ? models.map((model) => model.byKey.get(node)).find(Boolean) : undefined;
  }, [diff, marks, node, number, value, output, layer, side]);
}

function sidesShown(diff: Diff, query: URLSearchParams): Side[] {
  const shown = diff.basis === "alone" ? "before" : query.get("show");
  return shown === "before" ? ALONE[0] : shown === "after" ? ALONE[1] : BOTH;
}

function showSides(sides: Side[]): void {
  setQuery({ show: sides === BOTH ? undefined : sides === ALONE[0] ? "before" : "after" });
}

/** A folded group has the sum of its layers' shares. */
function tagsOf({ wide, layerNodes }: Marks, drawnAs: (item: Item) => Member): Map<string, Tag> {
  const tags = new Map<string, Tag>();
  for (const member of [...wide.keys()].map(drawnAs)) if (!isGroup(member)) tags.set(member.id, { text: "fp32" });
  for (const [{ form, error_share: own }, item] of layerNodes) {
    const member = drawnAs(item);
    const share = own + (tags.get(member.id)?.share ?? 0);
    const text = isGroup(member) ? `${percent(share)} of the error` : `${formTag(form)} · ${percent(share)}`;
    if (form !== "float") tags.set(member.id, { text, share });
    else if (!isGroup(member)) tags.set(member.id, { text: form });
  }
  return tags;
}

/** A link in the panel goes with the panel that it was in, and a search is over once it has chosen. */
function useFocusOnChoice(choice: unknown, search: RefObject<HTMLElement>): RefObject<HTMLElement> {
  const panel = useRef<HTMLElement>(null);
  const earlier = useRef(choice);
  useEffect(() => {
    const isAdrift = [document.body, search.current].includes(document.activeElement as HTMLElement);
    if (choice !== earlier.current && isAdrift) panel.current?.focus({ preventScroll: true });
    earlier.current = choice;
  }, [choice, search]);
  return panel;
}

function useEmphasis(diff: Diff, tree: Tree, marks: Marks, drawing?: Drawing, item?: Item, sites?: Slot[]): Emphasis {
  return useMemo(() => {
    const drawnAs = (slot?: Slot): string => (slot && drawing ? standIn(tree, drawing.open, slot).id : "");
    return {
      selected: item && drawnAs(diff.slotOf.get(item)),
      related: new Set(item && relativesOf(diff, item).map(drawnAs)),
      sites: sites && new Set([...sites, ...sites.flatMap((site) => relativesOf(diff, itemOf(site)))].map(drawnAs)),
      flags: new Map([...flagsOf(diff, marks)].map(([slot, text]) => [drawnAs(slot), text])),
      tags: tagsOf(marks, (each) => standIn(tree, drawing?.open ?? new Set(), diff.slotOf.get(each) as Slot)),
    };
  }, [diff, tree, marks, drawing, item, sites]);
}

function useShortcuts(actions: Record<string, () => void>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useEffect(() => {
    function onKeyDown(event: KeyboardEvent): void {
      const isTyping = (event.target as Element).closest("input, textarea, select, dialog");
      const action = latest.current[event.key];
      if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
}

function neighbour(stops: Slot[], from: Slot | undefined, step: 1 | -1): Slot | undefined {
  const index = from ? stops.indexOf(from) : -1;
  if (index >= 0) return stops[(index + step + stops.length) % stops.length];
  if (step > 0) return stops.find((stop) => from && stop.position > from.position) ?? stops[0];
  return stops.findLast((stop) => from && stop.position < from.position) ?? stops.at(-1);
}

function SideChooser({
  titles,
  sides,
  onChoose,
}: {
  titles: [string, string];
  sides: Side[];
  onChoose: (sides: Side[]) => void;
}): VNode {
  const choices = [
    [titles[0], ALONE[0]],
    ["Both", BOTH],
    [titles[1], ALONE[1]],
  ] as const;
  return (
    <div class="segments" role="group" aria-label="Sides">
      {choices.map(([label, choice]) => (
        <button key={label} type="button" aria-pressed={sides === choice} onClick={() => onChoose(choice)}>
          {label}
        </button>
      ))}
    </div>
  );
}

export function GraphView({ job, report, diff, book, query }: Props): VNode {
  const titles = sideNames(job);
  const tree = useMemo(() => buildTree(diff), [diff]);
  const changes = useMemo(() => changeStops(diff, tree), [diff, tree]);
  const sitesByRule = useMemo(() => sitesOfRules(diff, report), [diff, report]);
  const marks = useMemo(() => marksOf(diff, report), [diff, report]);
  const hasBoth = diff.basis !== "alone";
  const sides = sidesShown(diff, query);
  const searchInput = useRef<HTMLInputElement>(null);

  const item = useChosenItem(diff, report, marks, query);
  const slot = item && diff.slotOf.get(item);
  const rule = query.get("rule");
  const sites = rule ? sitesByRule.get(rule) : undefined;
  const focus = slot ?? sites?.[0];
  const view = useViewport(diff, tree, sides, focus);
  const { drawing, camera, size, move, reveal } = view;
  const emphasis = useEmphasis(diff, tree, marks, drawing, item, sites);
  const panel = useFocusOnChoice(item ?? rule, searchInput);

  useEffect(() => {
    if (!focus) return;
    if (!sidesShown(diff, route.value.query).some((side) => focus.items[side])) showSides(BOTH);
    reveal(focus);
  }, [diff, focus, reveal]);

  const stops = sites ?? changes;
  const noun = sites ? "place" : "change";
  const step = (by: 1 | -1): void => {
    const next = neighbour(stops, slot, by);
    if (next) setQuery(queryFor(itemOf(next)));
  };
  const zoom = (factor: number): void => drawing && move((old) => zoomed(old, factor, drawing, size));
  const fit = (): void => drawing && move(() => fitting(drawing, size));
  useShortcuts({
    n: () => step(1),
    p: () => step(-1),
    "/": () => searchInput.current?.select(),
    u: () => view.unfoldNear(slot),
    f: () => view.foldNear(slot),
    "+": () => zoom(ZOOM_STEP),
    "=": () => zoom(ZOOM_STEP),
    "-": () => zoom(1 / ZOOM_STEP),
    "0": fit,
    Escape: () => setQuery(item ? queryFor(undefined) : { rule: undefined }),
  });

  function pick(side: Side, id: string | undefined): void {
    const member = id ? drawing?.members.get(id) : undefined;
    if (member && isGroup(member)) view.toggle(member);
    else setQuery(queryFor(member?.items[side]));
  }

  const pane = (side: Side): VNode | false =>
    sides.includes(side) && (
      <Pane
        {...{ side, drawing, emphasis, camera, size }}
        title={titles[side]}
        nodes={tree.root.tallies[side].nodes}
        onMove={move}
        onResize={view.resize}
        onPick={(id) => pick(side, id)}
      />
    );
  const place = slot ? stops.indexOf(slot) + 1 : 0;

  return (
    <div class={`graph-view ${item || rule ? "has-choice" : ""}`}>
      <div class="toolbar">
        <Search
          diff={diff}
          input={searchInput}
          onChoose={(found) => {
            if (found === item) panel.current?.focus({ preventScroll: true });
            setQuery(queryFor(found));
          }}
        />
        <div class="row stepper" hidden={!hasBoth && !sites}>
          <IconButton icon="up" label={`Previous ${noun}`} disabled={!stops.length} onClick={() => step(-1)} />
          <IconButton icon="down" label={`Next ${noun}`} disabled={!stops.length} onClick={() => step(1)} />
          <span
            class="muted figure"
            role="status"
          >{`${place ? `${count(place)} of ` : ""}${plural(stops.length, noun)}`}</span>
        </div>
        <span class="gap" />
        {hasBoth && <SideChooser titles={titles} sides={sides} onChoose={showSides} />}
        <div class="row tools">
          <IconButton icon="unfold" label="Unfold all" onClick={() => view.setAllOpen(true)} />
          <IconButton icon="fold" label="Fold all" onClick={() => view.setAllOpen(false)} />
          <IconButton icon="minus" label="Zoom out" onClick={() => zoom(1 / ZOOM_STEP)} />
          <IconButton icon="plus" label="Zoom in" onClick={() => zoom(ZOOM_STEP)} />
          <IconButton icon="fit" label="Fit the whole graph" onClick={fit} />
          <IconButton
            icon="download"
            label="Export as SVG"
            onClick={() => drawing && saveBlob(exportSvg(drawing, emphasis, titles), "graph.svg")}
          />
        </div>
      </div>
      <div class="panes" aria-busy={view.isBusy}>
        {pane(0)}
        {sides === BOTH && <Minimap {...{ drawing, emphasis, camera, size }} onMove={move} />}
        {pane(1)}
        {sides !== BOTH && <Minimap {...{ drawing, emphasis, camera, size }} onMove={move} />}
        {view.isBusy && <Loading what="Laying out…" />}
      </div>
      <aside ref={panel} class="details" aria-label="Details" tabIndex={0} key={item ?? rule}>
        {view.error && <Notice tone="bad" text={view.error} />}
        {!item && CHOOSERS.some((name) => query.has(name)) && (
          <Notice tone="plain" text="this link names no node, or one that several branches have; search for it" />
        )}
        {item && slot ? (
          <NodeDetails
            {...{ item, diff, report, marks, book, titles }}
            around={groupsAround(tree, slot)}
            onFold={view.toggle}
          />
        ) : rule ? (
          <RuleDetails name={rule} sites={sites ?? []} report={report} book={book} />
        ) : (
          <Overview {...{ diff, tree, report, marks }} />
        )}
      </aside>
    </div>
  );
}

// The address holds what is chosen (`node` and `side`, or `value`; and `rule`), so every node and rule has a link.
import type { VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { saveBlob } from "../api/client";
import type { Job, Report } from "../api/types";
import { count, plural } from "../format";
import { sideNames } from "../jobs/job";
import { setQuery } from "../router";
import { IconButton } from "../ui/Icon";
import { Loading, Notice } from "../ui/parts";
import { fitting, zoomed } from "./camera";
import { itemOf, relativesOf, type Diff, type Slot } from "./diff";
import { exportSvg } from "./exportSvg";
import { changeStops, flagsOf, producerNamed, sitesOfRules } from "./marks";
import { Minimap } from "./Minimap";
import type { Item, Side } from "./model";
import { NodeDetails } from "./NodeDetails";
import { queryFor } from "./NodeLink";
import { Overview, RuleDetails } from "./Overview";
import { Pane } from "./Pane";
import type { RuleBook } from "./RuleText";
import type { Emphasis } from "./Scene";
import { Search } from "./Search";
import { buildTree, groupsAround, isGroup, standIn, type Tree } from "./tree";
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
  /** A job that failed has only the model as it came. */
  hasBoth: boolean;
  query: URLSearchParams;
}

function useChosenItem(diff: Diff, query: URLSearchParams): Item | undefined {
  const [node, side, value] = ["node", "side", "value"].map((name) => query.get(name));
  return useMemo(() => {
    if (value) return producerNamed(diff, value);
    const models = side === "before" ? diff.models : diff.models.toReversed();
    return node ? models.map((model) => model.byKey.get(node)).find(Boolean) : undefined;
  }, [diff, node, side, value]);
}

function useEmphasis(
  diff: Diff,
  tree: Tree,
  flags: Map<Slot, string>,
  drawing?: Drawing,
  item?: Item,
  sites?: Slot[],
): Emphasis {
  return useMemo(() => {
    const drawnAs = (slot?: Slot): string => (slot && drawing ? standIn(tree, drawing.open, slot).id : "");
    return {
      selected: item && drawnAs(diff.slotOf.get(item)),
      related: new Set(item && relativesOf(diff, item).map(drawnAs)),
      sites: sites && new Set([...sites, ...sites.flatMap((site) => relativesOf(diff, itemOf(site)))].map(drawnAs)),
      flags: new Map([...flags].map(([slot, text]) => [drawnAs(slot), text])),
    };
  }, [diff, tree, flags, drawing, item, sites]);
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

export function GraphView({ job, report, diff, book, hasBoth, query }: Props): VNode {
  const titles = sideNames(job);
  const tree = useMemo(() => buildTree(diff), [diff]);
  const changes = useMemo(() => changeStops(diff, tree), [diff, tree]);
  const sitesByRule = useMemo(() => sitesOfRules(diff, report), [diff, report]);
  const flags = useMemo(() => flagsOf(diff, report), [diff, report]);
  const [sides, setSides] = useState(hasBoth ? BOTH : ALONE[0]);
  const searchInput = useRef<HTMLInputElement>(null);

  const item = useChosenItem(diff, query);
  const slot = item && diff.slotOf.get(item);
  const rule = query.get("rule");
  const sites = rule ? sitesByRule.get(rule) : undefined;
  const focus = slot ?? sites?.[0];
  const view = useViewport(diff, tree, sides, focus);
  const { drawing, camera, size, move, reveal } = view;
  const emphasis = useEmphasis(diff, tree, flags, drawing, item, sites);

  useEffect(() => {
    if (!focus) return;
    setSides((old) => (old.some((side) => focus.items[side]) ? old : BOTH));
    reveal(focus);
  }, [focus, reveal]);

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
    <div class="graph-view">
      <div class="toolbar">
        <Search diff={diff} input={searchInput} onChoose={(found) => setQuery(queryFor(found))} />
        <div class="row stepper">
          <IconButton icon="up" label={`Previous ${noun}`} disabled={!stops.length} onClick={() => step(-1)} />
          <IconButton icon="down" label={`Next ${noun}`} disabled={!stops.length} onClick={() => step(1)} />
          <span
            class="muted figure"
            role="status"
          >{`${place ? `${count(place)} of ` : ""}${plural(stops.length, noun)}`}</span>
        </div>
        <span class="gap" />
        {hasBoth && <SideChooser titles={titles} sides={sides} onChoose={setSides} />}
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
      <aside class="details" aria-label="Details" tabIndex={0} key={item ?? rule}>
        {view.error && <Notice tone="bad" text={view.error} />}
        {!item && (query.has("node") || query.has("value")) && (
          <Notice tone="plain" text="neither graph has the node in this link" />
        )}
        {item && slot ? (
          <NodeDetails
            {...{ item, diff, report, book, titles }}
            around={groupsAround(tree, slot)}
            onFold={view.toggle}
          />
        ) : rule ? (
          <RuleDetails name={rule} sites={sites ?? []} report={report} book={book} />
        ) : (
          <Overview tree={tree} report={report} flagged={[...flags.keys()]} />
        )}
      </aside>
    </div>
  );
}

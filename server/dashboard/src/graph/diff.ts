// Both sides share one layout, as the two columns of a text diff share their lines. A slot is one place in it: it holds
// a node and what became of it, or a node that only one side has.
import type { GraphJson, Job, Report } from "../api/types";
import { matchByName } from "./matching";
import { readModel, SIDES, type Item, type Model } from "./model";
import { readRecord } from "./recorded";

export interface Slot {
  id: string;
  items: [Item | undefined, Item | undefined];
  /** Grows in the order in which the models run. */
  position: number;
  /** The name of its module, if that is too small to have a frame. */
  module?: string;
}

/** How the two sides' items belong together. Whoever makes one also sets each item's `change` and `rules`. */
export interface Correspondence {
  /** `record`: the job's own. `comparison`: two models, by name. `names`: a job without a record. `alone`: no result. */
  basis: "record" | "comparison" | "names" | "alone";
  models: [Model, Model];
  /** For an item of the second side, the one whose slot it shares. */
  places: Map<Item, Item>;
  /** The same node, input or output on the other side, in both directions. */
  partners: Map<Item, Item>;
  /** The nodes of the second side that a node of the first went into, and the other way round. */
  relatives: Map<Item, Item[]>;
  /** For a folded node, those that already gave its result. */
  standIns: Map<Item, Item[]>;
}

export interface Diff extends Correspondence {
  slots: Slot[];
  slotOf: Map<Item, Slot>;
}

export function unrelated(basis: Correspondence["basis"], models: [Model, Model]): Correspondence {
  return { basis, models, places: new Map(), partners: new Map(), relatives: new Map(), standIns: new Map() };
}

function correspondence(job: Job, report: Report, first: GraphJson, second?: GraphJson): Correspondence {
  if (!second) return unrelated("alone", [readModel(first, 0), readModel({ graphs: [], nodes: [], values: [] }, 1)]);
  return (
    readRecord(report, first, second) ?? matchByName(job.kind === "verify" ? "comparison" : "names", first, second)
  );
}

export function compareGraphs(job: Job, report: Report, first: GraphJson, second?: GraphJson): Diff {
  const diff: Diff = { ...correspondence(job, report, first, second), slots: [], slotOf: new Map() };
  for (const side of SIDES) {
    let position = 0;
    for (const item of diff.models[side].items) {
      const place = diff.places.get(item);
      const shared = place && diff.slotOf.get(place);
      const partner = side ? diff.partners.get(item) : undefined;
      const near = shared ?? (partner && diff.slotOf.get(partner));
      position = shared?.position ?? Math.max(position, near?.position ?? 0) + (side ? 1 / 1024 : 1);
      const slot: Slot = shared ?? { id: `s${diff.slots.length}`, items: [undefined, undefined], position };
      if (!shared) diff.slots.push(slot);
      slot.items[side] = item;
      diff.slotOf.set(item, slot);
    }
  }
  diff.slots.sort((a, b) => a.position - b.position);
  return diff;
}

/** What stands for the slot: the later of its items. */
export function itemOf(slot: Slot): Item {
  return (slot.items[1] ?? slot.items[0]) as Item;
}

export function relativesOf(diff: Diff, item: Item): Slot[] {
  return (diff.relatives.get(item) ?? []).flatMap((relative) => diff.slotOf.get(relative) ?? []);
}

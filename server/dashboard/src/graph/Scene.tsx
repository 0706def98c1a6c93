// One side of a drawing as SVG. A change shows in the outline and in a sign, as well as in colour.
import type { VNode } from "preact";
import { clipped, count, plural } from "../format";
import { typeOf, type Change, type Item, type Side } from "./model";
import { ARROW_LENGTH, overlaps, type Box, type Rect, type Wire } from "./plan";
import { existsOn, isGroup, type Group, type Member } from "./tree";
import type { Drawing } from "./useDrawing";

export const SIGNS: Record<Change, string> = { same: "", moved: "→", changed: "~", added: "+", removed: "−" };

/** In some fonts, a longer label would not fit its box. */
const LONG_LABEL = 18;

export interface Emphasis {
  /** By the id of what is drawn, which for a hidden node is its folded group. */
  selected?: string;
  related: Set<string>;
  /** If there is a rule in focus, everything else fades. */
  sites?: Set<string>;
  flags: Map<string, string>;
  /** Of the second side. */
  tags: Map<string, Tag>;
}

/** A word on a node's type, and a share that is drawn as a bar along its foot. */
export interface Tag {
  text: string;
  share?: number;
}

export interface SceneProps {
  drawing: Drawing;
  side: Side;
  /** Only what touches this is drawn. */
  window: Rect;
  detail: "full" | "shapes" | "frames";
  emphasis: Emphasis;
}

function caption(item: Item, module?: string): string {
  const shape = typeOf(item).replace(/^float(?=\[[^\]])/, "");
  return module && shape.length + module.length < 26 ? `${module} ${shape}` : shape;
}

function ItemShape({ box, item, module, hasText }: { box: Box; item: Item; module?: string; hasText: boolean }): VNode {
  const middle = box.width / 2;
  const label = clipped(item.node?.op ?? item.name, 24);
  const squeezed = { textLength: box.width - 16, lengthAdjust: "spacingAndGlyphs" };
  return (
    <>
      <rect class="body" width={box.width} height={box.height} rx={item.node ? 7 : box.height / 2} />
      {hasText && (
        <>
          <title>{`${item.name}${item.change === "same" ? "" : ` (${item.change})`}`}</title>
          <text class="label" x={middle} y={box.height / 2 - 2} {...(label.length > LONG_LABEL && squeezed)}>
            {label}
          </text>
          <text class="caption" x={middle} y={box.height / 2 + 11}>
            {clipped(caption(item, module), 26)}
          </text>
          {item.change !== "same" && (
            <g class="sign">
              <circle r={7} cx={2} cy={2} />
              <text x={2} y={6}>
                {SIGNS[item.change]}
              </text>
            </g>
          )}
        </>
      )}
    </>
  );
}

function TagShape({ box, tag: { text, share } }: { box: Box; tag: Tag }): VNode {
  const width = 10 + 5.6 * text.length;
  return (
    <g class="tag">
      {share !== undefined && <rect x={6} y={box.height - 4} width={share * (box.width - 12)} height={3} rx={1.5} />}
      <rect x={box.width - width + 4} y={-7} width={width} height={14} rx={7} />
      <text x={box.width + 4 - width / 2} y={3.5}>
        {text}
      </text>
    </g>
  );
}

/** Of a folded group: "removed" or "added" if all its nodes are. */
function wholeChange({ tallies }: Group, side: Side): string {
  const change = side ? "added" : "removed";
  return tallies[1 - side]?.nodes || tallies[side][change] < tallies[side].nodes ? "" : change;
}

function Counts({ group, side }: { group: Group; side: Side }): VNode {
  const tally = group.tallies[side];
  return (
    <>
      {plural(tally.nodes, "node")}
      {(["removed", "added", "changed", "moved"] as const).map(
        (change) =>
          tally[change] > 0 && (
            <tspan key={change} class={change} dx={7}>
              {SIGNS[change] + count(tally[change])}
            </tspan>
          ),
      )}
    </>
  );
}

function FoldedShape({ box, group, side, hasText }: { box: Box; group: Group; side: Side; hasText: boolean }): VNode {
  return (
    <>
      <rect class="stack" x={5} y={4} width={box.width - 10} height={box.height - 4} rx={8} />
      <rect class="body" width={box.width} height={box.height - 4} rx={8} />
      {hasText && (
        <>
          <title>{`Unfold ${group.label}`}</title>
          <path class="chevron" d="M13 18l4 4-4 4" />
          <text class="label" x={27} y={19}>
            {clipped(group.label, 22)}
          </text>
          <text class="caption" x={27} y={34}>
            <Counts group={group} side={side} />
          </text>
        </>
      )}
    </>
  );
}

function FrameHeading({ box, group }: { box: Box; group: Group }): VNode {
  return (
    <g class="heading" data-id={box.id} transform={`translate(${box.x} ${box.y})`}>
      <title>{`Fold ${group.label}`}</title>
      <rect width={box.width} height={26} rx={10} />
      <path class="chevron" d="M11 12l4 4 4-4" />
      <text x={26} y={18}>
        {clipped(group.label, Math.floor((box.width - 36) / 6.5))}
      </text>
    </g>
  );
}

function Shape({ box, member, side, detail, emphasis }: { box: Box; member: Member } & SceneProps): VNode {
  const transform = `translate(${box.x} ${box.y})`;
  if (!existsOn(member, side))
    return <rect class="gap" transform={transform} width={box.width} height={box.height} rx={7} />;
  const item = isGroup(member) ? undefined : member.items[side];
  const flag = emphasis.flags.get(box.id);
  const tag = side ? emphasis.tags.get(box.id) : undefined;
  const classes = [
    item ? `${item.kind} ${item.change}` : isGroup(member) && `folded ${wholeChange(member, side)}`,
    emphasis.selected === box.id && "selected",
    emphasis.related.has(box.id) && "related",
    emphasis.sites && (emphasis.sites.has(box.id) ? "site" : "faded"),
    flag && "flagged",
  ];
  return (
    <g class={`box ${classes.filter(Boolean).join(" ")}`} data-id={box.id} transform={transform}>
      <rect
        class="halo"
        x={-4}
        y={-4}
        width={box.width + 8}
        height={box.height + 8}
        rx={item && !item.node ? 22 : 11}
      />
      {item && !isGroup(member) && (
        <ItemShape box={box} item={item} module={member.module} hasText={detail === "full"} />
      )}
      {isGroup(member) && <FoldedShape box={box} group={member} side={side} hasText={detail === "full"} />}
      {tag && detail === "full" && <TagShape box={box} tag={tag} />}
      {flag && (
        <g class="flag" transform={`translate(${box.width - 84} -13)`}>
          <rect width={98} height={17} rx={8.5} />
          <text x={49} y={12}>
            {flag}
          </text>
        </g>
      )}
    </g>
  );
}

function WireShape({ wire, drawing, side, emphasis: { selected } }: { wire: Wire } & SceneProps): VNode {
  const isGap = (id = ""): boolean => drawing.passages.has(id) && !existsOn(drawing.members.get(id) as Member, side);
  const source = isGap(wire.from) ? drawing.passages.get(wire.from) : wire.from;
  const target = drawing.boxOf.get(wire.to ?? "");
  const goesThrough = target && isGap(wire.to);
  return (
    <g class={selected && (source === selected || wire.to === selected) ? "wire lit" : "wire"}>
      <path d={goesThrough ? `${wire.path}V${target.y + target.height}` : wire.path} />
      {target && !goesThrough && (
        <path class="tip" d={`M${Math.round(target.x + target.width / 2)} ${target.y}l-3.5 ${-ARROW_LENGTH}h7z`} />
      )}
    </g>
  );
}

export function Scene(props: SceneProps): VNode {
  const { drawing, side, window, detail } = props;
  const boxes = drawing.boxes.flatMap((box) => {
    const member = overlaps(box, window) && drawing.members.get(box.id);
    return member ? { box, member } : [];
  });
  const frames = boxes.filter(({ box }) => box.isFrame);
  const wires =
    detail === "frames" ? [] : drawing.wires.filter((wire) => wire.sides & (1 << side) && overlaps(wire, window));
  const shapes = detail === "frames" ? [] : boxes.filter(({ box }) => !box.isFrame);
  return (
    <g class="scene">
      <g>
        {frames.map(({ box, member }) => (
          <rect
            key={box.id}
            class={existsOn(member, side) && isGroup(member) ? `frame ${member.kind}` : "gap"}
            x={box.x}
            y={box.y}
            width={box.width}
            height={box.height}
            rx={10}
          />
        ))}
      </g>
      <g>
        {shapes.map((shape) => !existsOn(shape.member, side) && <Shape key={shape.box.id} {...props} {...shape} />)}
      </g>
      <g>
        {wires.map((wire) => (
          <WireShape key={wire.id} {...props} wire={wire} />
        ))}
      </g>
      <g>
        {detail === "full" &&
          frames.map(({ box, member }) => isGroup(member) && <FrameHeading key={box.id} box={box} group={member} />)}
      </g>
      <g>{shapes.map((shape) => existsOn(shape.member, side) && <Shape key={shape.box.id} {...props} {...shape} />)}</g>
    </g>
  );
}

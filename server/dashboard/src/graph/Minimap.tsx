// The whole drawing, squeezed into a strip like an editor's overview.
import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { useStore } from "../store";
import { theme } from "../theme";
import { visibleRect, type Camera, type Size } from "./camera";
import { itemOf } from "./diff";
import type { Change } from "./model";
import type { Emphasis } from "./Scene";
import { isGroup, type Member } from "./tree";
import type { Drawing } from "./useDrawing";

const CANVAS = { width: 96, height: 1600 };
const LARGEST_SCALE = 0.3;
/** Later ones are painted over earlier ones. */
const COLOURS = {
  same: "--line-strong",
  removed: "--bad-mark",
  moved: "--moved-mark",
  changed: "--warn-mark",
  added: "--good-mark",
  site: "--accent",
};

function changeOf(member: Member): Change {
  if (!isGroup(member)) return itemOf(member).change;
  const [before, after] = member.tallies;
  return after.added || after.changed ? "changed" : before.removed ? "removed" : after.moved ? "moved" : "same";
}

function paint(canvas: HTMLCanvasElement, drawing: Drawing, sites?: Set<string>): void {
  const context = canvas.getContext("2d");
  if (!context) return;
  const [across, down] = [CANVAS.width / drawing.width, CANVAS.height / drawing.height];
  const paths = new Map(Object.keys(COLOURS).map((kind) => [kind, new Path2D()]));
  for (const { id, x, y, width, height, isFrame } of drawing.boxes) {
    const member = drawing.members.get(id);
    if (!member || isFrame) continue;
    const kind = sites ? (sites.has(id) ? "site" : "same") : changeOf(member);
    const thickness = Math.max(2, height * down * 0.8);
    paths.get(kind)?.rect(x * across, (y + height / 2) * down - thickness / 2, Math.max(4, width * across), thickness);
  }
  context.clearRect(0, 0, CANVAS.width, CANVAS.height);
  for (const [kind, colour] of Object.entries(COLOURS)) {
    context.fillStyle = getComputedStyle(canvas).getPropertyValue(colour);
    context.fill(paths.get(kind) ?? new Path2D());
  }
}

interface Props {
  drawing?: Drawing;
  emphasis: Emphasis;
  camera: Camera;
  size: Size;
  onMove: (change: (camera: Camera) => Camera) => void;
}

export function Minimap({ drawing, emphasis: { sites }, camera, size, onMove }: Props): VNode {
  const canvas = useRef<HTMLCanvasElement>(null);
  const colours = useStore(theme);
  useEffect(() => {
    if (canvas.current && drawing) paint(canvas.current, drawing, sites);
  }, [drawing, sites, colours]);

  function jump(event: PointerEvent): void {
    const strip = canvas.current?.getBoundingClientRect();
    if (!strip || !drawing || event.buttons !== 1) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    const share = (offset: number, length: number): number => Math.max(0, Math.min(1, offset / length));
    const isAllAcross = drawing.width * camera.scale <= size.width;
    const x = drawing.width * (isAllAcross ? 0.5 : share(event.x - strip.left, strip.width));
    onMove((old) => ({ ...old, x, y: drawing.height * share(event.y - strip.top, strip.height) }));
  }

  const seen = visibleRect(camera, size);
  const inset = (gap: number, length = 1): string => `${100 * Math.max(0, gap / length)}%`;
  const frame = drawing && {
    top: inset(seen.y, drawing.height),
    bottom: inset(drawing.height - seen.y - seen.height, drawing.height),
    left: inset(seen.x, drawing.width),
    right: inset(drawing.width - seen.x - seen.width, drawing.width),
  };
  return (
    <div class="minimap" role="img" aria-label="Minimap" onPointerDown={jump} onPointerMove={jump}>
      <div style={{ maxHeight: (drawing?.height ?? 0) * LARGEST_SCALE }}>
        <canvas ref={canvas} {...CANVAS} />
        {frame && <span class="seen" style={frame} />}
      </div>
    </div>
  );
}

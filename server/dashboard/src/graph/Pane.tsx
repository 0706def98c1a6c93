import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { plural } from "../format";
import { panned, visibleRect, zoomed, type Camera, type Size } from "./camera";
import type { Side } from "./model";
import { Scene, type Emphasis } from "./Scene";
import type { Drawing } from "./useDrawing";

/** A press that moves less than this many pixels is a click. */
const CLICK_SLACK = 4;
const ARROW_STEP = 80;
const ARROWS: Record<string, [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

interface Props {
  side: Side;
  title: string;
  nodes: number;
  drawing?: Drawing;
  emphasis: Emphasis;
  camera: Camera;
  size: Size;
  onMove: (change: (camera: Camera) => Camera) => void;
  onResize: (size: Size) => void;
  onPick: (id: string | undefined) => void;
}

/** The scene covers whole tiles around the view, so that most steps of a pan only move it. */
function useScene({ drawing, side, emphasis, camera, size }: Props): VNode | undefined {
  const seen = visibleRect(camera, size);
  const tile = 2 ** Math.ceil(Math.log2(200 / camera.scale));
  const [x, y] = [Math.floor(seen.x / tile) * tile - 20, Math.floor(seen.y / tile) * tile - 20];
  const [width, height] = [
    (Math.ceil(seen.width / tile) + 1) * tile + 40,
    (Math.ceil(seen.height / tile) + 1) * tile + 40,
  ];
  const isCrowded = (drawing?.boxes.length ?? 0) > 1500;
  const detail = camera.scale > 0.3 ? "full" : camera.scale > 0.04 || !isCrowded ? "shapes" : "frames";
  return useMemo(
    () =>
      drawing && (
        <Scene drawing={drawing} side={side} emphasis={emphasis} detail={detail} window={{ x, y, width, height }} />
      ),
    [drawing, side, emphasis, detail, x, y, width, height],
  );
}

export function Pane(props: Props): VNode {
  const { title, nodes, drawing, camera, size, onMove, onResize, onPick } = props;
  const surface = useRef<HTMLDivElement>(null);
  const pointers = useRef(new Map<number, { x: number; y: number }>());
  const press = useRef<{ id?: string; travel: number }>();
  const scene = useScene(props);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(
      ([entry]) => entry && onResize({ width: entry.contentRect.width, height: entry.contentRect.height }),
    );
    if (surface.current) observer.observe(surface.current);
    return () => observer.disconnect();
  }, [onResize]);

  function pan(right: number, down: number): void {
    if (drawing) onMove((old) => panned(old, right, down, drawing));
  }

  function zoom(factor: number, at: { x: number; y: number }): void {
    const { left = 0, top = 0 } = surface.current?.getBoundingClientRect() ?? {};
    const offset = { x: at.x - left - size.width / 2, y: at.y - top - size.height / 2 };
    if (drawing) onMove((old) => zoomed(old, factor, drawing, size, offset));
  }

  function onPointerDown(event: PointerEvent): void {
    if (event.button !== 0) return;
    const id = (event.target as Element).closest<SVGElement>("[data-id]")?.dataset.id;
    press.current = { id, travel: pointers.current.size ? Infinity : 0 };
    pointers.current.set(event.pointerId, { x: event.x, y: event.y });
    surface.current?.setPointerCapture(event.pointerId);
  }

  function onPointerMove({ pointerId, x, y }: PointerEvent): void {
    const last = pointers.current.get(pointerId);
    if (!last || !press.current) return;
    const other = [...pointers.current].find(([id]) => id !== pointerId)?.[1];
    pointers.current.set(pointerId, { x, y });
    press.current.travel += Math.hypot(x - last.x, y - last.y);
    if (other)
      zoom(Math.hypot(x - other.x, y - other.y) / Math.max(1, Math.hypot(last.x - other.x, last.y - other.y)), other);
    else pan(last.x - x, last.y - y);
  }

  function onPointerUp({ pointerId }: PointerEvent): void {
    if (pointers.current.delete(pointerId) && press.current && press.current.travel < CLICK_SLACK)
      onPick(press.current.id);
  }

  function onWheel(event: WheelEvent): void {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    if (event.ctrlKey || event.metaKey) zoom(2 ** (-Math.max(-40, Math.min(40, event.deltaY * pixels)) / 100), event);
    else pan(event.deltaX * pixels, event.deltaY * pixels);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const direction = ARROWS[event.key];
    if (!direction || event.altKey || event.metaKey) return;
    event.preventDefault();
    pan(direction[0] * ARROW_STEP, direction[1] * ARROW_STEP);
  }

  return (
    <section class="pane" aria-label={title}>
      <h2>
        {title} <span class="muted">{plural(nodes, "node")}</span>
      </h2>
      <div
        ref={surface}
        class="surface"
        role="img"
        tabIndex={0}
        aria-label={`${title} graph. Arrow keys pan; search, or next change, chooses a node.`}
        {...{ onPointerDown, onPointerMove, onPointerUp, onWheel, onKeyDown }}
        onPointerCancel={({ pointerId }) => pointers.current.delete(pointerId)}
      >
        <svg aria-hidden="true">
          <g
            transform={`translate(${size.width / 2} ${size.height / 2}) scale(${camera.scale}) translate(${-camera.x} ${-camera.y})`}
          >
            {scene}
          </g>
        </svg>
      </div>
    </section>
  );
}

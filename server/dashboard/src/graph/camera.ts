import type { Rect } from "./plan";

/** The point of the drawing at the middle of a pane, and pixels for each of its units. All panes share one. */
export interface Camera {
  x: number;
  y: number;
  scale: number;
}

export interface Size {
  width: number;
  height: number;
}

const LARGEST_SCALE = 2.5;
const READABLE_SCALE = 0.75;
const MARGIN = 16;

export function visibleRect({ x, y, scale }: Camera, pane: Size): Rect {
  const [width, height] = [pane.width / scale, pane.height / scale];
  return { x: x - width / 2, y: y - height / 2, width, height };
}

export function fitting(whole: Rect, pane: Size): Camera {
  const scale = Math.min(1, (pane.width - 2 * MARGIN) / whole.width, (pane.height - 2 * MARGIN) / whole.height);
  return { x: whole.x + whole.width / 2, y: whole.y + whole.height / 2, scale: Math.max(scale, 1e-5) };
}

/** The top of the drawing, as wide as can still be read, with `x` in sight. */
export function atTop(whole: Rect, pane: Size, x: number): Camera {
  const fits = Math.min(1, (pane.width - 2 * MARGIN) / whole.width);
  const scale = Math.max(READABLE_SCALE, fits);
  return { x: fits < scale ? x : whole.width / 2, y: Math.min(whole.height, pane.height / scale) / 2, scale };
}

function around(a: Rect, b: Rect): Rect {
  const [x, y] = [Math.min(a.x, b.x), Math.min(a.y, b.y)];
  return {
    x,
    y,
    width: Math.max(a.x + a.width, b.x + b.width) - x,
    height: Math.max(a.y + a.height, b.y + b.height) - y,
  };
}

/** Brings `chosen` into sight, and `related` too if all of it fits. What is well in sight already does not move. */
export function showing(chosen: Rect, related: Rect[], camera: Camera, pane: Size): Camera {
  const scale = Math.max(camera.scale, READABLE_SCALE);
  const all = related.reduce(around, chosen);
  const box = all.width * scale <= pane.width && all.height * scale <= pane.height ? all : chosen;
  const seen = visibleRect(camera, { width: pane.width, height: pane.height * 0.8 });
  const isAcross = scale === camera.scale && box.x >= seen.x && box.x + box.width <= seen.x + seen.width;
  const isDown = scale === camera.scale && box.y >= seen.y && box.y + box.height <= seen.y + seen.height;
  if (isAcross && isDown) return camera;
  return { x: isAcross ? camera.x : box.x + box.width / 2, y: box.y + box.height / 2, scale };
}

/** By pixels. The drawing cannot be lost: the middle of the pane stays on it. */
export function panned(camera: Camera, right: number, down: number, whole: Rect): Camera {
  const within = (value: number, most: number): number => Math.max(0, Math.min(value, most));
  return {
    ...camera,
    x: within(camera.x + right / camera.scale, whole.width),
    y: within(camera.y + down / camera.scale, whole.height),
  };
}

/** About the point that lies `offset` pixels from the middle of the pane. */
export function zoomed(camera: Camera, factor: number, whole: Rect, pane: Size, offset = { x: 0, y: 0 }): Camera {
  const scale = Math.min(LARGEST_SCALE, Math.max(camera.scale * factor, Math.min(0.3, fitting(whole, pane).scale)));
  const shift = 1 / camera.scale - 1 / scale;
  return { x: camera.x + offset.x * shift, y: camera.y + offset.y * shift, scale };
}

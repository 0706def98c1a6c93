// What the layout worker is asked, and what it answers. Nothing here knows about models.

export const FRAME_HEADER = 30;
export const ARROW_LENGTH = 6;

export interface PlannedBox {
  id: string;
  width: number;
  height: number;
  /** Only a frame has these, and its size follows from them. */
  children?: PlannedBox[];
}

export interface PlannedLink {
  from: string;
  to: string;
  /** A bit for each side that has it. */
  sides: number;
}

export interface Plan {
  root: PlannedBox;
  links: PlannedLink[];
}

export interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Box extends Rect {
  id: string;
  isFrame: boolean;
}

/** The part of one or more links that lies in one frame. The rectangle bounds it. */
export interface Wire extends Rect {
  id: number;
  path: string;
  sides: number;
  from: string;
  /** The box that it points at, unless it goes on in another frame. */
  to?: string;
}

export interface Layout extends Rect {
  /** A frame comes before what it holds. */
  boxes: Box[];
  wires: Wire[];
}

export function overlaps(a: Rect, b: Rect): boolean {
  return a.x <= b.x + b.width && b.x <= a.x + a.width && a.y <= b.y + b.height && b.y <= a.y + a.height;
}

import type { VNode } from "preact";

const CIRCLE = "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15z";

const PATHS = {
  check: "M4.5 10.5l3.5 3.5 7.5-8",
  near: "M3.5 8c2-3 4.5-1.5 6.5-.5s4.5 2 6.5-1M3.5 13.5c2-3 4.5-1.5 6.5-.5s4.5 2 6.5-1",
  chart: "M3 3v14h14M6.5 13l3.5-4.5 2.5 2.5L17 5",
  cross: "M5 5l10 10M15 5L5 15",
  warning: "M10 3l8 14H2zM10 8.5v3.5M10 14.4v.1",
  info: `${CIRCLE}M10 9.5v4M10 6.6v.1`,
  clock: `${CIRCLE}M10 6v4l2.5 2`,
  stop: `${CIRCLE}M4.8 4.8l10.4 10.4`,
  upload: "M10 13V3M6 7l4-4 4 4M3 13v4h14v-4",
  download: "M10 3v10M6 9l4 4 4-4M3 13v4h14v-4",
  file: "M5 2.5h6l4 4v11H5zM11 2.5v4h4",
  copy: "M7 7h10v10H7zM4.5 13H3V3h10v1.5",
  again: "M16.5 10a6.5 6.5 0 1 1-2-4.7M15 2v3.8h-3.8",
  trash: "M3.5 5.5h13M8 5.5V3h4v2.5M5.5 5.5L6 17h8l.5-11.5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
  up: "M5 12.5l5-5 5 5",
  down: "M5 7.5l5 5 5-5",
  arrow: "M4 10h12M11.5 5.5L16 10l-4.5 4.5",
  plus: "M10 4.5v11M4.5 10h11",
  minus: "M4.5 10h11",
  fit: "M3 7V3h4M13 3h4v4M17 13v4h-4M7 17H3v-4",
  unfold: "M6 7l4-4 4 4M6 13l4 4 4-4",
  fold: "M6 3.5l4 4 4-4M6 16.5l4-4 4 4",
  sun: "M10 6.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM10 2v1.5M10 16.5V18M2 10h1.5M16.5 10H18M4.3 4.3l1.1 1.1M14.6 14.6l1.1 1.1M4.3 15.7l1.1-1.1M14.6 5.4l1.1-1.1",
  moon: "M16.5 11.5a6.8 6.8 0 1 1-8-8 5.8 5.8 0 0 0 8 8z",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton(props: { icon: IconName; label: string; onClick: () => void; disabled?: boolean }): VNode {
  return (
    <button
      type="button"
      class="quiet square"
      title={props.label}
      aria-label={props.label}
      onClick={props.onClick}
      disabled={props.disabled}
    >
      <Icon name={props.icon} />
    </button>
  );
}

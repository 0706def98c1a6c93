// A line chart. Places are percentages, so it takes any width while its text keeps its size.
import type { VNode } from "preact";

export interface Point {
  x: number;
  /** One that is not finite breaks the line, and is marked at the top. */
  y: number;
  title: string;
  kind?: string;
  href?: string;
}

export interface Axis {
  from: number;
  to: number;
  ticks: { at: number; text: string }[];
}

interface Props {
  label: string;
  series: { kind?: string; points: Point[] }[];
  across: Axis;
  up: Axis;
  limit?: { x?: number; y?: number; text: string };
}

/** From 0 to a round number that holds all the values. */
export function ticksUpTo(values: number[], text: (value: number) => string): Axis {
  const most = values.filter(Number.isFinite).reduce((a, b) => Math.max(a, b), 0) || 1;
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * ([1, 2, 2.5, 5].find((factor) => 4 * factor * power >= most) ?? 10);
  const steps = Math.ceil(most / step - 1e-9);
  const ticks = Array.from({ length: steps + 1 }, (_, index) => ({ at: index * step, text: text(index * step) }));
  return { from: 0, to: steps * step, ticks };
}

function share({ from, to }: Axis, value: number): number {
  return Number.isFinite(value) ? (value - from) / (to - from) : 1;
}

export function Plot({ label, series, across, up, limit }: Props): VNode {
  const left = (x: number): string => `${100 * share(across, x)}%`;
  const top = (y: number): string => `${100 * (1 - share(up, y))}%`;
  const rule = (y: number): Record<string, string> => ({ x1: "0", x2: "100%", y1: top(y), y2: top(y) });

  function mark({ x, y, title, kind = "", href }: Point, index: number): VNode {
    const dot = (
      <circle key={index} class={kind} cx={left(x)} cy={top(y)} r={kind.includes("large") ? 7 : 4}>
        <title>{title}</title>
      </circle>
    );
    // The table beside a chart has the same links, for the keyboard.
    return href ? (
      <a key={index} href={href} tabindex={-1} aria-hidden="true">
        {dot}
      </a>
    ) : (
      dot
    );
  }

  return (
    <div class="plot-area" role="figure" aria-label={label}>
      <svg>
        {up.ticks.map(({ at, text }) => (
          <g key={at} class="tick-up">
            <line {...rule(at)} />
            <text x={-8} y={top(at)} dy={4}>
              {text}
            </text>
          </g>
        ))}
        {across.ticks.map(({ at, text }) => (
          <text key={at} class="tick-across" x={left(at)} y="100%" dy={18}>
            {text}
          </text>
        ))}
        {limit && (
          <g class="limit">
            <line
              {...(limit.x === undefined
                ? rule(limit.y ?? 0)
                : { x1: left(limit.x), x2: left(limit.x), y1: "0", y2: "100%" })}
            />
            <text
              x={limit.x === undefined ? "100%" : left(limit.x)}
              y={limit.y === undefined ? 0 : top(limit.y)}
              dy={-5}
            >
              {limit.text}
            </text>
          </g>
        )}
        {series.map(({ kind = "", points }) => (
          <g key={kind} class={`series ${kind}`}>
            {points.map(({ x, y }, index) => {
              const last = points[index - 1];
              const isJoined = last && Number.isFinite(last.y + y);
              return isJoined && <line key={index} x1={left(last.x)} y1={top(last.y)} x2={left(x)} y2={top(y)} />;
            })}
            {points.map(mark)}
          </g>
        ))}
      </svg>
    </div>
  );
}

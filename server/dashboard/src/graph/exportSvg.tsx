import { render } from "preact";
import type { Side } from "./model";
import { Scene, type Emphasis } from "./Scene";
import type { Drawing } from "./useDrawing";

const [MARGIN, TITLE_HEIGHT] = [24, 36];
const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray", "stroke-linejoin", "opacity"];
const TYPE = ["font-family", "font-size", "font-weight", "text-anchor", "text-decoration", "paint-order"];

/** Writes the style sheet's effect into attributes, which every SVG program reads. Equal ancestry gives equal style. */
function inlineStyles(
  element: Element,
  ancestry: string,
  known: Map<string, string[][]>,
  found: [Element, string[][]][],
): void {
  const key = `${ancestry}>${element.tagName}.${element.getAttribute("class")}`;
  if (!known.has(key)) {
    const style = getComputedStyle(element);
    const names = ["text", "tspan"].includes(element.tagName)
      ? [...PAINT, ...TYPE]
      : element.tagName === "g"
        ? ["opacity"]
        : PAINT;
    known.set(
      key,
      names.map((name) => [name, style.getPropertyValue(name).replace("rgba(0, 0, 0, 0)", "none")]),
    );
  }
  if (element.tagName !== "title") found.push([element, known.get(key) ?? []]);
  for (const child of element.children) inlineStyles(child, key, known, found);
}

/** The whole drawing as it is folded now, with its sides next to one another. */
export function exportSvg(drawing: Drawing, emphasis: Emphasis, titles: [string, string]): Blob {
  const left = (index: number): number => MARGIN + index * (drawing.width + MARGIN);
  const [width, height] = [left(drawing.sides.length), drawing.height + TITLE_HEIGHT + MARGIN];
  const stage = document.body.appendChild(Object.assign(document.createElement("div"), { hidden: true }));
  render(
    <svg viewBox={`0 0 ${width} ${height}`} width={width} height={height}>
      <g class="scene">
        <rect class="backdrop" width={width} height={height} />
      </g>
      {drawing.sides.map((side: Side, index) => (
        <g key={side} class="scene" transform={`translate(${left(index)} ${TITLE_HEIGHT})`}>
          <text class="title">{titles[side]}</text>
          <Scene drawing={drawing} side={side} window={drawing} detail="full" emphasis={emphasis} />
        </g>
      ))}
    </svg>,
    stage,
  );
  const svg = stage.firstElementChild as Element;
  const styled: [Element, string[][]][] = [];
  inlineStyles(svg, "", new Map(), styled);
  stage.remove();
  for (const [element, styles] of styled)
    for (const [name = "", value = ""] of styles) element.setAttribute(name, value);
  // XML cannot hold a control character, though a name can.
  const text = new XMLSerializer().serializeToString(svg).replace(/[\p{Cc}\uFFFE\uFFFF]/gu, "\uFFFD");
  render(null, stage);
  return new Blob([text], { type: "image/svg+xml" });
}

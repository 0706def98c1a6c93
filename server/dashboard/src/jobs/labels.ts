// Labels as the API takes them in one text: pairs with commas between, or JSON where a comma would mislead.

export type Labels = Record<string, string>;

export function labelsText(labels: Labels): string {
  const pairs = Object.entries(labels);
  const isPlain = pairs.every(
    ([key, value]) => !/[=,{[]/.test(key) && !/,/.test(value) && key + value === key.trim() + value.trim(),
  );
  return isPlain ? pairs.map((pair) => pair.join("=")).join(", ") : JSON.stringify(labels);
}

function pairsIn(text: string): [string, unknown][] {
  if (!text.trim().startsWith("{"))
    return text
      .split(",")
      .filter((item) => item.trim())
      .map((item) => [item.split("=", 1)[0]?.trim() ?? "", /=(.*)/s.exec(item)?.[1]?.trim()]);
  try {
    return Object.entries(JSON.parse(text) as object);
  } catch {
    return [];
  }
}

/** Undefined unless the text is one or more labels. */
export function labelsOf(text: string): Labels | undefined {
  const pairs = pairsIn(text);
  const isValid = pairs.length > 0 && pairs.every(([key, value]) => key && typeof value === "string");
  return isValid ? (Object.fromEntries(pairs) as Labels) : undefined;
}

// A seed, or an index in an edit, can have more digits than a number holds. Such an integer is a bigint here.

const exact = JSON as { rawJSON?: (text: string) => unknown };

function keepDigits(_: string, value: unknown, context?: { source?: string }): unknown {
  const isLarge = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "");
  return isLarge ? BigInt(context?.source ?? value) : value;
}

export function parseExactly<T>(text: string): T {
  return JSON.parse(text, /[^\d.]\d{16}/.test(text) ? keepDigits : undefined) as T;
}

export function jsonText(value: unknown, indent?: number): string {
  return JSON.stringify(
    value,
    (_, item: unknown) => (typeof item === "bigint" ? exact.rawJSON?.(String(item)) : item),
    indent,
  );
}

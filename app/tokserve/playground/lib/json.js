// Reading and writing people's JSON.

/** Numbers keep their spelling: a chat template prints `1.0` and `1` differently, and so they give different ids. */
export function parseJson(text) {
  const respelled = (value, source) => typeof value === "number" && source && source !== String(value);
  return JSON.parse(text.trim(), (_, value, { source } = {}) =>
    respelled(value, source) ? JSON.rawJSON(source) : value,
  );
}

const isNested = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

export const isObject = (value) => isNested(value) && !Array.isArray(value);

/** Indented JSON in which a list of plain values stays on one line. `words` respells true, false and null. */
export function literal(value, step = "  ", indent = "", words = {}) {
  if (!isNested(value)) return words[JSON.stringify(value)] ?? JSON.stringify(value);
  const inner = (item) => literal(item, step, indent + step, words);
  const block = (open, items, close) =>
    items.length
      ? `${open}\n${items.map((item) => indent + step + item).join(",\n")}\n${indent}${close}`
      : open + close;
  if (Array.isArray(value)) {
    return value.some(isNested) ? block("[", value.map(inner), "]") : `[${value.map(inner).join(", ")}]`;
  }
  const fields = Object.entries(value).filter(([, item]) => item !== undefined);
  return block(
    "{",
    fields.map(([name, item]) => `${JSON.stringify(name)}: ${inner(item)}`),
    "}",
  );
}

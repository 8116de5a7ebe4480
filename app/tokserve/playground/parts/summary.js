// The figures above a result, and the pager below it.

import { h } from "../lib/dom.js";
import { characters, number, utf8 } from "../lib/format.js";

/** `{ Tokens: 12 }` as large figures. */
export function figures(values) {
  const figure = ([name, value]) =>
    h("div", h("dt", name), h("dd", { "data-figure": name }, typeof value === "number" ? number(value) : value));
  return h("dl.figures", Object.entries(values).map(figure));
}

export const sizeOf = (text) => ({ Characters: characters(text), Bytes: utf8(text).length });

/** Null if everything fits on one page. With an `id`, its buttons keep the focus when it is drawn again. */
export function pager({ id, noun, offset, size, total, onMove }) {
  if (total <= size && !offset) return null;
  const last = Math.max(0, Math.ceil(total / size) - 1) * size;
  // Not `disabled`, which would drop the keyboard's focus on reaching an end.
  const button = (name, sign, target) =>
    h(
      "button.button.quiet",
      {
        type: "button",
        id: `${id}-${name.toLowerCase()}`,
        "aria-label": `${name} page`,
        "aria-disabled": String(target === offset),
        onclick: () => target !== offset && onMove(target),
      },
      sign,
    );
  return h(
    "div.row.pager",
    h(
      "span.muted",
      `${noun} ${number(Math.min(offset + 1, total))}–${number(Math.min(offset + size, total))} of ${number(total)}`,
    ),
    h("span.spacer"),
    button("First", "«", 0),
    button("Previous", "‹", Math.min(last, Math.max(0, offset - size))),
    button("Next", "›", offset + size < total ? offset + size : offset),
    button("Last", "»", last),
  );
}

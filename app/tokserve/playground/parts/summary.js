// The figures above a result, and the headings in it.

import { h } from "../lib/dom.js";
import { characters, number, utf8 } from "../lib/format.js";

/** `{ Tokens: 12 }` as large figures. */
export function figures(values) {
  const figure = ([name, value]) =>
    h("div", h("dt", name), h("dd", { "data-figure": name }, typeof value === "number" ? number(value) : value));
  return h("dl.figures", Object.entries(values).map(figure));
}

export const sizeOf = (text) => ({ Characters: characters(text), Bytes: utf8(text).length });

/** A label, with buttons at the other end of its line. */
export const heading = (label, ...buttons) => h("div.row", h("span.label", label), h("span.spacer"), buttons);

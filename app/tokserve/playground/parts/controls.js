// Labelled controls, each bound to one name in the state. An empty string there means "the default".

import { h } from "../lib/dom.js";
import { state, update } from "../lib/state.js";

/** A flag or a number in the state as a request's field: undefined, and so left out, when it is not set. */
export const flag = (name) => (state[name] ? state[name] === "true" : undefined);
export const amount = (name) => (state[name] ? Number(state[name]) : undefined);

export function textArea(name, label, attributes = {}) {
  return field(label, h("textarea", { ...binding(name), dir: "auto", rows: 8, spellcheck: "false", ...attributes }));
}

export function input(name, label, attributes = {}) {
  return field(label, h("input", { ...binding(name), autocomplete: "off", spellcheck: "false", ...attributes }));
}

export function numberInput(name, label, placeholder, min = 1) {
  return input(name, label, { type: "number", inputmode: "numeric", min, placeholder });
}

/** `choices` maps values to their labels. `fallback` is the one in force while the state has none. */
export function select(name, label, choices, fallback, attributes = {}) {
  const chosen = state[name] || fallback;
  const options = Object.entries(choices).map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return field(label, h("select", { ...binding(name), value: null, ...attributes }, options));
}

export function checkbox(name, label, fallback, { redraw = false } = {}) {
  const onchange = (event) => update({ [name]: String(event.target.checked) }, { redraw });
  return h("label.check", h("input", { id: name, type: "checkbox", checked: flag(name) ?? fallback, onchange }), label);
}

function binding(name) {
  return { id: name, value: state[name], oninput: (event) => update({ [name]: event.target.value }) };
}

function field(label, control) {
  return h("div.field", h("label.label", { for: control.id }, label), control);
}

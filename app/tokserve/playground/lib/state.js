// What the playground shows, as strings. The address mirrors the current view's part in its fragment, which browsers
// never send to a server. The rest is kept for the tab, so that a reload loses no other view's input.

import { setting } from "./storage.js";

const LONGEST_FRAGMENT = 1_000_000; // Firefox refuses URLs over 1 MiB
const SAVE_DELAY_MS = 250; // Safari refuses frequent changes to the history
const TOO_LONG = "too long"; // marks an entry of the history whose address has the view alone

export const state = {};

const stored = setting("sessionStorage", "state");
let defaults, namesOnShow, notify, saving;

/**
 * `onShow()` names the parts of the state that the current view shows.
 * `onChange(redraw)` follows every change; `redraw` is true when the controls no longer show the state.
 */
export function startState(initial, onShow, onChange) {
  [defaults, namesOnShow, notify] = [initial, onShow, onChange];
  Object.assign(state, defaults, JSON.parse(stored.get() || "{}"));
  readAddress();
  addEventListener("popstate", () => {
    clearTimeout(saving);
    readAddress();
    notify(true);
  });
}

export function update(changes, { redraw = false } = {}) {
  Object.assign(state, changes);
  clearTimeout(saving);
  saving = setTimeout(save, SAVE_DELAY_MS);
  notify(redraw);
}

/** Goes to another view, which Back returns from. */
export function visit(view) {
  if (view === state.view) return;
  save();
  state.view = view;
  save("pushState");
  notify(true);
}

/** A link that restores these parts of the state, or null if it would be too long to open. */
export function link(names = namesOnShow()) {
  const changed = names.filter((name) => state[name] !== defaults[name]);
  const url = new URL(location.href);
  url.hash = new URLSearchParams(changed.map((name) => [name, state[name]]));
  return url.hash.length > LONGEST_FRAGMENT ? null : url.href;
}

function save(method = "replaceState") {
  clearTimeout(saving);
  const whole = link();
  history[method](whole ? null : TOO_LONG, "", whole ?? link(["view"]));
  stored.set(JSON.stringify(state));
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  state.view = defaults.view;
  for (const [name, value] of given) if (Object.hasOwn(defaults, name)) state[name] = value;
  if (history.state === TOO_LONG) return;
  for (const name of namesOnShow()) state[name] = given.get(name) ?? defaults[name];
}

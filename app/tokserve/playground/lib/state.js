// What the playground shows, as strings, mirrored in the URL's fragment. Browsers never send that to a server.

const LONGEST_FRAGMENT = 1_000_000; // Firefox refuses URLs over 1 MiB
const SAVE_DELAY_MS = 250; // Safari refuses frequent changes to the history

export const state = {};

let defaults, notify, saving;

/** `onChange(redraw)` follows every change; `redraw` is true when the controls no longer show the state. */
export function startState(initial, onChange) {
  [defaults, notify] = [initial, onChange];
  readFragment();
  addEventListener("hashchange", () => {
    clearTimeout(saving);
    readFragment();
    notify(true);
  });
}

export function update(changes, { redraw = false } = {}) {
  Object.assign(state, changes);
  clearTimeout(saving);
  saving = setTimeout(() => history.replaceState(null, "", link(Object.keys(state)) ?? link(["view"])), SAVE_DELAY_MS);
  notify(redraw);
}

/** A link that restores these parts of the state, or null if it would be too long to open. */
export function link(names) {
  const changed = names.filter((name) => state[name] !== defaults[name]);
  const url = new URL(location.href);
  url.hash = new URLSearchParams(changed.map((name) => [name, state[name]]));
  return url.hash.length > LONGEST_FRAGMENT ? null : url.href;
}

function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(defaults)) state[name] = given.get(name) ?? value;
}

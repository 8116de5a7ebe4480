// Replacing what somebody typed, in a way that they can take back.

import { byId, h } from "../lib/dom.js";
import { state, update } from "../lib/state.js";

let offer = null; // the parts of the state `before` and `after` a replacement, and the `view` in which it was made

const current = (values) => Object.fromEntries(Object.keys(values).map((name) => [name, state[name]]));
const offered = () => offer?.view === state.view;
const unedited = () => offered() && Object.entries(offer.after).every(([name, value]) => state[name] === value);

/** After several replacements in a row, Undo goes back to what was there before the first. */
export function replace(changes) {
  const earlier = unedited() ? offer : {};
  offer = {
    view: state.view,
    before: { ...current(changes), ...earlier.before },
    after: { ...earlier.after, ...changes },
  };
  update(changes, { redraw: true });
}

/** Edits made since the replacement are not lost either: the next Undo brings them back. */
function undo() {
  const { view, before } = offer;
  offer = unedited() ? null : { view, before: current(before), after: before };
  const onButton = document.activeElement.id === "undo";
  update(before, { redraw: true });
  if (onButton && !offer) byId("inputs").querySelector("textarea, button").focus();
}

export const undoButton = () =>
  offered() && h("button.button.undo", { type: "button", id: "undo", onclick: undo }, "Undo");

addEventListener("keydown", (event) => {
  if (event.key !== "z" || !(event.ctrlKey || event.metaKey) || event.shiftKey || !unedited()) return;
  event.preventDefault();
  undo();
});

// The row of views, as ARIA tabs.

import { byId, fill, h } from "../lib/dom.js";

export function drawTabs(views, current, onChoose) {
  const names = Object.keys(views);
  const onkeydown = (event) => {
    const at = names.indexOf(current);
    const target = { ArrowRight: (at + 1) % names.length, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
    if (target === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    onChoose(names.at(target));
    byId(`tab-${names.at(target)}`).focus();
  };
  const tab = (name) =>
    h(
      "button",
      {
        type: "button",
        role: "tab",
        id: `tab-${name}`,
        "aria-selected": String(name === current),
        "aria-controls": "view",
        tabindex: name === current ? 0 : -1,
        onclick: () => onChoose(name),
        onkeydown,
      },
      views[name].label,
    );
  fill(byId("tabs"), names.map(tab));
  byId("view").setAttribute("aria-labelledby", `tab-${current}`);
}

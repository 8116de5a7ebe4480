// Light or dark: the system's choice, until the button is pressed.

import { h } from "../lib/dom.js";
import { setting } from "../lib/storage.js";

const theme = setting("localStorage", "theme");

export function themeButton() {
  const apply = () => (document.documentElement.dataset.theme = theme.get());
  const toggle = () => {
    const dark = theme.get() ? theme.get() === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    theme.set(dark ? "light" : "dark");
    apply();
  };
  apply();
  const name = "Switch between light and dark";
  return h("button.button.quiet.theme", { type: "button", "aria-label": name, title: name, onclick: toggle });
}

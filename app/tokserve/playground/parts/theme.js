// Light or dark: the system's choice, until the button is pressed.

import { h } from "../lib/dom.js";
import { setting } from "../lib/storage.js";

const theme = setting("localStorage", "theme");
const system = matchMedia("(prefers-color-scheme: dark)");

const isDark = () => (theme.get() ? theme.get() === "dark" : system.matches);

/** `onChange(dark)` is called at once, and after each change. */
export function themeButton(onChange) {
  const apply = () => {
    document.documentElement.dataset.theme = theme.get();
    onChange?.(isDark());
  };
  const toggle = () => {
    theme.set(isDark() ? "light" : "dark");
    apply();
  };
  system.addEventListener("change", apply);
  apply();
  const name = "Switch between light and dark";
  return h("button.button.quiet.theme", { type: "button", "aria-label": name, title: name, onclick: toggle });
}

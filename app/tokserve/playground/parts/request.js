// The request on show, as code in several languages.

import { apiKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { clip } from "../lib/format.js";
import { LANGUAGES } from "../lib/snippets.js";
import { copyButton } from "./copy.js";

const LONGEST_SHOWN = 3000;

/** `show(request)` fills the panel; `show(null)` hides it. After `expire()` it cannot be used until the next. */
export function requestPanel() {
  let request = null;
  let language = "curl";
  const snippet = () => LANGUAGES[language](request, Boolean(apiKey.get()));
  const code = h("pre.code", { tabindex: 0, role: "group", "aria-label": "The request as code" });
  const choices = Object.keys(LANGUAGES).map((name) =>
    h("button", { type: "button", onclick: () => choose(name) }, name),
  );
  const element = h(
    "section.request",
    { hidden: true },
    h(
      "div.row",
      h("span.label", "Copy as"),
      h("div.segments", { role: "group", "aria-label": "Language" }, choices),
      h("span.spacer"),
      copyButton("Copy", snippet, { name: "Copy the code" }),
    ),
    code,
  );

  function choose(name) {
    language = name;
    show(request);
  }

  function show(next) {
    request = next;
    element.hidden = !request;
    element.inert = false;
    for (const choice of choices) choice.setAttribute("aria-pressed", choice.textContent === language);
    fill(code, request && clip(snippet(), LONGEST_SHOWN));
  }

  return { element, show, expire: () => (element.inert = true) };
}

// Buttons that copy and save.

import { h } from "../lib/dom.js";

const CONFIRMATION_MS = 1800;

/** `getText` runs on each click. If it gives null, the button says `refusal`. */
export function copyButton(label, getText, { name, refusal, style = "quiet" } = {}) {
  let timer;
  const button = h(`button.button.${style}`, { type: "button", "aria-label": name, "aria-live": "polite" }, label);
  button.addEventListener("click", async () => {
    const text = getText();
    if (text !== null && !(await toClipboard(text))) return offerByHand(text);
    button.textContent = text === null ? refusal : "Copied ✓";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = label), CONFIRMATION_MS);
  });
  return button;
}

export function saveButton(label, fileName, getText, { name } = {}) {
  const onclick = () => {
    const href = URL.createObjectURL(new Blob([getText()]));
    h("a", { href, download: fileName }).click();
    URL.revokeObjectURL(href);
  };
  return h("button.button.quiet", { type: "button", "aria-label": name, onclick }, label);
}

/** There is no clipboard on a plain HTTP page, nor in a frame that was not granted it. */
async function toClipboard(text) {
  if (document.featurePolicy?.allowsFeature("clipboard-write") === false) return false;
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}

function offerByHand(text) {
  const field = h("textarea.mono", { readonly: true, rows: 6, value: text, "aria-label": "Text to copy" });
  const dialog = h(
    "dialog.card",
    { "aria-label": "Copy", onclose: () => dialog.remove() },
    h(
      "div.stack",
      h("p", "This page may not use the clipboard. The text is selected: copy it from here."),
      field,
      h("div", h("button.button", { type: "button", onclick: () => dialog.close() }, "Done")),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  field.select();
}

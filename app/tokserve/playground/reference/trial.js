// Trying one operation: its example to edit, the answer, and the request as code.

import { ApiError, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { clip, number } from "../lib/format.js";
import { literal } from "../lib/snippets.js";
import { askForKey } from "../parts/key.js";
import { errorNotice, notice } from "../parts/notice.js";
import { requestPanel } from "../parts/request.js";

const LONGEST_SHOWN = 20_000;

/** `examples` is null for an operation that takes no body. */
export function trial({ path, parameters, examples, download }) {
  const fields = parameters.map(({ required }) =>
    h("input", { placeholder: required ? "required" : "optional", oninput: preview }),
  );
  const editor =
    examples && h("textarea.mono", { "aria-label": "Request body", rows: 8, spellcheck: "false", oninput: preview });
  const choices = (examples ?? []).map((_, index) =>
    h("button", { type: "button", onclick: () => use(index) }, `Example ${index + 1}`),
  );
  const outcome = h("div.stack", { "aria-live": "polite" });
  const snippets = requestPanel();
  let running;

  function use(index) {
    choices.forEach((choice, other) => choice.setAttribute("aria-pressed", other === index));
    editor.value = literal(examples[index] ?? {});
    preview();
  }

  function request() {
    const given = parameters.map((parameter, index) => ({ ...parameter, value: fields[index].value }));
    const inPath = (placeholder, name) =>
      encodeURIComponent(given.find((it) => it.name === name)?.value || placeholder);
    const query = Object.fromEntries(
      given.filter((it) => it.in === "query" && it.value).map((it) => [it.name, it.value]),
    );
    return { path: path.slice(1).replace(/\{(\w+)\}/g, inPath), query, body: editor?.value, download };
  }

  function preview() {
    try {
      snippets.show({ ...request(), body: editor ? JSON.parse(editor.value) : undefined });
    } catch {
      snippets.show(null); // the body is half typed
    }
  }

  async function run() {
    running?.abort();
    const { signal } = (running = new AbortController());
    const missing = parameters.find(({ required }, index) => required && !fields[index].value);
    if (missing) return fill(outcome, notice(`Fill in ${missing.name} first`));
    fill(outcome, h("p.muted", "Waiting for the answer…"));
    try {
      const started = performance.now();
      const response = await send(request(), signal);
      const content = await readable(response);
      signal.throwIfAborted();
      const status = `${response.ok ? "✓" : "✗"} Status ${response.status}, in ${Math.round(performance.now() - started)} ms`;
      fill(outcome, h("p.label", status), h("pre.code.answer", { tabindex: 0 }, clip(content, LONGEST_SHOWN)));
      if (response.status === 401) askForKey(run);
    } catch (error) {
      if (signal.aborted) return;
      fill(
        outcome,
        errorNotice(error instanceof ApiError ? error : new ApiError("unreachable", "The answer broke off."), run),
      );
    }
    preview();
  }

  if (editor) use(0);
  else preview();
  return h(
    "div.stack.trial",
    h("div.row", h("h4", "Try it"), h("span.spacer"), choices.length > 1 && h("div.segments", choices)),
    h(
      "div.fields",
      parameters.map(({ name }, index) => h("label.field", h("span.label", name), fields[index])),
    ),
    editor,
    h("div", h("button.button.primary", { type: "button", onclick: run }, "Send")),
    outcome,
    snippets.element,
  );
}

async function readable(response) {
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("json")) return literal(await response.json());
  if (type.startsWith("text/")) return response.text();
  return `${number((await response.blob()).size)} bytes of ${type}. The code below saves them.`;
}

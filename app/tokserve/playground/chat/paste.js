// The box that turns a whole request body into the conversation and its options.

import { named } from "../lib/catalog.js";
import { byId, fill, h } from "../lib/dom.js";
import { listed, plural } from "../lib/format.js";
import { literal } from "../lib/json.js";
import { state } from "../lib/state.js";
import { replace } from "../parts/undo.js";
import { readRequest } from "../readers/requests.js";
import { BLANK } from "./samples.js";

let last = {}; // the `messages` of the last request that was read, and a `statement` about it

/** `getTokenizers()` gives the server's list. The body itself is never kept: a curl command may hold a key. */
export function pasteBox(getTokenizers) {
  const note = h("p.muted", { id: "paste-note", role: "status" }, last.messages === state.messages && last.statement);
  const oninput = ({ target }) => {
    note.classList.remove("problem");
    if (!target.value.trim()) return fill(note);
    try {
      use(readRequest(target.value), getTokenizers());
      byId("paste").focus();
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      note.classList.add("problem");
      fill(note, `This is not a whole request yet, so the conversation below is unchanged. ${error.message}`);
    }
  };
  const box = h("textarea.mono", {
    id: "paste",
    "aria-label": "Paste a request",
    "aria-describedby": note.id,
    placeholder: "Paste an OpenAI or Anthropic request",
    rows: 1,
    spellcheck: "false",
    oninput,
  });
  return h("div.field", box, note);
}

function use({ form, model, fields: { messages, ...options }, leftOut }, tokenizers) {
  const asText = (value) => (typeof value === "object" ? literal(value) : String(value));
  const given = Object.entries(options).filter(
    ([, value]) => value !== undefined && value !== null && value.length !== 0,
  );
  const tokenizer = named(tokenizers, model)?.name;
  const changes = {
    ...BLANK,
    ...(options.continue_final_message && { add_generation_prompt: "false" }),
    ...Object.fromEntries(given.map(([name, value]) => [name, asText(value)])),
    ...(tokenizer && { tokenizer }),
    messages: JSON.stringify(messages),
  };
  const counts = [plural(messages.length, "message"), options.tools?.length && plural(options.tools.length, "tool")];
  const sentences = [
    `Read ${form}: ${listed(counts.filter(Boolean))}.`,
    model && !tokenizer && `This server has no ${model}, so the prompt is the chosen tokenizer's.`,
    leftOut.length && `Left out: ${listed(leftOut)}.`,
  ];
  last = { messages: changes.messages, statement: sentences.filter(Boolean).join(" ") };
  replace(changes);
}

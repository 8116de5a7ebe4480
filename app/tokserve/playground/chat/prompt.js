// A prompt's tokens, with the template's own markers told apart from those that came out of the conversation.

import { ApiError, call } from "../lib/api.js";
import { spellingsOf } from "../lib/catalog.js";
import { h } from "../lib/dom.js";
import { listed } from "../lib/format.js";
import { update } from "../lib/state.js";
import { copyButton } from "../parts/copy.js";
import { heading } from "../parts/summary.js";
import { tokenBoard } from "../tokens/board.js";
import { readTokens } from "../tokens/pieces.js";

const MOST_NAMED = 3;

/** The fields that make `/chat` give what the board needs. */
export function promptFields({ chat_templates, assistant_mask_templates }, { chat_template, tools }) {
  const template = chat_template ?? (tools && chat_templates.includes("tool_use") ? "tool_use" : "default");
  return {
    return_offsets_mapping: true,
    offset_unit: "utf16",
    return_markers_mask: true,
    return_assistant_tokens_mask: assistant_mask_templates.includes(template) || undefined,
  };
}

export async function promptBoard(prompt, { tokenizer, request: { body }, signal }) {
  const guards = (body.special_text ?? tokenizer.defaults.special_text) !== "parse";
  const readAs = (special_text) =>
    call({ path: "chat", body: { ...body, special_text, return_assistant_tokens_mask: undefined } }, signal);
  const [spellings, forgeries] = await Promise.all([
    spellingsOf(tokenizer, prompt.input_ids, signal),
    prompt.markers_mask && prompt.offset_mapping ? forgeriesIn(prompt, guards, readAs, tokenizer) : [],
  ]);
  const answer = { ...prompt, tokens: prompt.input_ids.map((id) => spellings.get(id)) };
  const texts = prompt.offset_mapping ? [prompt.text] : [];
  const forged = new Uint8Array(prompt.text.length);
  for (const [start, end] of forgeries) forged.fill(1, start, end);
  const tokens = readTokens(answer, texts, tokenizer).map((token) => {
    if (prompt.markers_mask?.[token.index] ?? token.kind === "special") return { ...token, kind: "marker" };
    const isForged = forgeries.length > 0 && forged.subarray(token.start, token.end).includes(1);
    return isForged ? { ...token, kind: guards ? "stopped" : "forged" } : token;
  });
  const columns = ["input_ids", "assistant_masks"].filter((name) => prompt[name]);
  return [
    forgeries.length > 0 && verdict(new Set(forgeries.map((span) => prompt.text.slice(...span).trim())), guards),
    heading(
      "The prompt",
      copyButton("Copy", () => prompt.text, { name: "Copy the prompt" }),
    ),
    tokenBoard({ id: "prompt", answer, texts, tokenizer, tokens, columns }),
  ];
}

/**
 * The spans of the markers that the conversation's own text spells. The server alone knows which tokens it guards, and
 * in which messages, so these are the ones that are there with its guard off and gone with it on.
 */
async function forgeriesIn(prompt, guards, readAs, { specials, base_size }) {
  const suspectsIn = ({ input_ids, offset_mapping, markers_mask }) =>
    input_ids.flatMap((id, index) =>
      !markers_mask[index] && (specials.has(id) || id >= base_size) ? { id, span: offset_mapping[index] } : [],
    );
  const suspects = suspectsIn(guards ? await readAs("parse") : prompt);
  if (!suspects.length) return [];
  const guarded = guards ? prompt : await readAs("text").catch(nullIfRefused);
  const harmless = guarded ? suspectsIn(guarded) : suspects.filter(({ id }) => !specials.has(id));
  const starts = new Set(harmless.map(({ span }) => span[0]));
  return suspects.map(({ span }) => span).filter(([start]) => !starts.has(start));
}

function nullIfRefused(error) {
  if (error instanceof ApiError && error.code === "special_text") return null;
  throw error;
}

function verdict(markers, guards) {
  const names = h("code", listed([...markers].slice(0, MOST_NAMED)), markers.size > MOST_NAMED && " and more");
  const [effect, action, special_text] = guards
    ? ["It was stopped: the model reads it as ordinary text.", "Let it through", "parse"]
    : ["The model cannot tell it from the template's own.", "Stop it", "text"];
  const onclick = () => update({ special_text }, { redraw: true });
  return h(
    `div.row.remark.${guards ? "stopped" : "forged"}`,
    { id: "forgery" },
    h("span", "The conversation's own text spells ", names, `. ${effect}`),
    h("button.button.quiet", { type: "button", id: "toggle-guard", onclick }, action),
  );
}

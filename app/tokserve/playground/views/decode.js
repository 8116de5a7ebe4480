// Decode: pasted ids back to text.

import { call } from "../lib/api.js";
import { byId, h } from "../lib/dom.js";
import { clip } from "../lib/format.js";
import { state } from "../lib/state.js";
import { checkbox, flag, select, textArea } from "../parts/controls.js";
import { copyButton } from "../parts/copy.js";
import { notice } from "../parts/notice.js";
import { figures, sizeOf } from "../parts/summary.js";
import { tokenBoard } from "../tokens/board.js";

const UNSET = { skip_special_tokens: "", clean_up_tokenization_spaces: "", unknown_ids: "" };
const UNKNOWN_IDS = { error: "Are an error", skip: "Are left out", unk: "Read as the unk token" };
const SAMPLE = "Every list of ids spells something.";
const LONGEST_SHOWN = 50_000;

/** The words of a list as people paste it: bare, as JSON, as a printed tensor, or as a whole answer of `/encode`. */
function wordsOf(text) {
  const list = text.match(/input_ids[^[]*\[+([^\]]*)/)?.[1] ?? text.match(/^\s*[\w.]+\(\s*(\[[^]*\])/)?.[1] ?? text;
  return list.split(/[\s,;[\]()]+/).filter(Boolean);
}

/** The ids of a sample, so that the view is not empty, whichever the tokenizer. */
async function sampleIds(tokenizer, signal) {
  const body = { tokenizer: tokenizer.name, text: SAMPLE, padding: false, truncation: false };
  return (await call({ path: "encode", body }, signal)).input_ids;
}

export const decode = {
  label: "Decode",
  intro: "Turn ids back into text.",
  defaults: { ids: "", ...UNSET },
  resetWithTokenizer: UNSET,

  inputs: () => [
    textArea("ids", "Ids", { class: "mono", dir: "ltr", placeholder: "Paste ids here" }),
    h("p.muted", "Separated by commas or spaces. A JSON list, a printed tensor or an answer of /encode will do."),
  ],

  options: ({ defaults }) => [
    checkbox("skip_special_tokens", "Skip special tokens", defaults.skip_special_tokens),
    checkbox(
      "clean_up_tokenization_spaces",
      "Clean up spaces before punctuation",
      defaults.clean_up_tokenization_spaces,
    ),
    select("unknown_ids", "Ids outside the vocabulary", UNKNOWN_IDS, defaults.unknown_ids),
  ],

  async request({ tokenizer, signal }) {
    const words = wordsOf(state.ids);
    const stray = words.find((word) => !/^-?\d{1,15}$/.test(word));
    if (stray)
      return notice(`“${clip(stray, 40)}” is not an id`, h("p", "Use whole numbers, separated by commas or spaces."));
    const body = {
      tokenizer: tokenizer.name,
      ids: state.ids.trim() ? words.map(Number) : await sampleIds(tokenizer, signal),
      skip_special_tokens: flag("skip_special_tokens"),
      clean_up_tokenization_spaces: flag("clean_up_tokenization_spaces"),
      unknown_ids: state.unknown_ids || undefined,
    };
    return { path: "decode", body };
  },

  async result({ text }, { tokenizer, request, signal }) {
    const { ids } = request.body;
    const { tokens } = await call({ path: "vocab/lookup", body: { tokenizer: tokenizer.name, ids } }, signal);
    const isSample = !state.ids.trim();
    if (isSample) byId("ids").placeholder = ids.join(", ");
    return [
      figures({ Tokens: ids.length, ...sizeOf(text) }),
      isSample && h("p.remark", "This is a sample, until you paste ids of your own."),
      h(
        "div.column",
        h(
          "div.row",
          h("span.label", "Text"),
          h("span.spacer"),
          copyButton("Copy", () => text, { name: "Copy the text" }),
        ),
        h("div.decoded", { tabindex: 0, role: "group", "aria-label": "Decoded text" }, clip(text, LONGEST_SHOWN)),
      ),
      h("span.label", "Tokens, as the vocabulary spells them"),
      tokenBoard({ answer: { input_ids: ids, tokens }, tokenizer }),
    ];
  },
};

// Vocabulary: every token, a page at a time.

import { entryOf } from "../lib/catalog.js";
import { byId, h } from "../lib/dom.js";
import { clip, hex, number } from "../lib/format.js";
import { state, update } from "../lib/state.js";
import { amount, flag, input, select } from "../parts/controls.js";
import { notice } from "../parts/notice.js";
import { figures, pager } from "../parts/summary.js";
import { HUES } from "../tokens/board.js";
import { visible } from "../tokens/visible.js";

const PAGE_SIZE = 50;
const KINDS = { "": "All tokens", true: "Special tokens", false: "Ordinary tokens" };

/** The list is either filtered or started at an id, so setting one clears the other. */
function clearing(name, ...others) {
  const oninput = (event) => {
    for (const other of others) byId(other).value = "";
    update({ ...Object.fromEntries(others.map((other) => [other, ""])), [name]: event.target.value, offset: "" });
  };
  return { oninput };
}

export const vocabulary = {
  label: "Vocabulary",
  intro: "Browse every token that a model knows.",
  defaults: { search: "", special: "", from_id: "", offset: "" },
  resetWithTokenizer: { offset: "" },

  inputs: () => [
    input("search", "Search", {
      type: "search",
      dir: "auto",
      maxlength: 1000,
      placeholder: "Part of a token",
      ...clearing("search", "from_id"),
    }),
    h(
      "div.fields",
      select("special", "Show", KINDS, "", clearing("special", "from_id")),
      input("from_id", "Go to id", { type: "number", min: 0, ...clearing("from_id", "search", "special") }),
    ),
  ],

  options({ special_tokens, engine, fingerprint }) {
    const roles = Object.entries(special_tokens).filter(([, token]) => token);
    const role = ([name, { token, id }]) => [
      h("dt", name),
      h("dd", h("span.token.special.spelled", visible(token)), ` ${id}`),
    ];
    return h(
      "dl.properties",
      roles.map(role),
      h("dt", "engine"),
      h("dd", engine),
      h("dt", "fingerprint"),
      h("dd", fingerprint),
    );
  },

  async request({ tokenizer }) {
    let offset = amount("offset");
    if (state.from_id && offset === undefined) {
      const id = amount("from_id");
      offset = Number.isInteger(id) ? (await entryOf(tokenizer, id))?.position : undefined;
      if (offset === undefined) {
        return notice(
          "No token has that id",
          h("p", `Ids end at ${number(tokenizer.id_space - 1)}, and may have holes.`),
        );
      }
    }
    const filters = { search: state.search || undefined, special: flag("special") };
    return { path: "vocab", query: { tokenizer: tokenizer.name, ...filters, offset, limit: PAGE_SIZE } };
  },

  result({ total, entries }, { tokenizer, request }) {
    const onMove = (offset) => update({ offset: String(offset) });
    const headings = ["Id", "Token", "Text", "Bytes"].map((name) => h("th", { scope: "col" }, name));
    const { total_size, base_size } = tokenizer;
    return [
      figures({
        Matches: total,
        Tokens: total_size,
        Added: total_size - base_size,
        "Highest id": tokenizer.id_space - 1,
      }),
      pager({ id: "vocabulary", noun: "Entries", offset: request.query.offset ?? 0, size: PAGE_SIZE, total, onMove }),
      entries.length
        ? h(
            "div.scroller",
            { tabindex: 0, role: "group", "aria-label": "Entries" },
            h("table.entries", h("thead", h("tr", headings)), h("tbody", entries.map(row))),
          )
        : notice("No token matches", h("p", "Try a shorter search. Case counts.")),
    ];
  },
};

function row({ id, token, bytes, special }) {
  return h(
    "tr",
    h("td", String(id)),
    h("td", h(`span.token.spelled.${special ? "special" : "plain"}`, { "data-hue": id % HUES }, visible(token, 120))),
    h("td", bytes ? textOf(bytes) : "–"),
    h("td.muted", bytes ? clip(hex(bytes), 72) : "–"),
  );
}

function textOf(bytes) {
  try {
    return h(
      "bdi",
      visible(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(Uint8Array.from(bytes)), 120),
    );
  } catch {
    return h("i.muted", "part of a character");
  }
}

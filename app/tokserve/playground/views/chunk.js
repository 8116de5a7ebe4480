// Chunk: a text cut to a token budget, with the boundaries drawn on it.

import { fill, h } from "../lib/dom.js";
import { clip, number, plural } from "../lib/format.js";
import { state } from "../lib/state.js";
import { amount, checkbox, flag, numberInput } from "../parts/controls.js";
import { copyButton } from "../parts/copy.js";
import { notice } from "../parts/notice.js";
import { SAMPLES, sharedText } from "../parts/samples.js";
import { figures, pager, sizeOf } from "../parts/summary.js";
import { HUES } from "../tokens/board.js";

const MOST_CHUNKS_DRAWN = 100;
const MOST_TEXT_DRAWN = 30_000;

export const chunk = {
  label: "Chunk",
  intro: "Cut a document into pieces that fit.",
  defaults: { text: SAMPLES.Mixed, max_tokens: "32", overlap: "", add_special_tokens: "" },

  inputs: sharedText,

  options: ({ defaults }) => [
    h("div.fields", numberInput("max_tokens", "Tokens a chunk"), numberInput("overlap", "Overlap", "0", 0)),
    checkbox("add_special_tokens", "Leave room for special tokens", defaults.add_special_tokens),
  ],

  request({ tokenizer }) {
    if (!state.max_tokens) return notice("How large is a chunk?", h("p", "Enter the most tokens that one may have."));
    const body = {
      tokenizer: tokenizer.name,
      text: state.text,
      max_tokens: amount("max_tokens"),
      overlap: amount("overlap"),
      add_special_tokens: flag("add_special_tokens"),
      offset_unit: "utf16",
    };
    return { path: "chunk", body };
  },

  result({ chunks }, { request: { body } }) {
    const largest = chunks.reduce((most, { count }) => Math.max(most, count), 0);
    const longest = chunks.reduce((most, { text }) => Math.max(most, text.length), 1);
    const size = Math.min(MOST_CHUNKS_DRAWN, Math.ceil(MOST_TEXT_DRAWN / longest));
    const strip = h("div.strip.chunks", { tabindex: 0, role: "group", "aria-label": "The text, in chunks" });
    const paging = h("div");
    const draw = (offset) => {
      fill(strip, drawChunks(body.text, chunks, offset, Math.min(chunks.length, offset + size)));
      fill(paging, pager({ id: "chunks", noun: "Chunks", offset, size, total: chunks.length, onMove: draw }));
      strip.scrollTop = 0;
    };
    draw(0);
    const overlaps = chunks.some(({ start }, index) => start < chunks[index - 1]?.end);
    const copy = copyButton("Copy the chunks", () =>
      JSON.stringify(
        chunks.map(({ text }) => text),
        null,
        2,
      ),
    );
    return [
      figures({ Chunks: chunks.length, "Tokens in the largest": largest, ...sizeOf(body.text) }),
      strip,
      h(
        "div.row",
        overlaps && h("ul.legend", h("li", h("span.key-overlap"), "also in the chunk before")),
        h("span.spacer"),
        copy,
      ),
      paging,
    ];
  },
};

/** Each chunk's label, then its text as far as the next label. What the chunk before also holds is hatched. */
function drawChunks(text, chunks, from, to) {
  return chunks.slice(from, to).map(({ start, end, count }, position) => {
    const index = from + position;
    const stop = index + 1 < to ? Math.min(end, chunks[index + 1].start) : end;
    const shared = Math.min(stop, Math.max(start, chunks[index - 1]?.end ?? 0));
    const label = `${number(index + 1)} · ${plural(count, "token")}`;
    return h(
      "span.chunk",
      { "data-hue": index % HUES },
      h("span.boundary", { "data-label": label, title: `Characters ${start}–${end}, in UTF-16` }),
      shared > start && h("span.overlap", clip(text.slice(start, shared), MOST_TEXT_DRAWN)),
      h("span.own", clip(text.slice(shared, stop), MOST_TEXT_DRAWN)),
    );
  });
}

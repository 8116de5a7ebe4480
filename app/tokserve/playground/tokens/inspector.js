// The details of the token under the pointer or the keyboard.

import { entryOf } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { clip, hex, number, plural, utf8 } from "../lib/format.js";
import { visible } from "./visible.js";

const LOOKUP_DELAY_MS = 60; // a pointer that only passes over a token asks nothing of the server
const LONGEST_BYTES = 72;
const HINT = "Point at a token, or focus the text and use the arrow keys.";
const CHAT_NOTES = {
  marker: "A marker that the template wrote.",
  forged: "A marker that came out of the conversation's own text. The model cannot tell it from the template's.",
  stopped: "Part of text that looks like a marker, and was kept as ordinary text.",
};

export function inspector() {
  const names = { id: "Id", spelling: "Spelling", bytes: "Bytes", span: "Span (UTF-16)" };
  const cells = Object.fromEntries(Object.keys(names).map((name) => [name, h("dd", { "data-detail": name }, "–")]));
  const note = h("p.muted", HINT);
  const list = h(
    "dl",
    Object.entries(names).map(([name, label]) => h("div", h("dt", label), cells[name])),
  );
  const element = h("div.inspector", { "aria-live": "polite" }, list, note);
  let timer, shown;

  function show(token, piece, tokenizer) {
    if (token === shown) return;
    shown = token;
    element.classList.add("in-use");
    fill(cells.id, String(token.id));
    fill(cells.spelling, token.spelling === null ? "–" : h("bdi", visible(token.spelling, 80)));
    fill(
      cells.span,
      token.side === null ? "–" : `${token.start}–${token.end}${token.side ? " of the second text" : ""}`,
    );
    fill(cells.bytes, "…");
    fill(note, `Token ${number(token.index + 1)}, by ${tokenizer.name}. ${explain(token, piece, tokenizer)}`);
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const bytes = await bytesOf(token, piece, tokenizer).catch(() => "could not be fetched");
      if (shown === token) fill(cells.bytes, bytes);
    }, LOOKUP_DELAY_MS);
  }

  return { element, show };
}

/** A WordPiece or SentencePiece token has no fixed bytes, so those of what it stands for here are shown. */
async function bytesOf(token, piece, tokenizer) {
  if (token.spelling === null) return "–";
  const bytes = token.kind !== "unknown" && (await entryOf(tokenizer, token.id))?.bytes;
  const shortened = (data) => clip(hex(data), LONGEST_BYTES);
  if (bytes) return shortened(bytes);
  if (!token.text) return `${shortened(utf8(token.spelling))} (its spelling)`;
  const shared = piece.tokens.some((other) => other !== token && other.start < token.end && token.start < other.end);
  return `${shortened(utf8(token.text))} (in the text${shared ? ", shared" : ""})`;
}

function explain(token, piece, tokenizer) {
  if (token.kind === "padding") return "Padding: its mask is 0, so the model ignores it.";
  if (token.spelling === null) return "This id is not in the vocabulary.";
  if (token.kind === "unknown") return "Unknown: the vocabulary cannot spell this text, so it is lost.";
  if (token.kind in CHAT_NOTES) return CHAT_NOTES[token.kind];
  if (token.kind === "special") {
    const roles = Object.keys(tokenizer.special_tokens).filter(
      (role) => tokenizer.special_tokens[role]?.id === token.id,
    );
    return `A special token${roles.length ? ` (${roles.join(", ")})` : ""}.`;
  }
  if (piece.tokens.length > 1) {
    return `Part ${piece.tokens.indexOf(token) + 1} of ${plural(piece.tokens.length, "token")} that share this text.`;
  }
  return token.side !== null && !piece.text ? "Its offsets cover no text." : "";
}

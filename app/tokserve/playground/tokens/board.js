// Tokens drawn on their text, with their ids and masks, all linked by pointer and keyboard.

import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { copyButton } from "../parts/copy.js";
import { pages } from "../parts/pager.js";
import { heading } from "../parts/summary.js";
import { inspector } from "./inspector.js";
import { piecesOf, readTokens } from "./pieces.js";
import { visible } from "./visible.js";

export const HUES = 6;
const LONGEST_UNBROKEN = 20;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
const LEGEND = {
  marker: "the template's marker",
  forged: "forged marker",
  stopped: "forged marker, kept as text",
  assistant: "in the assistant mask",
  special: "special",
  padding: "padding",
  unknown: "unknown",
  split: "split over several tokens",
  gap: "in no token",
};

/**
 * `answer` has the fields of `/encode`; without offsets, the tokens are drawn by their spelling.
 * `columns` names the fields to list below the text. Boards may share an inspector, given as `details`.
 * Only a page is ever drawn, however long the text is. A board with the same `id` opens on the same page.
 */
export function tokenBoard({
  id,
  answer,
  texts = [],
  tokenizer,
  tokens = readTokens(answer, texts, tokenizer),
  columns = ["input_ids"],
  pageSize = 1000,
  details,
}) {
  const { show, element: ownInspector } = details ? { show: details.show } : inspector();
  const strip = h("div.strip", {
    id,
    tabindex: 0,
    role: "group",
    "aria-label": "Tokens. The arrow keys move between them.",
  });
  const [legend, lists] = [h("ul.legend"), h("div.stack")];
  const drawn = new Map(); // a token's index → its piece, the piece's element, and its cells in the lists
  const indexAt = new WeakMap(); // an element → the index of the token at a pointer's position on it
  let [offset, current] = [0, null];

  function draw(from, to) {
    [offset, current] = [from, null];
    drawn.clear();
    const pieces = piecesOf(tokens, texts, from, to);
    let hue = 0;
    const elements = pieces.map((piece) => drawPiece(piece, piece.tokens.length ? hue++ % HUES : null));
    fill(strip, texts.length === 2 ? bySide(pieces, elements) : elements);
    strip.scrollTop = 0;
    const kinds = new Set(pieces.map(kindOf));
    if (pieces.some(inAssistantMask)) kinds.add("assistant");
    fill(
      legend,
      Object.entries(LEGEND).map(([kind, text]) => kinds.has(kind) && h("li", h(`span.key-${kind}`), text)),
    );
    fill(lists, tokens.length > 0 && columns.map(drawColumn));
  }

  const inAssistantMask = (piece) => piece.tokens.some(({ index }) => answer.assistant_masks?.[index]);

  function drawPiece(piece, hue) {
    const [kind, count] = [kindOf(piece), piece.tokens.length];
    if (kind === "gap") return h("span.gap", visible(piece.text));
    if (kind === "blank") return h("span", visible(piece.text));
    const [first] = piece.tokens;
    const content = piece.text ? visible(piece.text) : visible(first.spelling ?? String(first.id));
    const element = h(`span.token.${kind}`, { "data-hue": hue, "--parts": count > 1 && count }, content);
    if (!piece.text) element.classList.add("spelled");
    if (inAssistantMask(piece)) element.classList.add("assistant");
    if (kind === "padding" && count > 1) element.append(` ×${number(count)}`);
    const backwards = RIGHT_TO_LEFT.test(piece.text);
    if (backwards) element.classList.add("joined");
    if (element.textContent.length <= LONGEST_UNBROKEN) element.classList.add("unbroken");
    const inOrder = backwards ? piece.tokens.toReversed() : piece.tokens;
    inOrder.forEach((token, part) => drawn.set(token.index, { piece, element, part, hue, cells: [] }));
    indexAt.set(element, (x) => {
      const { left, width } = element.getBoundingClientRect();
      return (inOrder[Math.floor(((x - left) / width) * count)] ?? first).index;
    });
    return backwards && !piece.text.startsWith(" ") ? element : [h("wbr"), element];
  }

  function drawColumn(name) {
    const cells = tokens.slice(offset, offset + pageSize).map(({ index, kind }) => {
      const place = drawn.get(index);
      const cell = h(
        `span.cell.${kind}`,
        { "data-hue": name === "input_ids" && place.hue },
        String(answer[name][index]),
      );
      place.cells.push(cell);
      indexAt.set(cell, () => index);
      return [cell, " "];
    });
    const copy = copyButton("Copy", () => `[${answer[name].join(", ")}]`, { name: `Copy ${name}` });
    const list = h("div.cells", { id: `${id}-${name}`, "data-column": name, role: "group", "aria-label": name }, cells);
    return h("div.column", heading(h("code", name), copy), list);
  }

  function activate(index) {
    if (!drawn.has(index)) paging.showItem(index);
    const elementsOf = (place) => (place ? [place.element, ...place.cells] : []);
    for (const element of elementsOf(drawn.get(current))) element.classList.remove("active");
    const place = drawn.get((current = index));
    for (const element of elementsOf(place)) element.classList.add("active");
    place.element.style.setProperty("--part", place.part);
    show(tokens[index], place.piece, tokenizer);
    elementsOf(place).forEach(reveal);
    return place.element;
  }

  function point(event) {
    const locate = indexAt.get(event.target.closest(".token, .cell"));
    if (locate) activate(locate(event.clientX));
  }

  strip.addEventListener("focus", () => tokens.length && activate(current ?? offset));
  strip.addEventListener("keydown", (event) => {
    const at = current ?? offset;
    const target = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: tokens.length - 1 }[event.key];
    if (!tokens[target] || event.altKey || event.metaKey) return;
    event.preventDefault();
    activate(target).scrollIntoView({ block: "nearest" });
  });
  const paging = pages({ id, noun: "Tokens", size: pageSize, total: tokens.length, draw });
  return h(
    "div.board.stack",
    { onpointermove: point, onpointerdown: point },
    strip,
    legend,
    paging.element,
    ownInspector,
    lists,
  );
}

/** Each text of a pair is a block, so that it has a direction of its own. */
function bySide(pieces, elements) {
  const found = pieces.findIndex(({ side }) => side === 1);
  const second = found < 0 ? pieces.length : found;
  const block = (label, content) => content.length > 0 && h("div.side", { "data-label": label }, content);
  return [block("Text", elements.slice(0, second)), block("Second text", elements.slice(second))];
}

function kindOf({ tokens, text }) {
  if (!tokens.length) return text.trim() ? "gap" : "blank";
  return tokens.find(({ kind }) => kind !== "plain")?.kind ?? (tokens.length > 1 ? "split" : "plain");
}

/** Scrolls the element's own box to it. `scrollIntoView` would move the page from under the pointer. */
function reveal(element) {
  const box = element.parentElement;
  const [inner, outer] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  if (inner.bottom < outer.top + 4 || inner.top > outer.bottom - 4)
    box.scrollTop += inner.top - outer.top - outer.height / 2;
}

/** The fields that make `/encode` give what a board needs. */
export const BOARD_FIELDS = {
  return_tokens: true,
  return_special_tokens_mask: true,
  return_offsets_mapping: true,
  offset_unit: "utf16",
};

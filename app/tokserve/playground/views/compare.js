// Compare: several tokenizers on one text.

import { ApiError, call } from "../lib/api.js";
import { describe } from "../lib/catalog.js";
import { h, prose } from "../lib/dom.js";
import { head, number, plural } from "../lib/format.js";
import { state, update } from "../lib/state.js";
import { errorNotice, notice } from "../parts/notice.js";
import { SAMPLES, sharedText } from "../parts/samples.js";
import { BOARD_FIELDS, HUES, tokenBoard } from "../tokens/board.js";
import { inspector } from "../tokens/inspector.js";

const CHOSEN_AT_FIRST = 4;
const LONGEST_DRAWN = 2000;
const NONE = ","; // an empty string would mean the default choice

function chosen(tokenizers) {
  if (state.tokenizers) return [...new Set(state.tokenizers.split(",").filter(Boolean))];
  // A tokenizer with many aliases is likely to be a well-known one.
  const rank = (tokenizer) => (tokenizer.default ? 1000 : tokenizer.aliases.length);
  const usable = tokenizers.filter((tokenizer) => tokenizer.state !== "failed");
  return usable
    .toSorted((a, b) => rank(b) - rank(a))
    .slice(0, CHOSEN_AT_FIRST)
    .map(({ name }) => name);
}

export const compare = {
  label: "Compare",
  intro: "One text, several tokenizers.",
  defaults: { text: SAMPLES.Mixed, tokenizers: "" },
  usesAllTokenizers: true,

  inputs(tokenizers) {
    const names = chosen(tokenizers);
    const toggle = (name, on) => {
      const others = chosen(tokenizers).filter((other) => other !== name);
      update({ tokenizers: (on ? [...others, name] : others).join(",") || NONE });
    };
    const choice = (name) =>
      h(
        "label.check.pill",
        h("input", {
          type: "checkbox",
          checked: names.includes(name),
          onchange: (event) => toggle(name, event.target.checked),
        }),
        name,
      );
    const offered = new Set([...tokenizers.map(({ name }) => name), ...names]);
    return [
      h("div.stack", sharedText()),
      h("fieldset", h("legend.label", "Tokenizers"), h("div.row", [...offered].map(choice))),
    ];
  },

  request({ tokenizers }) {
    const names = chosen(tokenizers);
    if (!names.length) return notice("Nothing to compare", h("p", "Tick some tokenizers."));
    return { path: "compare", body: { text: state.text, tokenizers: names } };
  },

  async result({ results }, { request, signal }) {
    const text = head(request.body.text, LONGEST_DRAWN);
    const ranked = results.toSorted((a, b) => Boolean(a.error) - Boolean(b.error) || a.count - b.count);
    const details = inspector();
    const answered = ranked.filter(({ error }) => !error);
    const panels = await Promise.all(answered.map((row) => panel(row, text, details, signal)));
    return [
      chart(ranked),
      text !== request.body.text && h("p.remark", "The counts are for the whole text. Only its start is drawn below."),
      panels.length > 0 && h("div.stack.panels", h("div.side-by-side", panels), details.element),
    ];
  },
};

function chart(results) {
  const most = Math.max(1, ...results.map(({ count }) => count ?? 0));
  const row = ({ tokenizer, count, bytes_per_token, unknown_tokens, round_trips, error }, index) =>
    h(
      "tr",
      h("th", { scope: "row" }, tokenizer),
      error
        ? h("td.failed", { colspan: 4 }, "No answer: ", prose(error.message))
        : [
            h(
              "td.bar",
              h("div", h("span", { "data-hue": index % HUES, "--share": count / most }), h("b", number(count))),
            ),
            h("td", { "data-label": "Bytes a token" }, bytes_per_token?.toFixed(2) ?? "–"),
            h("td", { "data-label": "Unknown" }, number(unknown_tokens)),
            h("td", { "data-label": "Round trip" }, round_trips ? "✓ exact" : "✗ lossy"),
          ],
    );
  const headings = ["Tokenizer", "Tokens", "Bytes a token", "Unknown", "Round trip"];
  return h(
    "table.chart",
    h(
      "thead",
      h(
        "tr",
        headings.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h("tbody", results.map(row)),
  );
}

async function panel({ tokenizer: name, count }, text, details, signal) {
  const body = { tokenizer: name, text, padding: false, truncation: false, ...BOARD_FIELDS };
  let content;
  try {
    const [tokenizer, answer] = await Promise.all([describe(name), call({ path: "encode", body }, signal)]);
    content = tokenBoard({ answer, texts: [text], tokenizer, columns: [], pageSize: 500, details });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    content = errorNotice(error, () => update({}));
  }
  return h(
    "section.stack",
    { "aria-label": name },
    h("h2", name, " ", h("span.muted", plural(count, "token"))),
    content,
  );
}

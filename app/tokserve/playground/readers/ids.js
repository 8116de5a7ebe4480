// Finding token ids in what people paste: a bare list, JSON, a printed tensor, or lines of a log.

import { clip } from "../lib/format.js";
import { isObject } from "../lib/json.js";

// Brackets with no others inside. The last may have lost its end.
const INNERMOST = /[[({]([^[\](){}]*)(?:[\])}]|$)/g;
const BEGINS_WITH_ID = /^\s*["']?-?\d+["']?(?:[\s,;]|$)/;
const WORD = /(?:\b[a-z]+ (?=ids\b))?\b[a-z_]\w*/gi;
// What libraries print around a list, and which does not name it.
const WRAPPING = /\b(?:dtype|device)=[\w.':]+|\b(?:torch|tf|jnp|np|numpy|tensor|array|list|u?int\d*)\b/gi;
const IDS = /(?:^|[_ ])(?:ids|tokens)$|(?:Ids|IDs|IDS|Tokens|TOKENS)$/;
const NOT_IDS = /mask|offset|(?:type|word|sequence|position).?ids/i;
const SHAPE = /^(?:shape|size)$/i;

/**
 * `{ rows, leftOut }`. A row is `{ ids, name }`, and `leftOut` has words for all that was not read as ids.
 * Throws a SyntaxError where reading on would give wrong ids.
 */
export function readIds(pasted) {
  const text = withPlainIds(pasted);
  const { lists, rest } = listsIn(text);
  if (!lists.length) return bareIds(text);
  const isSpelled = ({ name, content }) => /tokens$/i.test(name) && /["']/.test(content);
  const possible = lists.filter((list) => !SHAPE.test(list.name) && !NOT_IDS.test(list.name) && !isSpelled(list));
  const certain = possible.filter(({ name }) => IDS.test(name));
  const chosen = new Set(certain.length ? certain : possible);
  const others = new Set(lists.filter((list) => !chosen.has(list)).map(({ name }) => name || "a list with no name"));
  if (!chosen.size) throw new SyntaxError(`There are no ids here, only ${[...others].join(" and ")}.`);
  return {
    rows: [...chosen].map(({ content, name }) => ({ ids: numbersIn(content), name })),
    leftOut: /\d/.test(rest) ? [...others, "the numbers outside the lists"] : [...others],
  };
}

/** Ids that come wrapped: as NumPy's scalars, or as objects with an `id`, the way TEI and llama.cpp answer. */
function withPlainIds(text) {
  const isToken = (item) =>
    isObject(item) && Number.isInteger(item.id) && !Object.keys(item).some((key) => IDS.test(key));
  const unwrap = (_, value) => {
    if (typeof value === "string" && /[[({]/.test(value) && !/(?:ids|tokens)\W+\d/i.test(value)) return "";
    return Array.isArray(value) && value.every(isToken) ? value.map(({ id }) => id) : value;
  };
  try {
    if (/^\s*[[{][^]*"/.test(text)) return JSON.stringify(JSON.parse(text.trim(), unwrap));
  } catch {
    // It is not JSON.
  }
  return text.replace(/\b(?:np|numpy)\.u?int\d+\((-?\d+)\)/g, "$1");
}

/** Each list of numbers, named by the last word before it. One with no word before it is a further row. */
function listsIn(text) {
  const lists = [];
  const hasSquare = /\[\s*-?\d/.test(text);
  let [end, name, rest] = [0, "", ""];
  for (const { 0: whole, 1: content, index } of text.matchAll(INNERMOST)) {
    const isFurtherRow = lists.length > 0 && whole[0] === "[" && /^\s*,\s*$/.test(text.slice(end, index));
    const isEmpty = whole === "[]" && !/\w/.test(text[index + 2] ?? ""); // and not Go's `[]int`
    if (!BEGINS_WITH_ID.test(content) && !isFurtherRow && !isEmpty) continue;
    const between = text.slice(end, index).replace(WRAPPING, "");
    const words = between.match(WORD) ?? [];
    end = index + whole.length;
    // `input_ids shape [1, 2]: [15496, 995]` and `input_ids[0] = [15496]` both give their name to the next list.
    const isShape = SHAPE.test(words.at(-1));
    const isLabel = /^\s*[:=][^\n]*[[({]/.test(text.slice(end, end + 200));
    name = words.at(isShape ? -2 : -1) ?? name;
    rest += between.replace(WORD, "");
    if (isShape || isLabel || (hasSquare && whole[0] === "(")) lists.push({ content, name: "shape" });
    else lists.push({ content, name });
  }
  const anyIds = lists.some(({ content }) => content.trim()) || /^\s*\[\]\s*$|(?:ids|tokens)\W+\[\]/.test(text);
  return { lists: anyIds ? lists : [], rest: rest + text.slice(end).replace(WRAPPING, "").replace(WORD, "") };
}

/** With no brackets, a line is a row, unless the lines hold an id each or run on with a comma. */
function bareIds(text) {
  const lines = text.split(/[\r\n]+/).filter((line) => line.trim());
  const rows = lines.map((line) => {
    const [label = "", name = ""] = line.match(/^.*?\b(\w*(?:ids|tokens))["']?\s*[:=]/i) ?? [];
    return { ids: numbersIn(line.slice(label.length)), name, label };
  });
  const leftOut = rows.some(({ label }) => /\d/.test(label)) ? ["the numbers before the list"] : [];
  const isOneRow = rows.every(({ ids }) => ids.length < 2) || lines.slice(0, -1).some((line) => /,\s*$/.test(line));
  return { rows: isOneRow ? [{ ids: rows.flatMap(({ ids }) => ids), name: rows[0]?.name ?? "" }] : rows, leftOut };
}

function numbersIn(list) {
  const words = list.split(/[\s,;"'[\]()]+/).filter(Boolean);
  const stray = words.find((word) => !/^-?\d{1,15}$/.test(word));
  if (/^(?:\.\.\.|…)$/.test(stray)) {
    throw new SyntaxError("The list was printed with “...” in place of some ids. Print it whole, as .tolist() does.");
  }
  if (stray)
    throw new SyntaxError(`“${clip(stray, 40)}” is not an id. Use whole numbers, with commas or spaces between.`);
  return words.map(Number);
}

// What somebody may mean by a search of the vocabulary.

// The marks that the page draws for white space, and the ways in which people type them.
const SPACES = [
  [/[·•␣]/g, " "],
  [/↵\n?|\\n/g, "\n"],
  [/→\t?|\\t/g, "\t"],
  [/\\r/g, "\r"],
];

/** The texts to look for, the one that was typed first. */
export function readingsOf(typed) {
  const unmarked = SPACES.reduce((text, [mark, space]) => text.replace(mark, space), typed);
  const texts = [typed, unmarked, typed.replace(/^_/, "▁"), codeAsCharacter(typed)];
  return [...new Set(texts.flatMap((text) => [text, text.normalize("NFC"), text.normalize("NFD")]))];
}

/** An invisible character is drawn as its code, such as 200B. */
function codeAsCharacter(typed) {
  const [, prefix, code] = typed.match(/^(U\+|\\u)?([\dA-F]{4,5})$/i) ?? [];
  const character = code && String.fromCodePoint(parseInt(code, 16));
  return code && (prefix || /[\p{Cc}\p{Cf}\p{Z}]/u.test(character)) ? character.toWellFormed() : typed;
}

/** The id that a search such as `15496`, `15,496` or `#15496` names, if any. */
export function idOf(typed) {
  const digits = typed.trim().match(/^#?(\d{1,12}|\d{1,3}(?:,\d{3}){1,3})$/)?.[1];
  return digits && Number(digits.replaceAll(",", ""));
}

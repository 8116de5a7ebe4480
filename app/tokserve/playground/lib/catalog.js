// What the server says about its tokenizers.

import { call } from "./api.js";

const MOST_SPECIAL_TOKENS = 5000;
const ENTRIES_AT_ONCE = 32;
const MOST_TRIED = 3;
// Asking again would make the server try the load again, which may take long.
const LASTING_FAILURES = ["tokenizer_unavailable", "unknown_tokenizer"];

const descriptions = new Map(); // a name → the promise of its details
const failed = new Set();
const inUse = new Map(); // a name → its details as JSON, if they were used since the last check for changes

export const listTokenizers = async (signal) => (await call({ path: "tokenizers" }, signal)).tokenizers;

const detailsOf = (name) => call({ path: `tokenizers/${encodeURIComponent(name)}` });

/** The tokenizer with this name or alias, in a list. */
export const named = (tokenizers, name) =>
  tokenizers.find((it) => it.name === name) ?? tokenizers.find(({ aliases }) => aliases.includes(name));

/** The default one, or else the first that has not failed. */
export const firstChoice = (tokenizers) =>
  tokenizers.find((it) => it.default) ?? tokenizers.find(({ state }) => state !== "failed") ?? tokenizers[0];

/** A tokenizer's details, with `specials`, a map of id to spelling. The first call may wait while the server loads it. */
export async function describe(name) {
  if (!descriptions.has(name)) descriptions.set(name, load(name));
  const tokenizer = await descriptions.get(name);
  inUse.set(name, tokenizer.json);
  return tokenizer;
}

async function load(name) {
  try {
    const details = await detailsOf(name);
    const query = { tokenizer: name, special: true, limit: MOST_SPECIAL_TOKENS };
    const { entries } = await call({ path: "vocab", query });
    const specials = new Map(entries.map(({ id, token }) => [id, token]));
    return { ...details, json: JSON.stringify(details), specials, entries: new Map() };
  } catch (error) {
    if (LASTING_FAILURES.includes(error.code)) failed.add(name);
    else descriptions.delete(name);
    throw error;
  }
}

export function forgetFailures() {
  for (const name of failed) descriptions.delete(name);
  failed.clear();
}

/** The new list, if a restart or a reload has changed `tokenizers` or one that is in use. All else is then forgotten. */
export async function changedTokenizers(tokenizers) {
  const used = [...inUse];
  inUse.clear();
  const latest = await listTokenizers();
  const declared = (list) => JSON.stringify(list.map((it) => ({ ...it, state: null })));
  const differs = async ([name, json]) => JSON.stringify(await detailsOf(name)) !== json;
  const recovered = latest.some(({ name, state }) => state === "loaded" && failed.has(name));
  if (declared(latest) === declared(tokenizers) && !recovered && !(await Promise.all(used.map(differs))).includes(true))
    return null;
  descriptions.clear();
  failed.clear();
  return latest;
}

/** Whether `/chat` gives a prompt. OpenAI's hosted models only have a rule for counting. */
export const writesChats = ({ chat_templates, chat_format }) =>
  chat_templates.length > 0 || Boolean(chat_format && chat_format !== "openai");

/** The name of one that writes chats. Only loading a tokenizer tells, so just the likeliest few are tried. */
export async function findChatTokenizer(tokenizers) {
  const likely = ({ name, description, aliases }) => /chat|instruct/i.test([name, description, ...aliases].join(" "));
  const usable = tokenizers.filter(({ state }) => state !== "failed");
  const candidates = [
    ...usable.filter((tokenizer) => tokenizer.default),
    ...usable.filter(likely).slice(0, MOST_TRIED),
    ...usable.filter(({ state }) => state === "loaded" || usable.length <= MOST_TRIED),
  ];
  for (const { name } of candidates) {
    if (await describe(name).then(writesChats, () => false)) return name;
  }
  return undefined;
}

/** A map from each of these ids to its spelling, which is null for one that is not in the vocabulary. */
export async function spellingsOf(tokenizer, allIds, signal) {
  const ids = [...new Set(allIds)];
  const { tokens } = await call({ path: "vocab/lookup", body: { tokenizer: tokenizer.name, ids } }, signal);
  return new Map(ids.map((id, index) => [id, tokens[index]]));
}

/** An id's entry, with its `position` in `/vocab`, which falls behind the id after each hole. */
export async function entryOf(tokenizer, id) {
  if (!tokenizer.entries.has(id)) tokenizer.entries.set(id, await findEntry(tokenizer, id));
  return tokenizer.entries.get(id);
}

async function findEntry(tokenizer, id) {
  const page = async (offset, limit) =>
    (await call({ path: "vocab", query: { tokenizer: tokenizer.name, offset, limit } })).entries;
  let low = Math.max(0, id - (tokenizer.id_space - tokenizer.total_size));
  let high = Math.min(id, tokenizer.total_size - 1);
  while (high - low >= ENTRIES_AT_ONCE) {
    const middle = (low + high) >> 1;
    const [entry] = await page(middle, 1);
    if (entry.id < id) low = middle + 1;
    else high = middle;
  }
  const entries = low > high ? [] : await page(low, high - low + 1);
  return entries.map((entry, index) => ({ ...entry, position: low + index })).find((entry) => entry.id === id);
}

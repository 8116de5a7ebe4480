// What the server says about its tokenizers.

import { call } from "./api.js";

const MOST_SPECIAL_TOKENS = 5000;
const ENTRIES_AT_ONCE = 32;

const descriptions = new Map();

export const listTokenizers = async (signal) => (await call({ path: "tokenizers" }, signal)).tokenizers;

/** A tokenizer's details, with the set `specialIds`. The first call may wait while the server loads it. */
export function describe(name) {
  return remember(descriptions, name, async () => {
    const details = await call({ path: `tokenizers/${encodeURIComponent(name)}` });
    const query = { tokenizer: name, special: true, limit: MOST_SPECIAL_TOKENS };
    const { entries } = await call({ path: "vocab", query });
    return { ...details, specialIds: new Set(entries.map((entry) => entry.id)), entries: new Map() };
  });
}

/** An id's entry, with its `position` in `/vocab`, which falls behind the id after each hole. */
export function entryOf(tokenizer, id) {
  return remember(tokenizer.entries, id, async () => {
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
  });
}

/** A failure is forgotten, so that the next call tries again. */
function remember(cache, key, load) {
  if (!cache.has(key)) {
    cache.set(key, load());
    cache.get(key).catch(() => cache.delete(key));
  }
  return cache.get(key);
}

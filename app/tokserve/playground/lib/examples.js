// The OpenAPI document's examples name the packaged tokenizers, and hold GPT-2's ids. A server may have neither.

import { call, within } from "./api.js";
import { describe, findChatTokenizer, firstChoice, listTokenizers, named } from "./catalog.js";

const PATIENCE_MS = 3000; // a tokenizer may have to be downloaded first
const SAMPLE = "Hello world";

/** Rewrites the examples in `spec` for the tokenizers that this server has. */
export async function fitExamples(spec) {
  const tokenizers = await listTokenizers();
  const { name } = firstChoice(tokenizers);
  const optional = (promise) => within(PATIENCE_MS, promise).catch(() => undefined);
  const body = { tokenizer: name, text: SAMPLE, add_special_tokens: false, padding: false, truncation: false };
  const [chatName = name, encoded, details] = await Promise.all([
    optional(findChatTokenizer(tokenizers)),
    optional(call({ path: "encode", body })),
    optional(describe(name)),
  ]);
  const server = { tokenizers, name, chatName, ids: encoded?.input_ids, pads: Boolean(details?.special_tokens.pad) };

  for (const [path, methods] of Object.entries(spec.paths)) {
    for (const { parameters = [], requestBody } of Object.values(methods)) {
      const media = requestBody?.content["application/json"];
      const schema = spec.components.schemas[media?.schema.$ref?.split("/").at(-1)];
      const examples = schema?.examples?.map((example) => fitted(example, schema.properties, server)) ?? [];
      if (examples.length) {
        media.examples = Object.fromEntries(examples.map((value, index) => [`Example ${index + 1}`, { value }]));
      }
      // With a name in the path, a route for chats or for both kinds needs one that writes chats.
      const inPath = path.includes("{name}") && schema?.examples?.some(isChat) ? chatName : name;
      for (const parameter of parameters)
        if (["name", "tokenizer"].includes(parameter.name)) parameter.example = inPath;
    }
  }
}

const isChat = (example) => ["messages", "conversations", "input"].some((field) => field in example);

function fitted(example, fields, { tokenizers, name, chatName, ids, pads }) {
  const result = { ...example };
  const field = "tokenizer" in fields ? "tokenizer" : "model";
  const isUsable = (it) => ![undefined, "failed"].includes(named(tokenizers, it)?.state);
  if (example.tokenizers) {
    const usable = new Set([...example.tokenizers, name, ...tokenizers.map((it) => it.name)].filter(isUsable));
    return { ...example, tokenizers: [...usable].slice(0, example.tokenizers.length) };
  }
  if (!isUsable(example[field] ?? tokenizers.find((it) => it.default)?.name)) {
    result[field] = isChat(example) ? chatName : name;
    if (!pads) delete result.padding;
  }
  for (const list of ["ids", "tokens", "content", "prompt"]) {
    if (ids?.length && Array.isArray(example[list]) && (result[field] ?? name) === name) {
      result[list] = withIds(example[list], ids);
    }
  }
  return result;
}

/** The list in the same shape, with these ids for its numbers. */
function withIds(list, ids) {
  return list.map((item, index) => {
    if (Array.isArray(item)) return withIds(item, ids);
    return typeof item === "number" ? ids[index % ids.length] : item;
  });
}

// A client whose types are generated from openapi.json. Run here: npm install && npm run build && npm start

import createClient from "openapi-fetch";
import type { components, paths } from "./tokserve.js";

const client = createClient<paths>({
  baseUrl: process.env.TOKSERVE_URL ?? "http://localhost:8000",
  headers: { Authorization: `Bearer ${process.env.TOKSERVE_API_KEY ?? ""}` },
});

function answer<T>({ data, error }: { data?: T; error?: components["schemas"]["ErrorAnswer"] }): T {
  if (data === undefined) throw new Error(error?.error.message);
  return data;
}

const tokenizer = "gpt2";
const text = "Un café noir";

// JavaScript indexes strings by UTF-16 unit.
const encoded = answer(
  await client.POST("/encode", { body: { tokenizer, text, return_offsets_mapping: true, offset_unit: "utf16" } }),
);
const ids: number[] = encoded.input_ids;
console.log("ids:", ids.join(" "));
console.log("slices:", encoded.offset_mapping?.map(([start, end]) => text.slice(start, end)).join("|"));
console.log("text:", answer(await client.POST("/decode", { body: { tokenizer, ids } })).text);

// A route with several forms answers a union, which a field of the form narrows.
const texts = [text, "Hi"];
const batch = answer(await client.POST("/batch", { body: { tokenizer, texts } }));
if ("input_ids" in batch) {
  const rows: number[][] = batch.input_ids;
  console.log("rows:", rows.map((row) => row.join(" ")).join("|"));
}
const counted = answer(await client.POST("/count", { body: { tokenizer, texts } }));
if ("total" in counted) console.log("counts:", counted.count.join(" "));
const chunked = answer(await client.POST("/chunk", { body: { tokenizer, text, max_tokens: 2 } }));
console.log("chunks:", chunked.chunks.flat().map((chunk) => chunk.text).join("|"));

const { error } = await client.POST("/encode", { body: { tokenizer: "gtp2", text } });
if (error?.error.code === "unknown_tokenizer") console.log("refused:", error.error.message);

// A request as code to paste. An API key is read from the environment, never written out.

import { urlOf } from "./api.js";

const KEY = "TOKSERVE_API_KEY";
const LONGEST_ARGUMENT = 30_000; // Linux allows one argument 128 KB, and a character may take three bytes

export const LANGUAGES = { curl, Python: python, JavaScript: javascript };

function curl(request, needsKey) {
  const lines = [`curl ${shellWord(urlOf(request))}`];
  if (needsKey) lines.push(`-H "Authorization: Bearer $${KEY}"`);
  if (request.body !== undefined) {
    const json = JSON.stringify(request.body);
    lines.push("-H 'Content-Type: application/json'");
    lines.push(json.length > LONGEST_ARGUMENT ? `--data-binary @- <<'JSON'\n${json}\nJSON` : `-d ${shellWord(json)}`);
  }
  if (request.download) lines.push(`-o ${shellWord(request.download)}`);
  return lines.join(" \\\n  ");
}

function python(request, needsKey) {
  const { body, download } = request;
  const words = { true: "True", false: "False", null: "None" };
  return joinLines(
    needsKey && "import os\n",
    "import httpx\n",
    `response = httpx.${body === undefined ? "get" : "post"}(`,
    `    ${JSON.stringify(urlOf(request))},`,
    needsKey && `    headers={"Authorization": "Bearer " + os.environ["${KEY}"]},`,
    body !== undefined && `    json=${literal(body, "    ", "    ", words)},`,
    "    timeout=60,",
    ")",
    download ? `open("${download}", "wb").write(response.content)` : "print(response.text)",
  );
}

function javascript(request, needsKey) {
  const { body, download } = request;
  const headers = [
    body !== undefined && '"Content-Type": "application/json"',
    needsKey && `Authorization: "Bearer " + process.env.${KEY}`,
  ].filter(Boolean);
  const options = joinLines(
    body !== undefined && '  method: "POST",',
    headers.length && `  headers: { ${headers.join(", ")} },`,
    body !== undefined && `  body: JSON.stringify(${literal(body, "  ", "  ")}),`,
  );
  return joinLines(
    download && 'import { writeFile } from "node:fs/promises";\n',
    `const response = await fetch(${JSON.stringify(urlOf(request))}${options && `, {\n${options}\n}`});`,
    download ? `await writeFile("${download}", response.body);` : "console.log(await response.text());",
  );
}

/** Indented JSON in which a list of plain values stays on one line. `words` respells true, false and null. */
export function literal(value, step = "  ", indent = "", words = {}) {
  if (!isNested(value)) return (typeof value !== "string" && words[value]) || JSON.stringify(value);
  const inner = (item) => literal(item, step, indent + step, words);
  const block = (open, items, close) =>
    items.length
      ? `${open}\n${items.map((item) => indent + step + item).join(",\n")}\n${indent}${close}`
      : open + close;
  if (Array.isArray(value)) {
    return value.some(isNested) ? block("[", value.map(inner), "]") : `[${value.map(inner).join(", ")}]`;
  }
  const fields = Object.entries(value).filter(([, item]) => item !== undefined);
  return block(
    "{",
    fields.map(([name, item]) => `${JSON.stringify(name)}: ${inner(item)}`),
    "}",
  );
}

const isNested = (value) => typeof value === "object" && value !== null;
const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const joinLines = (...lines) => lines.filter(Boolean).join("\n");

// Reading a pasted request body as the fields of /chat. The translations are those of the /compat routes.

import { isObject, parseJson } from "../lib/json.js";

const ANTHROPIC_BLOCKS = ["tool_use", "tool_result", "thinking", "redacted_thinking"];
const BILLING_HEADER = "x-anthropic-billing-header";
// The fields of /chat that a body of any form may have.
const OWN_FIELDS = [
  "documents",
  "chat_template",
  "chat_template_kwargs",
  "add_generation_prompt",
  "continue_final_message",
  "special_text",
  "prepare",
  "reasoning_effort",
  "tool_choice",
];

/** `{ form, model, fields, leftOut }`, or a SyntaxError. `leftOut` names the body's fields that were not used. */
export function readRequest(pasted) {
  const parsed = parseJson(bodyIn(pasted));
  const { model, tokenizer, ...body } = Array.isArray(parsed) ? { messages: parsed } : { ...parsed };
  const own = Object.fromEntries(OWN_FIELDS.map((name) => [name, body[name]]));
  const [form, translate] = formOf(body, String(model));
  const { rest, ...fields } = translate(body);
  const leftOut = Object.keys(rest).filter((name) => !OWN_FIELDS.includes(name));
  return { form, model: tokenizer ?? model, fields: { ...own, ...fields }, leftOut };
}

/** The body of a curl command, or else all of the text. */
function bodyIn(pasted) {
  const quoted = /^\s*curl\b/.test(pasted) && pasted.match(/'(\s*\{[^]*\}\s*)'/)?.[1];
  return quoted ? quoted.replaceAll("'\\''", "'") : pasted;
}

function formOf(body, model) {
  if (body.input !== undefined && !body.messages) return ["an OpenAI Responses request", fromResponses];
  const blocks = objects(body.messages, "messages").flatMap(({ content }) => content);
  const isAnthropic =
    "system" in body ||
    /^(?:anthropic\W)?claude/.test(model) ||
    objects(body.tools ?? [], "tools").some((tool) => tool.input_schema) ||
    blocks.some((block) => ANTHROPIC_BLOCKS.includes(block?.type));
  return isAnthropic ? ["an Anthropic request", fromAnthropic] : ["an OpenAI request", fromOpenAi];
}

function fromOpenAi({ messages, tools, ...rest }) {
  return { messages, tools, rest };
}

function fromAnthropic({ system, messages, tools, tool_choice, thinking, output_config, ...rest }) {
  const instructions = textsOf(system).filter((text) => !text.startsWith(BILLING_HEADER));
  const asFunction = ({ input_schema, name, description, strict }) => {
    if (!isObject(input_schema))
      throw new SyntaxError(`The tool ${name} has no input_schema, so its prompt is not known.`);
    return tool({ name, description, parameters: { ...input_schema, type: input_schema.type ?? "object" }, strict });
  };
  return {
    messages: [...systemMessage(instructions.join("")), ...messages.flatMap(fromAnthropicTurn)],
    tools: tools?.map(asFunction),
    tool_choice: tool_choice?.name ? tool({ name: tool_choice.name }) : tool_choice?.type?.replace("any", "required"),
    reasoning_effort: thinking?.type === "disabled" ? "none" : output_config?.effort,
    prepare: "vllm",
    rest,
  };
}

/** The results of tools become messages of their own, before the rest of their turn. */
function fromAnthropicTurn({ role, content }) {
  if (!Array.isArray(content)) return [{ role, content }];
  const ofType = (type) => objects(content, "content").filter((block) => block.type === type);
  const results = ofType("tool_result").flatMap(({ tool_use_id, content }) => {
    const others = Array.isArray(content) ? content.filter((block) => block?.type !== "text") : [];
    const result = { role: "tool", tool_call_id: tool_use_id, content: textsOf(content).join("\n") };
    return others.length ? [result, { role, content: others }] : [result];
  });
  const calls = ofType("tool_use").map(({ id, name, input }) => toolCall(id, name, JSON.stringify(input ?? {})));
  const parts = content.filter(({ type, text }) => !ANTHROPIC_BLOCKS.includes(type) && text !== "");
  const message = {
    role,
    content: contentOf(parts),
    reasoning:
      ofType("thinking")
        .map(({ thinking }) => thinking)
        .join("") || undefined,
    tool_calls: calls.length ? calls : undefined,
  };
  return parts.length || role !== "user" ? [...results, message] : results;
}

function fromResponses({ instructions, input, tools, tool_choice, reasoning, ...rest }) {
  const messages = systemMessage(instructions);
  /** The assistant's message just before, if it has room for `field`, or else a new one. */
  const assistant = (field) => {
    const last = messages.at(-1);
    if (last?.role !== "assistant" || last[field]) messages.push({ role: "assistant", content: null });
    return messages.at(-1);
  };
  for (const item of typeof input === "string" ? [{ role: "user", content: input }] : objects(input, "input")) {
    const { type = "message", role, content, call_id } = item;
    if (type === "function_call") (assistant().tool_calls ??= []).push(toolCall(call_id, item.name, item.arguments));
    else if (type === "function_call_output") {
      messages.push({ role: "tool", tool_call_id: call_id, content: contentOf(item.output) });
    } else if (type === "reasoning") assistant("reasoning").reasoning = (content?.[0] ?? item.summary?.[0])?.text;
    else if (type !== "message") throw new SyntaxError(`An item of the type ${type} has no known prompt. Remove it.`);
    else if (role === "assistant") assistant("content").content = contentOf(content);
    else messages.push({ role, content: contentOf(content) });
  }
  const asFunction = ({ type, ...fields }) => (type === "function" ? tool(fields) : { type, ...fields });
  const functions = tools && objects(tools, "tools").map(asFunction);
  return {
    messages,
    tools: functions,
    tool_choice: isObject(tool_choice) ? asFunction(tool_choice) : tool_choice,
    reasoning_effort: reasoning?.effort,
    prepare: "vllm",
    rest,
  };
}

export const tool = (fields) => ({ type: "function", function: fields });

export const toolCall = (id, name, json) => ({ id, type: "function", function: { name, arguments: json } });

const systemMessage = (content) => (content ? [{ role: "system", content }] : []);

const textsOf = (content) => (Array.isArray(content) ? content.map((block) => block?.text) : [content]).filter(isText);

const isText = (value) => typeof value === "string";

/** A lone part of text is a string. Parts that are not text stay as they are, for the server to judge. */
function contentOf(content) {
  if (!Array.isArray(content)) return content;
  const parts = content.map((part) => (isText(part?.text) ? { type: "text", text: part.text } : part));
  if (!parts.length) return null;
  return parts.length === 1 && parts[0]?.type === "text" ? parts[0].text : parts;
}

function objects(list, name) {
  if (!Array.isArray(list) || !list.every(isObject)) throw new SyntaxError(`It needs ${name}, as a list of objects.`);
  return list;
}

// Chat: a conversation, and the prompt that the model's template makes of it.

import { conversationEditor, markDropped, readMessages } from "../chat/editor.js";
import { pasteBox } from "../chat/paste.js";
import { promptBoard, promptFields } from "../chat/prompt.js";
import { samples, SIMPLE, WEATHER_TOOL } from "../chat/samples.js";
import { windowReport } from "../chat/window.js";
import { findChatTokenizer, writesChats } from "../lib/catalog.js";
import { byId, h } from "../lib/dom.js";
import { literal } from "../lib/json.js";
import { state, update } from "../lib/state.js";
import {
  amount,
  checkbox,
  flag,
  input,
  json,
  numberInput,
  select,
  specialTextSelect,
  textArea,
} from "../parts/controls.js";
import { notice } from "../parts/notice.js";
import { sampleButtons } from "../parts/samples.js";
import { figures, sizeOf } from "../parts/summary.js";

const PREPARE = { auto: "To suit the template", vllm: "As vLLM does", sglang: "As SGLang does" };
const RARE = [
  "prepare",
  "reasoning_effort",
  "tool_choice",
  "chat_template",
  "continue_final_message",
  "chat_template_kwargs",
  "documents",
];

let known = { tokenizers: [] }; // the last request's context: the inputs are drawn before there is one

export const chat = {
  label: "Chat",
  intro: "See the prompt behind a chat.",
  defaults: SIMPLE,
  preferredTokenizer: findChatTokenizer,

  inputs: () => [
    pasteBox(() => known.tokenizers),
    sampleButtons(samples(() => markerOf(known.tokenizer))),
    conversationEditor(),
  ],

  options: ({ defaults, model_max_length, chat_templates }) => [
    h(
      "div.fields",
      specialTextSelect(defaults.special_text),
      numberInput("window", "Window, in tokens", model_max_length ?? "none"),
    ),
    checkbox("add_generation_prompt", "End with the start of the assistant's turn", true),
    jsonArea("tools", "Tools, as a JSON list", "none"),
    h("div", h("button.button", { type: "button", onclick: addTool }, "Add a tool")),
    h(
      "details",
      { open: RARE.some((name) => state[name]) },
      h("summary.label", "More options"),
      h(
        "div.stack",
        h(
          "div.fields",
          select("prepare", "Prepare messages", PREPARE, defaults.prepare),
          select("chat_template", "Template", choicesOf([...chat_templates, state.chat_template]), ""),
          input("reasoning_effort", "Reasoning effort", { placeholder: "unset" }),
          input("tool_choice", "Tool choice", { placeholder: "auto" }),
        ),
        checkbox("continue_final_message", "Leave the last message open", false),
        jsonArea("chat_template_kwargs", "Template variables", '{"enable_thinking": false}'),
        jsonArea("documents", "Documents, as a JSON list", "none"),
      ),
    ),
  ],

  async request(context) {
    const { tokenizer } = (known = context);
    markDropped([]);
    const onlyCounts = tokenizer.chat_format === "openai";
    if (!writesChats(tokenizer) && !onlyCounts) return suggestAnother(context);
    const messages = readMessages();
    if (!messages.length) return notice("There are no messages", h("p", "Add one to see the prompt."));
    const conversation = {
      tokenizer: tokenizer.name,
      messages,
      tools: json("tools"),
      documents: json("documents"),
      add_generation_prompt: flag("add_generation_prompt"),
      continue_final_message: flag("continue_final_message"),
      chat_template: state.chat_template || undefined,
      chat_template_kwargs: json("chat_template_kwargs"),
      reasoning_effort: state.reasoning_effort || undefined,
      tool_choice: state.tool_choice.startsWith("{") ? json("tool_choice") : state.tool_choice || undefined,
      prepare: state.prepare || undefined,
      special_text: state.special_text || undefined,
    };
    const window = amount("window") ?? tokenizer.model_max_length;
    if (onlyCounts) return { path: "count", body: conversation, conversation, window };
    return { path: "chat", body: { ...conversation, ...promptFields(tokenizer, conversation) }, conversation, window };
  },

  async result(answer, context) {
    const { request, signal } = context;
    const hasPrompt = request.path === "chat";
    const [report, board] = await Promise.all([
      windowReport(answer.count, request, signal),
      hasPrompt ? promptBoard(answer, context) : countOnly(answer),
    ]);
    const size = hasPrompt && sizeOf(answer.text);
    return [figures({ Tokens: answer.count, Messages: request.body.messages.length, ...size }), report, board];
  },
};

const jsonArea = (name, label, placeholder) =>
  textArea(name, label, { class: "mono", dir: "ltr", rows: 2, placeholder });

const choicesOf = (names) => ({ "": "Automatic", ...Object.fromEntries(names.filter(Boolean).map((it) => [it, it])) });

/** One that ends a turn, if the tokenizer says which that is. */
const markerOf = (tokenizer) =>
  tokenizer?.special_tokens.eos?.token ?? [...(tokenizer?.specials.values() ?? [])].at(-1);

/** By text, so that tools which are half typed stay as they are. */
function addTool() {
  const others = state.tools.trim().replace(/^\[\s*|\s*\]$/g, "");
  const tools = `[\n  ${others && `${others},\n  `}${literal(WEATHER_TOOL, "  ", "  ")}\n]`;
  byId("tools").value = tools;
  byId("tools").focus();
  update({ tools });
}

async function suggestAnother({ tokenizer, tokenizers, chooseTokenizer }) {
  const other = await findChatTokenizer(tokenizers);
  return notice(
    `${tokenizer.name} has no chat template`,
    h("p", "Choose a chat model's tokenizer, or give this one a ", h("code", "chat_template"), " in its YAML."),
    other && h("button.button", { type: "button", onclick: () => chooseTokenizer(other) }, `Use ${other}`),
  );
}

function countOnly({ estimate }) {
  return notice(
    estimate ? "This count is an estimate" : "This count follows OpenAI's rule",
    h("p", "OpenAI does not publish the prompts of its hosted models, so there are no tokens to draw."),
  );
}

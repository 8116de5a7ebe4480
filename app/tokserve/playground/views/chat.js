// Chat: messages, and the prompt that the model's template makes of them.

import { call } from "../lib/api.js";
import { describe } from "../lib/catalog.js";
import { byId, h } from "../lib/dom.js";
import { state, update } from "../lib/state.js";
import { checkbox, flag, textArea } from "../parts/controls.js";
import { copyButton } from "../parts/copy.js";
import { notice } from "../parts/notice.js";
import { figures, sizeOf } from "../parts/summary.js";
import { BOARD_FIELDS, tokenBoard } from "../tokens/board.js";

const ROLES = ["system", "user", "assistant", "tool"];
const SAMPLE = [
  { role: "system", content: "You answer in one sentence." },
  { role: "user", content: "Why is the sea salty?" },
];
const MOST_TRIED = 3;

function readMessages() {
  try {
    return JSON.parse(state.messages).map(({ role, content }) => ({ role: String(role), content: String(content) }));
  } catch {
    return []; // a link that was cut short
  }
}

function change(edit, focus) {
  const messages = readMessages();
  edit(messages);
  update({ messages: JSON.stringify(messages) }, { redraw: Boolean(focus) });
  if (focus) byId(focus).focus();
}

function messageEditor({ role, content }, index) {
  const name = `Message ${index + 1}`;
  const set = (field) => (event) => change((messages) => (messages[index][field] = event.target.value));
  const remove = () => change((messages) => messages.splice(index, 1), "add-message");
  const roles = [...new Set([...ROLES, role])].map((value) => h("option", { selected: value === role }, value));
  return h(
    "div.message",
    h(
      "div.row",
      h("select", { "aria-label": `${name}: role`, onchange: set("role") }, roles),
      h("span.spacer"),
      h(
        "button.button.quiet",
        { type: "button", "aria-label": `Remove message ${index + 1}`, onclick: remove },
        "Remove",
      ),
    ),
    h("textarea", {
      id: `message-${index}`,
      "aria-label": name,
      dir: "auto",
      rows: 2,
      value: content,
      oninput: set("content"),
    }),
  );
}

function addMessage() {
  const add = (messages) =>
    messages.push({ role: messages.at(-1)?.role === "user" ? "assistant" : "user", content: "" });
  change(add, `message-${readMessages().length}`);
}

/** Only loading a tokenizer tells whether it has a template, so just the likeliest few are tried. */
async function findTemplate(tokenizers) {
  const likely = ({ name, description, aliases }) => /chat|instruct/i.test([name, description, ...aliases].join(" "));
  const usable = tokenizers.filter((tokenizer) => tokenizer.state !== "failed");
  const candidates = [
    ...usable.filter((tokenizer) => tokenizer.default),
    ...usable.filter(likely).slice(0, MOST_TRIED),
  ];
  for (const { name } of [...candidates, ...usable.filter((tokenizer) => tokenizer.state === "loaded")]) {
    if ((await describe(name).catch(() => null))?.chat_templates.length) return name;
  }
  return undefined;
}

function readTools() {
  try {
    return state.tools.trim() ? JSON.parse(state.tools) : undefined;
  } catch {
    return null;
  }
}

export const chat = {
  label: "Chat",
  intro: "See the prompt behind a chat.",
  defaults: { messages: JSON.stringify(SAMPLE), add_generation_prompt: "true", tools: "" },
  preferredTokenizer: findTemplate,

  inputs: () => [
    readMessages().map(messageEditor),
    h("div", h("button.button", { type: "button", id: "add-message", onclick: addMessage }, "Add a message")),
  ],

  options: () => [
    checkbox("add_generation_prompt", "End with the start of the assistant's turn", true),
    textArea("tools", "Tools, as a JSON list", { class: "mono", dir: "ltr", rows: 2, placeholder: "none" }),
  ],

  async request({ tokenizer, tokenizers, chooseTokenizer }) {
    if (!tokenizer.chat_templates.length) {
      const other = await findTemplate(tokenizers);
      return notice(
        `${tokenizer.name} has no chat template`,
        h("p", "Choose a chat model's tokenizer, or give this one a ", h("code", "chat_template"), " in its YAML."),
        other && h("button.button", { type: "button", onclick: () => chooseTokenizer(other) }, `Use ${other}`),
      );
    }
    const [messages, tools] = [readMessages(), readTools()];
    if (!messages.length) return notice("There are no messages", h("p", "Add one to see the prompt."));
    if (tools === null) return notice("The tools are not valid JSON", h("p", "Finish the list, or clear the field."));
    const add_generation_prompt = flag("add_generation_prompt");
    return { path: "chat", body: { tokenizer: tokenizer.name, messages, tools, add_generation_prompt } };
  },

  async result(prompt, { tokenizer, signal }) {
    const { text, count } = prompt;
    const copy = copyButton("Copy", () => text, { name: "Copy the prompt" });
    return [
      figures({ Tokens: count, ...sizeOf(text) }),
      h("div.row", h("span.label", "The rendered template"), h("span.spacer"), copy),
      tokenBoard({ answer: await withOffsets(prompt, tokenizer, signal), texts: [text], tokenizer }),
    ];
  },
};

/** `/chat` gives no offsets. Those of `/encode` serve, as long as its ids are the very same. */
async function withOffsets({ text, input_ids: ids }, { name: tokenizer }, signal) {
  const asRendered = { add_special_tokens: false, special_text: "parse", padding: false, truncation: false };
  const encoded = await call({ path: "encode", body: { tokenizer, text, ...asRendered, ...BOARD_FIELDS } }, signal);
  if (String(encoded.input_ids) === String(ids)) return encoded;
  return { input_ids: ids, tokens: (await call({ path: "vocab/lookup", body: { tokenizer, ids } }, signal)).tokens };
}

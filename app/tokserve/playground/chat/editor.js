// The conversation as fields to edit. Whatever a message has that they do not show is kept, and named.

import { byId, h } from "../lib/dom.js";
import { listed } from "../lib/format.js";
import { isObject, parseJson } from "../lib/json.js";
import { state, update } from "../lib/state.js";
import { replace } from "../parts/undo.js";
import { toolCall } from "../readers/requests.js";

const ROLES = ["system", "developer", "user", "assistant", "tool"];
const THOUGHTS = ["reasoning", "reasoning_content", "thinking"];
const EDITED = ["role", "content", "tool_calls", "tool_call_id", ...THOUGHTS];

export function readMessages() {
  try {
    return parseJson(state.messages).filter(isObject);
  } catch {
    return []; // a link that was cut short
  }
}

export function conversationEditor() {
  return [
    h("div.stack.messages", { id: "conversation" }, readMessages().map(messageEditor)),
    h("div", h("button.button", { type: "button", id: "add-message", onclick: addMessage }, "Add a message")),
  ];
}

/** Marks the messages that `/truncate` would drop. */
export function markDropped(indices) {
  byId("conversation")
    ?.querySelectorAll(".message")
    .forEach((element, index) => element.classList.toggle("dropped", indices.includes(index)));
}

function edited(edit) {
  const messages = readMessages();
  edit(messages);
  return { messages: JSON.stringify(messages) };
}

/** A change to what there is to edit. `focus` is the id of the control to go on with. */
function reshape(edit, focus, apply = update) {
  apply(edited(edit), { redraw: true });
  byId(focus).focus();
}

function messageEditor(message, index) {
  const name = `Message ${index + 1}`;
  const id = `message-${index}`;
  /** A field for the value at `path` in this message. */
  const field = (selector, label, path, attributes) => {
    const [holder, key] = [(from) => path.slice(0, -1).reduce((it, step) => it[step], from), path.at(-1)];
    const value = holder(message)[key] ?? "";
    const oninput = ({ target }) => update(edited((messages) => (holder(messages[index])[key] = target.value)));
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return h(selector, { "aria-label": label, dir: "auto", spellcheck: "false", value: text, oninput, ...attributes });
  };
  const button = (text, label, onclick) =>
    h("button.button.quiet", { type: "button", "aria-label": label, onclick }, text);
  const remove = (what, edit) => button("Remove", `Remove ${what}`, () => reshape(edit, "add-message", replace));

  const drawPart = (part, position) => {
    const what = `part ${position + 1} of message ${index + 1}`;
    const attributes = { id: position ? null : id };
    if (typeof part?.text === "string") {
      return field("textarea", `${name}, part ${position + 1}`, ["content", position, "text"], attributes);
    }
    const removal = remove(what, (all) => removeAt(all[index], "content", position));
    return h("div.row", h("span.muted", `A part of the type ${part?.type}`), h("span.spacer"), removal);
  };
  const drawCall = (call, position) => {
    const path = ["tool_calls", position, ...(isObject(call.function) ? ["function"] : [])];
    const label = `${name}, call ${position + 1}`;
    return h(
      "div.call",
      h(
        "div.row",
        h("span.label", "Calls"),
        field("input.mono", `${label}: name`, [...path, "name"], { id: `${id}-call-${position}`, placeholder: "name" }),
        remove(`call ${position + 1} of message ${index + 1}`, (all) => removeAt(all[index], "tool_calls", position)),
      ),
      field("textarea.mono", `${label}: arguments`, [...path, "arguments"], { dir: "ltr" }),
    );
  };

  const { role, content } = message;
  const calls = callsOf(message);
  const others = Object.keys(message).filter((key) => !EDITED.includes(key) && message[key] !== null);
  const roles = [...new Set([...ROLES, role])].map((value) => h("option", { selected: value === role }, String(value)));
  const setRole = ({ target }) => reshape((all) => (all[index].role = target.value), target.id);
  const addCall = () =>
    reshape((all) => (all[index].tool_calls = [...calls, newCall(all)]), `${id}-call-${calls.length}`);
  return h(
    "div.message",
    h(
      "div.row",
      h("select", { id: `${id}-role`, "aria-label": `${name}: role`, onchange: setRole }, roles),
      role === "tool" && field("input.mono", `${name}: the call's id`, ["tool_call_id"], { placeholder: "call's id" }),
      h("span.badge", "dropped"),
      h("span.spacer"),
      role === "assistant" && button("Add a call", `Add a call to message ${index + 1}`, addCall),
      remove(`message ${index + 1}`, (all) => all.splice(index, 1)),
    ),
    THOUGHTS.filter((key) => message[key]).map((key) => field("textarea.thought", `${name}: ${key}`, [key])),
    Array.isArray(content)
      ? content.map(drawPart)
      : field("textarea", name, ["content"], { id, placeholder: calls.length ? "No text" : null }),
    calls.map(drawCall),
    others.length > 0 && h("p.muted", `Also sent: ${listed(others)}.`),
  );
}

/** A list that is left empty goes too, as templates treat an empty `tool_calls` as a call. */
function removeAt(message, key, position) {
  message[key].splice(position, 1);
  if (!message[key].length) delete message[key];
}

const callsOf = ({ tool_calls }) => (Array.isArray(tool_calls) && tool_calls.every(isObject) ? tool_calls : []);

/** Its id has nine letters and digits, which is what Mistral's format asks for. */
function newCall(messages) {
  const taken = new Set(messages.flatMap(callsOf).map(({ id }) => id));
  const ids = Array.from({ length: taken.size + 1 }, (_, index) => `call${String(index + 1).padStart(5, "0")}`);
  return toolCall(
    ids.find((id) => !taken.has(id)),
    "",
    "{}",
  );
}

/** The result of a call that has none yet, or else the other side's turn. */
function addMessage() {
  const add = (messages) => {
    const answered = messages.map(({ tool_call_id }) => tool_call_id);
    const last = messages.findLast(({ role }) => role !== "tool") ?? {};
    const open = callsOf(last).find(({ id }) => !answered.includes(id));
    const role = ["user", "tool"].includes(messages.at(-1)?.role) ? "assistant" : "user";
    messages.push(open ? { role: "tool", tool_call_id: open.id, content: "" } : { role, content: "" });
  };
  reshape(add, `message-${readMessages().length}`);
}

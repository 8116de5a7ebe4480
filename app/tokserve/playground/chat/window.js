// A prompt against the model's window, and the turns that /truncate would drop to make it fit.

import { ApiError, call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { copyButton } from "../parts/copy.js";
import { markDropped } from "./editor.js";

export async function windowReport(count, { conversation, window }, signal) {
  if (!window) return h("p.muted", "This tokenizer does not say how large the model's window is. You can enter it.");
  const over = count > window;
  const left = over ? `${number(count - window)} too many` : `${number(window - count)} left`;
  return [
    h(
      `div.window${over ? ".over" : ""}`,
      h("div.gauge", { "--share": Math.min(count, window) / Math.max(count, window) }),
      h("p.muted", { id: "window-use" }, `${number(count)} of ${plural(window, "token")} in the window · ${left}`),
    ),
    over && (await truncation(conversation, window, signal)),
  ];
}

async function truncation(conversation, window, signal) {
  const say = (...content) => h("div.row.remark", { id: "truncation" }, content);
  try {
    const body = { ...conversation, max_tokens: window };
    const { messages, dropped, count } = await call({ path: "truncate", body }, signal);
    markDropped(dropped);
    // Whole turns go, oldest first, so the dropped messages are always one run.
    const [first, last] = [dropped[0] + 1, dropped.at(-1) + 1];
    const which = first === last ? `message ${first}` : `messages ${first} to ${last}`;
    return say(
      h("span", h("code", "/truncate"), ` would drop ${which}, which leaves ${plural(count, "token")}.`),
      h("span.spacer"),
      copyButton("Copy the rest", () => JSON.stringify(messages, null, 2)),
    );
  } catch (error) {
    if (!(error instanceof ApiError) || error.code !== "impossible_length") throw error;
    return say("Dropping old turns is not enough: the system's messages, the tools and the last turn do not fit.");
  }
}

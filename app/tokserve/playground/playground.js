// The playground: turns the state into a request, and the answer into the current view.
//
// A view has a `label`, an `intro`, its part of the state in `defaults`, and these steps:
//   inputs(tokenizers)          controls that are drawn at once
//   options(tokenizer)          controls that start from the tokenizer's defaults (optional)
//   request(context)            what to ask, or an element that says why there is nothing to ask
//   result(answer, context)     what to show
// The last two may be async. A view may also have:
//   resetWithTokenizer          the state to go back to when another tokenizer is chosen
//   preferredTokenizer(list)    the name to use until somebody chooses one
//   usesAllTokenizers           true if it chooses among them itself

import { ApiError, call } from "./lib/api.js";
import { describe, listTokenizers } from "./lib/catalog.js";
import { byId, fill, h } from "./lib/dom.js";
import { link, startState, state, update } from "./lib/state.js";
import { copyButton } from "./parts/copy.js";
import { askForKey } from "./parts/key.js";
import { errorNotice } from "./parts/notice.js";
import { picker } from "./parts/picker.js";
import { requestPanel } from "./parts/request.js";
import { drawTabs } from "./parts/tabs.js";
import { themeButton } from "./parts/theme.js";
import { chat } from "./views/chat.js";
import { chunk } from "./views/chunk.js";
import { compare } from "./views/compare.js";
import { decode } from "./views/decode.js";
import { encode } from "./views/encode.js";
import { vocabulary } from "./views/vocabulary.js";

const VIEWS = { encode, compare, decode, chat, chunk, vocabulary };
const TYPING_DELAY_MS = 60;

const viewName = () => (Object.hasOwn(VIEWS, state.view) ? state.view : "encode");
const tokenizerPicker = picker(chooseTokenizer);
const snippets = requestPanel();
let tokenizers, optionsFor, running, timer;

function chooseTokenizer(name) {
  const resets = Object.values(VIEWS).map((view) => view.resetWithTokenizer);
  optionsFor = null;
  update(Object.assign({ tokenizer: name }, ...resets));
}

function onChange(redraw) {
  running?.abort(); // at once, so that a late answer is never shown
  clearTimeout(timer);
  byId("output").setAttribute("aria-busy", "true");
  if (redraw) drawView();
  timer = setTimeout(refresh, redraw ? 0 : TYPING_DELAY_MS);
}

function drawView() {
  const name = viewName();
  if (byId("view").dataset.view !== name) {
    for (const id of ["options", "result", "status"]) fill(byId(id));
    snippets.show(null);
  }
  byId("view").dataset.view = name;
  document.title = `${VIEWS[name].label} · tokserve playground`;
  drawTabs(VIEWS, name, (view) => update({ view }, { redraw: true }));
  fill(byId("intro"), VIEWS[name].intro);
  fill(byId("inputs"), VIEWS[name].inputs(tokenizers ?? []));
  optionsFor = null;
}

async function refresh() {
  const { signal } = (running = new AbortController());
  let content, request;
  try {
    const view = VIEWS[viewName()];
    const context = await prepare(view, signal);
    say("Working…");
    const wanted = await view.request(context);
    signal.throwIfAborted();
    request = wanted instanceof Node ? null : wanted;
    content = request ? await view.result(await call(request, signal), { ...context, request }) : wanted;
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof ApiError)) reportError(error);
    if (error.code === "unauthorized") askForKey(() => onChange(true));
    if (!optionsFor) fill(byId("options"));
    content = errorNotice(error, () => onChange(false));
  }
  if (signal.aborted) return;
  fill(byId("result"), content);
  snippets.show(request);
  say(null);
  byId("output").setAttribute("aria-busy", "false");
}

/** Finds and loads the view's tokenizer, and draws the controls that depend on it. */
async function prepare(view, signal) {
  if (!tokenizers) {
    say("Connecting…");
    tokenizers = await listTokenizers(signal);
    if (view.usesAllTokenizers) drawView();
  }
  const context = { tokenizers, signal, chooseTokenizer };
  if (view.usesAllTokenizers) return context;

  const name = await tokenizerName(view);
  signal.throwIfAborted();
  tokenizerPicker.show(tokenizers, name);
  say(`Loading ${name}. The first time, the server may have to download it.`);
  const tokenizer = await describe(name);
  signal.throwIfAborted();
  tokenizerPicker.describe(tokenizer);
  if (optionsFor !== tokenizer) fill(byId("options"), view.options?.(tokenizer));
  optionsFor = tokenizer;
  return { ...context, tokenizer };
}

async function tokenizerName(view) {
  const asked = state.tokenizer;
  if (asked) {
    const owner =
      tokenizers.find(({ name }) => name === asked) ?? tokenizers.find(({ aliases }) => aliases.includes(asked));
    return owner?.name ?? asked;
  }
  const usable = tokenizers.filter((tokenizer) => tokenizer.state !== "failed");
  const fallback = tokenizers.find((tokenizer) => tokenizer.default) ?? usable[0] ?? tokenizers[0];
  return (await view.preferredTokenizer?.(tokenizers)) ?? fallback.name;
}

function say(text) {
  fill(byId("status"), text && h("p.working", text));
}

function sharedLink() {
  return link(["view", "tokenizer", ...Object.keys(VIEWS[viewName()].defaults)]);
}

startState(
  Object.assign({ view: "encode", tokenizer: "" }, ...Object.values(VIEWS).map((view) => view.defaults)),
  onChange,
);
fill(byId("picker"), tokenizerPicker.elements);
fill(byId("request"), snippets.element);
byId("tools").append(
  themeButton(),
  copyButton("Copy link", sharedLink, { refusal: "Too long for a link", style: "primary" }),
);
onChange(true);

// The playground: turns the state into a request, and the answer into the current view.
//
// A view has a `label`, an `intro`, its part of the state in `defaults`, and these steps:
//   inputs(tokenizers)          controls that are drawn at once
//   options(tokenizer)          controls that start from the tokenizer's defaults (optional)
//   request(context)            what to ask, or an element that says why there is nothing to ask
//   result(answer, context)     what to show
// The last two may be async. A view may also have:
//   hidden()                    the names in its state that are not on show, and so stay out of links
//   resetWithTokenizer          the state to go back to when another tokenizer is chosen
//   preferredTokenizer(list)    the name to use until somebody chooses one
//   usesAllTokenizers           true if it chooses among them itself

import { ApiError, call } from "./lib/api.js";
import { changedTokenizers, describe, firstChoice, forgetFailures, listTokenizers, named } from "./lib/catalog.js";
import { byId, fill, h } from "./lib/dom.js";
import { link, startState, state, update, visit } from "./lib/state.js";
import { copyButton } from "./parts/copy.js";
import { askForKey } from "./parts/key.js";
import { errorNotice } from "./parts/notice.js";
import { picker } from "./parts/picker.js";
import { requestPanel } from "./parts/request.js";
import { drawTabs } from "./parts/tabs.js";
import { themeButton } from "./parts/theme.js";
import { controlFor } from "./parts/wording.js";
import { chat } from "./views/chat.js";
import { chunk } from "./views/chunk.js";
import { compare } from "./views/compare.js";
import { decode } from "./views/decode.js";
import { encode } from "./views/encode.js";
import { vocabulary } from "./views/vocabulary.js";

const VIEWS = { encode, compare, decode, chat, chunk, vocabulary };
const TYPING_DELAY_MS = 60;
const CHECK_INTERVAL_MS = 1000;

const viewName = () => (Object.hasOwn(VIEWS, state.view) ? state.view : "encode");
const tokenizerPicker = picker(chooseTokenizer);
const snippets = requestPanel();
let tokenizers, optionsFor, running, timer;
let lastCheck = 0;

function chooseTokenizer(name) {
  const resets = Object.values(VIEWS).map((view) => view.resetWithTokenizer);
  optionsFor = null;
  forgetFailures();
  update(Object.assign({ tokenizer: name }, ...resets));
}

function onChange(redraw) {
  running?.abort(); // at once, so that a late answer is never shown
  clearTimeout(timer);
  byId("output").setAttribute("aria-busy", "true");
  snippets.expire();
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
  drawTabs(VIEWS, name, visit);
  fill(byId("intro"), VIEWS[name].intro);
  fill(byId("inputs"), VIEWS[name].inputs(tokenizers ?? []));
  optionsFor = null;
}

async function refresh() {
  const { signal } = (running = new AbortController());
  let content, request, culprit;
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
    culprit = controlFor(error.param);
    lastCheck = 0;
  }
  if (signal.aborted) return;
  fill(byId("result"), content);
  for (const control of document.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  culprit?.setAttribute("aria-invalid", "true");
  snippets.show(request);
  say(null);
  byId("output").setAttribute("aria-busy", "false");
  followServer();
}

/** Starts again if the server now has other tokenizers. A failure is left for the next request to report. */
async function followServer() {
  if (!tokenizers || Date.now() - lastCheck < CHECK_INTERVAL_MS) return;
  lastCheck = Date.now();
  const changed = await changedTokenizers(tokenizers).catch(() => null);
  if (!changed) return;
  tokenizers = changed;
  onChange(VIEWS[viewName()].usesAllTokenizers);
}

/** Finds and loads the view's tokenizer, and draws the controls that depend on it. */
async function prepare(view, signal) {
  if (!tokenizers) {
    say("Connecting…");
    tokenizers = await listTokenizers(signal);
    lastCheck = Date.now();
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
  if (state.tokenizer) return named(tokenizers, state.tokenizer)?.name ?? state.tokenizer;
  return (await view.preferredTokenizer?.(tokenizers)) ?? firstChoice(tokenizers).name;
}

function say(text) {
  fill(byId("status"), text && h("p.working", text));
}

function namesOnShow() {
  const view = VIEWS[viewName()];
  const hidden = view.hidden?.() ?? [];
  const own = Object.keys(view.defaults).filter((name) => !hidden.includes(name));
  return view.usesAllTokenizers ? ["view", ...own] : ["view", "tokenizer", ...own];
}

startState(
  Object.assign({ view: "encode", tokenizer: "" }, ...Object.values(VIEWS).map((view) => view.defaults)),
  namesOnShow,
  onChange,
);
addEventListener("focus", followServer);
byId("picker").addEventListener("focusin", followServer);
fill(byId("picker"), tokenizerPicker.elements);
fill(byId("request"), snippets.element);
byId("toolbar").append(
  themeButton(),
  copyButton("Copy link", link, { refusal: "Too long for a link", style: "primary" }),
);
onChange(true);

// The API reference: openapi.json, laid out for reading.

import { call } from "./lib/api.js";
import { byId, fill, h, prose } from "./lib/dom.js";
import { errorNotice } from "./parts/notice.js";
import { themeButton } from "./parts/theme.js";
import { fieldLists, parameterSchema, resolve } from "./reference/schema.js";
import { trial } from "./reference/trial.js";

const paragraphs = (text = "") => text.split(/\n\n+/).map((paragraph) => h("p", prose(paragraph)));
const anchor = (name) => name.toLowerCase().replace(/\W+/g, "-").replace(/^-|-$/g, "");
const jsonSchema = (message) => message?.content?.["application/json"]?.schema;

function groupsOf(spec) {
  const groups = new Map();
  for (const [path, methods] of Object.entries(spec.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const [tag = "Other"] = operation.tags ?? [];
      groups.set(tag, [...(groups.get(tag) ?? []), { ...operation, path, method, id: anchor(`${method} ${path}`) }]);
    }
  }
  // The routes that take a text come before those that only report.
  const takesBody = ([, operations]) => operations.some(({ requestBody }) => requestBody);
  return [...groups].toSorted((a, b) => takesBody(b) - takesBody(a));
}

/** Its details are drawn when it is first opened. */
function operationCard(operation, spec) {
  const { id, method, path, description = operation.summary } = operation;
  const [gist, ...more] = description.split(/\n\n+/);
  const card = h(
    "details.card.operation",
    { id },
    h("summary", h(`span.method.${method}`, method.toUpperCase()), h("code", path), h("span.muted", prose(gist))),
  );
  card.addEventListener("toggle", () => card.append(details(operation, more, spec)), { once: true });
  return card;
}

function details({ path, parameters = [], requestBody, responses }, more, spec) {
  const [body, answer] = [jsonSchema(requestBody), jsonSchema(responses[200])];
  const formats = Object.keys(responses[200]?.content ?? {});
  const errors = Object.entries(responses).filter(([status]) => status >= 400);
  const examples = body ? (resolve(body, spec).examples ?? []) : null;
  const download = formats.includes("application/zip") ? "tokenizer.zip" : undefined;
  return h(
    "div.details",
    h(
      "div.stack",
      more.map(paragraphs),
      parameters.length > 0 && [h("h4", "Parameters"), fieldLists(parameterSchema(parameters), spec)],
      body && [h("h4", "Body"), fieldLists(body, spec)],
      h("h4", "Answer ", h("code.muted", formats.join(", "))),
      answer && fieldLists(answer, spec),
      errors.length > 0 && [
        h("h4", "Errors"),
        h(
          "ul.errors",
          errors.map(([status, { description }]) => h("li", h("b", status), " ", prose(description))),
        ),
      ],
    ),
    trial({ path, parameters, examples, download }),
  );
}

function draw(spec) {
  const groups = groupsOf(spec);
  const link = (id, ...content) => h("a", { href: `docs#${id}` }, content);
  // The aliases of a route for a named tokenizer would double the list.
  const routes = (operations) => operations.filter(({ path }) => !path.includes("/t/{name}"));
  fill(
    byId("reference"),
    h(
      "nav",
      { "aria-label": "Routes" },
      groups.map(([tag, operations]) => [
        link(anchor(tag), h("b", tag)),
        routes(operations).map(({ id, path }) => link(id, h("code", path.replace(/^\/compat\/\w+/, "…")))),
      ]),
    ),
    h(
      "div.stack",
      h("h2", "API reference ", h("span.muted", spec.info.version)),
      paragraphs(spec.info.description),
      h("p", "To generate a client, use ", h("a", { href: "openapi.json" }, "openapi.json"), "."),
      groups.map(([tag, operations]) => [
        h("h3", { id: anchor(tag) }, tag),
        operations.map((it) => operationCard(it, spec)),
      ]),
    ),
  );
  openLinked();
}

function openLinked() {
  const target = location.hash && byId(location.hash.slice(1));
  if (target?.tagName === "DETAILS") target.open = true;
  if (target) target.scrollIntoView();
}

function load() {
  call({ path: "openapi.json" }).then(draw, (error) => fill(byId("reference"), errorNotice(error, load)));
}

byId("tools").append(themeButton());
addEventListener("hashchange", openLinked);
load();

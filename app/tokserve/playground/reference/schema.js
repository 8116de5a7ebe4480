// JSON Schemas as tables of fields.

import { h, prose } from "../lib/dom.js";

const DEEPEST = 3; // a schema may refer to itself

export function resolve(schema, spec) {
  return schema?.$ref ? { ...spec.components.schemas[schema.$ref.split("/").at(-1)], ...schema, $ref: null } : schema;
}

/** The schemas of a union, without null: everywhere in the API that means "not given". */
function membersOf(schema, spec) {
  const resolved = resolve(schema, spec);
  const members = resolved.anyOf ?? resolved.oneOf;
  if (members) return members.flatMap((member) => membersOf(member, spec));
  return resolved.type === "null" ? [] : [resolved];
}

function typeOf(schema, spec) {
  const name = (member) => {
    const values = member.enum ?? ("const" in member && [member.const]);
    if (values) return values.map((value) => JSON.stringify(value)).join(" | ");
    if (member.type !== "array") return member.type ?? "any";
    const item = typeOf(member.items ?? {}, spec);
    return item.includes("|") ? `(${item})[]` : `${item}[]`;
  };
  return [...new Set(membersOf(schema, spec).map(name))].join(" | ") || "null";
}

function objectsIn(schema, spec) {
  const within = (member) => (member.items ? objectsIn(member.items, spec) : member.properties ? [member] : []);
  return membersOf(schema, spec).flatMap(within);
}

/** A list of fields for each form that the schema allows, the required ones first. */
export function fieldLists(schema, spec, depth = 0) {
  const objects = depth < DEEPEST ? objectsIn(schema, spec) : [];
  return objects.map(({ properties, required = [] }, index) => {
    const rank = (name) => (required.includes(name) ? 0 : 1);
    const field = (name) => [
      h(
        "dt",
        h("code", name),
        required.includes(name) && h("span.required", "required"),
        h("code.muted", typeOf(properties[name], spec)),
      ),
      h("dd", prose(properties[name].description ?? ""), fieldLists(properties[name], spec, depth + 1)),
    ];
    const names = Object.keys(properties).toSorted((a, b) => rank(a) - rank(b));
    return [
      index > 0 && h("p.label", "or"),
      h(
        "dl.schema",
        names.map((name) => h("div", field(name))),
      ),
    ];
  });
}

/** An operation's parameters as the schema of one object. */
export function parameterSchema(parameters) {
  return {
    properties: Object.fromEntries(
      parameters.map(({ name, schema, description }) => [name, { description, ...schema }]),
    ),
    required: parameters.filter(({ required }) => required).map(({ name }) => name),
  };
}

"""What the OpenAPI document says beyond the routes' own schemas."""

import warnings
from typing import Any

from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning

from tokserve.service.formats import JSON, MSGPACK, SAFETENSORS

DESCRIPTION = """\
The exact token ids that your model expects, over HTTP.

Bodies are JSON, whatever the content type says. An option that is left out or null takes the tokenizer's default.
`/tokenizers` lists the names for `tokenizer`, and `/info` shows the limits.
"""

_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "Needed only if the server has API keys."},
    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key", "description": "The same key, as a header."},
}


def complete_document(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        # FastAPI hides this warning about its own fields, but not for schemas that are built on first use.
        with warnings.catch_warnings(action="ignore", category=UnsupportedFieldAttributeWarning):
            document = generate()
        if document.get("security"):  # FastAPI has kept the one that was completed
            return document
        for methods in document["paths"].values():
            for operation in methods.values():
                _type_the_answer(operation, document["components"]["schemas"])
                _declare_the_fingerprint(operation)
        _suit_generators(document)
        document["components"]["securitySchemes"] = _SECURITY_SCHEMES
        document["security"] = [{}, *({name: []} for name in _SECURITY_SCHEMES)]
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _declare_the_fingerprint(operation: dict[str, Any]) -> None:
    if {"200", "409"} <= operation["responses"].keys():
        name, text = "X-Tokenizer-Fingerprint", {"schema": {"type": "string"}}
        pin = {"name": name, "in": "header", "description": "Answer 409 unless the tokenizer has this one.", **text}
        operation["parameters"] = [*operation.get("parameters", ()), pin]
        operation["responses"]["200"]["headers"] = {name: {"description": "If one tokenizer answered.", **text}}


def _type_the_answer(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Code generators make no type for a union without a name, nor for an answer whose formats have several schemas."""
    content = operation["responses"].get("200", {}).get("content", {})
    if not (schema := content.get(JSON, {}).get("schema")):
        return
    if "anyOf" in schema:
        branches = _distinct(schema["anyOf"], schemas)
        union = {"anyOf": branches, "description": "The form of the request decides which of these it is."}
        own_name = operation["operationId"].title().replace("_", "") + "Result"
        name = next((name for name, other in schemas.items() if other == union), own_name)
        schemas[name] = union
        schema = {"$ref": f"#/components/schemas/{name}"}
    for media_type in content.keys() & {JSON, MSGPACK, SAFETENSORS}:  # all three hold the same fields
        content[media_type]["schema"] = schema


def _distinct(branches: list[dict[str, Any]], schemas: dict[str, Any]) -> list[dict[str, Any]]:
    """Generated code takes the first branch whose required fields fit, so those that agree in them become one."""
    kept: dict[str, dict[str, Any]] = {}
    for branch in branches:
        own = _resolved(branch, schemas)
        required = [(name, own["properties"][name].get("items")) for name in sorted(own.get("required", ()))]
        first = kept.setdefault(repr(required or branch), branch)
        if first is not branch:
            properties = _resolved(first, schemas)["properties"]
            properties |= {name: field for name, field in own["properties"].items() if name not in properties}
    return list(kept.values())


def _resolved(schema: dict[str, Any], schemas: dict[str, Any]) -> Any:
    return schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _suit_generators(node: Any) -> None:
    if isinstance(node, dict):
        if node.get("type") == "integer":  # else Go and Java get 32 bits, too few for a size in bytes
            node["format"] = "int64"
        if "oneOf" in node:  # generated code would have to show that the other branches do not match
            node["anyOf"] = node.pop("oneOf")
        if isinstance(node.get("enum"), list):  # `typing` keeps the order of whichever module wrote these values first
            node["enum"] = sorted(node["enum"], key=str)
        for field in node.get("properties", {}).values():
            if isinstance(field, dict) and field.get("type") == "null":  # Go has no such type
                field.update(type=["string", "null"], enum=[None])
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _suit_generators(child)

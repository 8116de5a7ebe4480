"""What a release offers to programs, and what it gives its users to store.

To record one, put its source first on the path, in a new folder of tests/data that holds its `configs`:
`PYTHONPATH=OLD_CHECKOUT/app .venv/bin/python -m tests.project.release tests/data/format-1`
"""

import importlib
import inspect
import json
import sys
import tempfile
from pathlib import Path

import typer

from tests.support import trained
from tests.support.library import write_config
from tests.support.models import use_local_tiktoken_cache
from tests.support.server import Server
from tests.support.texts import MULTILINGUAL

MODULES = ["api", "cli", "client", "client.types", "config", "config.catalog", "settings"]
TEXT = " ".join(MULTILINGUAL[index] for index in (0, 9, 12, 13, 16))
UNREACHABLE = {"minisun"}
LARGE = 40_000


def surface():
    """Each name that a program can use, as a line of text."""
    from tokserve.api import create_app
    from tokserve.cli import app
    from tokserve.config.model import TokenizerConfig
    from tokserve.settings import Settings

    document = create_app(Settings()).openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method} {path}"
            yield f"{route} is {operation['operationId']}"
            yield from (f"{route} ?{parameter['name']}" for parameter in operation.get("parameters", ()))
            for verb, part in (("takes", operation.get("requestBody", {})), ("gives", operation["responses"]["200"])):
                for kind, content in part.get("content", {}).items():
                    yield from (f"{route} {verb} {kind} {field}" for field in fields(content["schema"], document))
    schema = TokenizerConfig.model_json_schema()
    yield from (f"YAML {field}" for field in fields(schema, schema))
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"tokserve {name} {flag}" for p in command.params for flag in (*p.opts, *p.secondary_opts))
    for module in MODULES:
        yield from (f"tokserve.{module}.{name}" for name in python_names(importlib.import_module(f"tokserve.{module}")))


def fields(schema, document, place=""):
    """The path of each field, and each of its choices."""
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        yield from fields(target, document, place)
    yield from (f"{place}={choice}" for choice in schema.get("enum", [schema["const"]] if "const" in schema else ()))
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from fields(branch, document, place)
    if isinstance(schema.get("items"), dict):
        yield from fields(schema["items"], document, f"{place}[]")
    for name, field in schema.get("properties", {}).items():
        yield f"{place}.{name}"
        yield from fields(field, document, f"{place}.{name}")


def python_names(module):
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    for name in getattr(module, "__all__", own):
        if name.startswith("_"):
            continue
        value = getattr(module, name)
        yield name
        yield from (f"{name}{parameter}" for parameter in parameters(value))
        if inspect.isclass(value):
            yield from (f"{name}[{key}]" for key in getattr(value, "__annotations__", ()) if issubclass(value, dict))
            for method, function in inspect.getmembers(value, inspect.isroutine):
                if not method.startswith("_") and getattr(function, "__module__", None) not in (None, "builtins"):
                    yield f"{name}.{method}"
                    yield from (f"{name}.{method}{parameter}" for parameter in parameters(function))


def parameters(value):
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return
    for place, parameter in enumerate(found):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"({place}: {parameter.name})"
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"({parameter.name}=)"


def stored_by_users(server, name):
    """Its fingerprint, a text's ids, and the state of a stream that stops inside that text."""
    ids = server.ids(name, TEXT, padding=False)
    cut = len(ids) // 2
    state = server.post("/decode/stream", tokenizer=name, ids=ids[:cut])["state"]
    rest = server.post("/decode/stream", tokenizer=name, ids=ids[cut:], state=state, final=True)["text"]
    fingerprint = server.get(f"/tokenizers/{name}")["fingerprint"]
    return {"fingerprint": fingerprint, "ids": ids, "cut": cut, "state": state, "rest": rest}


def record(folder):
    use_local_tiktoken_cache()
    (folder / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
    with tempfile.TemporaryDirectory() as scratch:
        small = write_config(Path(scratch), trained.write_all(Path(scratch)))
        with Server("--config", folder / "configs", "--config", small) as server:
            names = sorted({entry["name"] for entry in server.get("/tokenizers")["tokenizers"]} - UNREACHABLE)
            lines = [json.dumps({"name": name, **stored_by_users(server, name)}) for name in names]
            (folder / "stored.jsonl").write_text("\n".join(lines) + "\n")
            (folder / "exports").mkdir(exist_ok=True)
            for name in names:
                if len(data := server.http.get("/export", params={"tokenizer": name}).content) < LARGE:
                    (folder / "exports" / f"{name}.zip").write_bytes(data)


if __name__ == "__main__":
    record(Path(sys.argv[1]))

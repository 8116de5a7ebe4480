"""The source of `tokserve.client.types`: the pydantic schemas as typed dictionaries, which need no pydantic."""

import subprocess
import sys
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from tokserve.core import options as core
from tokserve.schemas import base, catalog, chat, counting, encoding, options, splitting, streaming, vocab

# The keyword arguments of methods: a request's fields, less those that the method takes by position.
OPTIONS = {
    "TokenizerOption": (base.TokenizerRequest, ()),
    "CompareOptions": (options.SpecialTokenFields, ()),
    "CountOptions": (
        counting.CountRequest,
        ("text", "texts", "messages", *(chat.ChatFields.model_fields.keys() - {"special_text"})),
    ),
    "SliceOptions": (splitting.SliceRequest, ("text", "max_tokens")),
    "EncodeOptions": (encoding.EncodeRequest, ("text", "text_pair")),
    "DecodeOptions": (encoding.DecodeRequest, ("ids",)),
    "ChatOptions": (chat.ChatRequest, ("messages",)),
    "VocabOptions": (vocab.VocabQuery, ()),
    "LookupOptions": (vocab.LookupRequest, ("tokens", "ids")),
}
# Each comes after those that it holds. A model that is not named here becomes a plain dictionary.
ANSWERS = {
    "Encoding": encoding.EncodeAnswer,
    "BatchEncoding": encoding.BatchEncodeAnswer,
    "StreamStep": streaming.StreamAnswer,
    "Prompt": chat.ChatAnswer,
    "Chunk": splitting.Slice,
    "Truncated": splitting.TruncateAnswer,
    "Comparison": counting.Comparison,
    "VocabEntry": vocab.VocabEntry,
    "VocabPage": vocab.VocabAnswer,
    "TokenizerSummary": catalog.TokenizerSummary,
    "SpecialToken": catalog.SpecialToken,
    "TokenizerDetails": catalog.TokenizerDetails,
    "Limits": catalog.LimitsAnswer,
    "Info": catalog.Info,
}
ALIASES = {name: kind for name, kind in vars(core).items() if get_origin(kind) in (Literal, Union)}

_HEAD = '''\
"""The options and the answers, as typed dictionaries. The server's OpenAPI document describes each field.

`make generate` writes this file from the schemas. Do not edit it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, TypedDict


class Array(Protocol):
    """A NumPy array or a tensor."""

    def tolist(self) -> Any: ...


Ids: TypeAlias = Sequence[int] | Array
Messages: TypeAlias = Sequence[Mapping[str, Any]]
'''
_NAMES = {model: name for name, model in ANSWERS.items()} | {Any: "Any", NoneType: "None"}
# A caller may pass any sequence or mapping, and gets lists and dictionaries back.
_GIVEN = {list: "Sequence", dict: "Mapping"}
_RETURNED = {list: "list", dict: "dict"}


def source():
    lines = [_HEAD, *(f"{name}: TypeAlias = {_spell(kind, _GIVEN, {})}" for name, kind in ALIASES.items())]
    for name, (model, positional) in OPTIONS.items():
        lines.append(f"class {name}(TypedDict, total=False):")
        for key, field in model.model_fields.items():
            if key not in positional:
                lines.append(f"    {key}: {_spell(field.annotation | None, _GIVEN)}")
    for name, model in ANSWERS.items():
        lines.append(f"class {name}(TypedDict):")
        for key, field in model.model_fields.items():
            kind = _spell(field.annotation, _RETURNED)
            lines.append(f"    {key}: {kind if field.is_required() else _left_out_when_null(kind)}")
    formatter = [sys.executable, "-m", "ruff", "format", "--line-length", "120", "-"]
    return subprocess.run(formatter, input="\n".join(lines), capture_output=True, text=True, check=True).stdout


def _left_out_when_null(kind):
    return f"NotRequired[{kind.removesuffix(' | None')}]"


def _spell(kind, containers, aliases=ALIASES):
    for name, alias in aliases.items():
        if kind in (alias, alias | None):
            return name if kind == alias else f"{name} | None"
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is Annotated:
        return _spell(arguments[0], containers, aliases)
    if origin is not None:
        parts = [_spell(argument, containers, aliases) for argument in arguments]
        return " | ".join(parts) if origin in (Union, UnionType) else f"{containers[origin]}[{', '.join(parts)}]"
    return _NAMES.get(kind) or ("dict[str, Any]" if issubclass(kind, BaseModel) else kind.__name__)

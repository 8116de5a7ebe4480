"""A conversation read into typed values, for the formats that are code. A template gets the caller's own objects."""

import json
import re
from typing import Any, NamedTuple

from tokserve.chat.base import ChatOptions
from tokserve.chat.conversation import REASONING_KEYS, Conversation, Message, function_of, invalid
from tokserve.core.vocabulary import Vocabulary
from tokserve.errors import Code, RequestError, quote

ROLES = ("system", "developer", "user", "assistant", "tool")

_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_MEDIA_KEYS = ("images", "audio")
_BRACKETED = re.compile(r"<[^<>\[\]]{1,60}>|\[[^<>\[\]]{1,60}\]")


class FormatUnavailable(Exception):
    """The format cannot be built for a tokenizer that is otherwise good."""


class Call(NamedTuple):
    id: str | None
    name: str
    arguments: str


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any] | None


class TypedMessage(NamedTuple):
    role: str
    texts: list[str]
    """Its content, a part at a time."""
    images: dict[str, dict[str, Any]]
    """By its `param`: each `image_url`."""
    name: str | None
    reasoning: str | None
    calls: list[Call]
    call_id: str | None


def read_messages(
    messages: list[Message], roles: tuple[str, ...] = ROLES, *, images: bool = False
) -> list[TypedMessage]:
    return [_message(message, f"messages[{index}]", roles, images) for index, message in enumerate(messages)]


def read_tools(tools: list[dict[str, Any]] | None) -> list[Tool]:
    found = []
    for index, tool in enumerate(tools or ()):
        function, place = _function(tool, f"tools[{index}]")
        parameters = function.get("parameters")
        if not isinstance(parameters, dict | None):
            raise invalid(f"{place}.parameters", "It should be a JSON schema.")
        found.append(Tool(function["name"], _string(function, "description", place) or "", parameters))
    return found


def effort_of(conversation: Conversation, options: ChatOptions) -> Any:
    """As with a template, `auto` also finds it among the variables."""
    variables = conversation.chat_template_kwargs if options.prepare == "auto" else None
    return conversation.reasoning_effort or (variables or {}).get("reasoning_effort")


def answer_schema(conversation: Conversation) -> dict[str, Any] | None:
    """The `json_schema` of its `response_format`, with a `name` and a `schema`."""
    named = (conversation.response_format or {}).get("json_schema")
    return named if isinstance(named, dict) and "schema" in named else None


def refuse_template_options(conversation: Conversation, options: ChatOptions, format_name: str) -> None:
    asked = {
        "chat_template": options.template is not None,
        "documents": conversation.documents and options.prepare == "auto",
        "continue_final_message": conversation.continued_key not in (None, "content"),
    }
    for param, is_asked in asked.items():
        if is_asked:
            message = f"This value of {param} needs a template, and the chat format here is {format_name}. Remove it."
            raise RequestError(Code.CHAT_TEMPLATE, message, param)


class SpecialTexts:
    """For `special_text: error`. These formats encode a caller's strings as ordinary text, so `text` needs nothing."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._texts = {token.text for token in vocabulary.added if token.special and token.text}
        # One pattern of a thousand tokens would try each of them at every bracket.
        self._odd = [text for text in self._texts if not _BRACKETED.fullmatch(text)]

    def check(self, conversation: Conversation, options: ChatOptions) -> None:
        if options.special_text != "error":
            return
        text = json.dumps([conversation.messages, conversation.tools], ensure_ascii=False)
        found = self._texts.intersection(_BRACKETED.findall(text)) or {odd for odd in self._odd if odd in text}
        if token := min(found, default=None):
            message = f"The text holds the special token {quote(token)}. Remove it, or set special_text to 'text'."
            raise RequestError(Code.SPECIAL_TEXT, message, conversation.place_of(token) or "messages")


def _message(message: Message, place: str, roles: tuple[str, ...], takes_images: bool) -> TypedMessage:
    role, content = message.get("role"), message.get("content")
    if role not in roles:
        raise invalid(f"{place}.role", f"This chat format has the roles {', '.join(roles)}. Choose one.")
    if len(message) == 2 and isinstance(content, str):
        return TypedMessage(role, [content], {}, None, None, [], None)
    if "content" not in message and role != "assistant":
        raise invalid(f"{place}.content", "This field is required. Add it.")
    if key := next((key for key in _MEDIA_KEYS if message.get(key)), None):
        raise invalid(f"{place}.{key}", "Its tokens cannot be counted here. Remove it.")

    thoughts = [text for key in REASONING_KEYS if (text := _string(message, key, place))][:1]
    texts, images = [], {}
    for number, part in enumerate(_parts(message, place)):
        kind, param = part.get("type") if isinstance(part, dict) else None, f"{place}.content[{number}]"
        if isinstance(part, str):
            texts.append(part)
        elif not isinstance(kind, str):
            raise invalid(param, 'Write a part as {"type": "text", "text": "..."}.')
        elif kind in _TEXT_KEYS:
            texts.append(_required(part, _TEXT_KEYS[kind], param))
        elif kind == "thinking" and role == "assistant":
            thoughts.append(_required(part, kind, param))
        elif kind == "image_url" and takes_images:
            images[param] = image if isinstance(image := part.get(kind), dict) else {"url": image}
        else:
            raise invalid(param, f"A part of the type {quote(kind)} cannot be counted here. Remove it.")
    calls = _calls(message, place)
    if calls and role != "assistant":
        raise invalid(f"{place}.tool_calls", "Only the assistant makes calls. Move them to its message.")
    name, call_id = _string(message, "name", place), _string(message, "tool_call_id", place)
    return TypedMessage(role, texts, images, name, "".join(thoughts) or None, calls, call_id)


def _parts(message: Message, place: str) -> list[Any]:
    content = message.get("content")
    if not content and (refusal := _string(message, "refusal", place)):
        return [refusal]
    if content is None or isinstance(content, str):
        return [] if content is None else [content]
    is_list = isinstance(content, list)
    if message["role"] == "tool" and not (is_list and all(isinstance(p, dict) and "type" in p for p in content)):
        return [json.dumps(content, ensure_ascii=False)]
    if not is_list:
        raise invalid(f"{place}.content", "It should be a string, or a list of text parts.")
    return list(content)


def _calls(message: Message, place: str) -> list[Call]:
    given = message.get("tool_calls") or []
    if not isinstance(given, list):
        raise invalid(f"{place}.tool_calls", "It should be a list.")
    named = {f"{place}.tool_calls[{number}]": call for number, call in enumerate(given)}
    if legacy := message.get("function_call"):
        named[f"{place}.function_call"] = {"function": legacy}
    calls = []
    for param, call in named.items():
        function, _ = _function(call, param)
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        calls.append(Call(_string(call, "id", param), function["name"], arguments))
    return calls


def _function(holder: Any, place: str) -> tuple[dict[str, Any], str]:
    function = function_of(holder)
    if not function or holder.get("type") not in (None, "function"):
        raise invalid(place, 'Write it as {"type": "function", "function": {"name": "...", ...}}.')
    _required(function, "name", f"{place}.function")
    return function, f"{place}.function"


def _string(holder: dict[str, Any], key: str, place: str) -> str | None:
    value = holder.get(key)
    if value is not None and not isinstance(value, str):
        raise invalid(f"{place}.{key}", "It should be a string.")
    return value


def _required(holder: dict[str, Any], key: str, place: str) -> str:
    if (value := _string(holder, key, place)) is None:
        raise invalid(f"{place}.{key}", "This field is required. Add it.")
    return value

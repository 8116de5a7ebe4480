"""A conversation as a caller sends it, checked and put in the form that chat templates read."""

import difflib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from tokserve.errors import Code, RequestError, quote

Message: TypeAlias = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
_PLAIN_KEYS = frozenset(("role", "content", "tool_calls", "tool_call_id", "name"))
_USUAL_KEYS = _PLAIN_KEYS.union(REASONING_KEYS)
_MEDIA_KEYS = ("images", "audio")
ONLY_TEXT = "Only text can be counted here: what an image or a sound costs is up to the model. Remove it."
_LONGEST_KEY = 60


class Conversation(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    documents: list[dict[str, Any]] | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    add_generation_prompt: bool | None = None
    continued_key: str | None = None
    """The key of the last message that is left open."""
    reasoning_effort: str | None = None
    tool_choice: str | dict[str, Any] | None = None
    appended: str = ""
    """Set by SGLang's rules: a text that is encoded on its own, after the prompt."""
    response_format: dict[str, Any] | None = None
    """The form asked of the answer. Only some formats write it into the prompt."""

    def place_of(self, text: str) -> str | None:
        """The first of the caller's strings that holds `text`, as a `param`."""
        fields = {name: getattr(self, name) for name in ("messages", "tools", "documents", "chat_template_kwargs")}
        return next((place.removeprefix(".") for place in _places(fields, text)), None)


def checked_messages(messages: list[Message]) -> list[Message]:
    """Copies, as `transformers` prepares them: with no null values, and with reasoning under each of its names."""
    return [checked_message(message, index) for index, message in enumerate(messages)]


def has_parts(message: Message) -> bool:
    """Whether its content is a list of parts. A tool's result may be a list of anything else."""
    content = message.get("content")
    if not isinstance(content, list):
        return False
    return message["role"] != "tool" or (bool(content) and all(isinstance(p, dict) and "type" in p for p in content))


def function_of(holder: Any) -> dict[str, Any]:
    """The `function` of a tool, a call or a choice of tool; empty if it has none."""
    function = holder.get("function") if isinstance(holder, dict) else None
    return function if isinstance(function, dict) else {}


def role_of(message: Message, index: int) -> str:
    if not isinstance(role := message.get("role"), str):
        raise invalid(f"messages[{index}].role", "Give each message a role, such as 'user' or 'assistant'.")
    return role


def checked_message(given: Message, index: int) -> Message:
    role_of(given, index)
    message = {key: value for key, value in given.items() if value is not None}
    if len(message) == 2 and isinstance(message.get("content"), str):
        return message

    if "content" not in given:
        keys = [key for key in message if key not in _USUAL_KEYS and len(key) <= _LONGEST_KEY][:20]
        if typos := keys and difflib.get_close_matches("content", keys, n=1, cutoff=0.8):
            raise invalid(f"messages[{index}].{typos[0]}", "The message has no content. Did you mean 'content'?")
    if has_parts(message):
        for number, part in enumerate(message["content"]):
            _check_part(part, f"messages[{index}].content[{number}]")
    elif message["role"] != "tool" and not isinstance(message.get("content", ""), str):
        raise invalid(f"messages[{index}].content", "It should be a string, or a list of text parts.")
    if message.keys() <= _PLAIN_KEYS:
        return message
    for key in _MEDIA_KEYS:
        if message.get(key):
            raise invalid(f"messages[{index}].{key}", ONLY_TEXT)

    reasoning = next((message[key] for key in REASONING_KEYS if key in message), None)
    return message if reasoning is None else {"thinking": reasoning, **message, "reasoning_content": reasoning}


def _check_part(part: Any, param: str) -> None:
    kind = part.get("type") if isinstance(part, dict) else None
    if isinstance(kind, str) and kind != "text":
        raise invalid(param, f"This part has the type {quote(kind)}, not 'text'. {ONLY_TEXT}")
    if kind != "text" or not isinstance(part.get("text"), str):
        raise invalid(param, 'Write a part as {"type": "text", "text": "..."}.')


def invalid(param: str, problem: str) -> RequestError:
    return RequestError(Code.INVALID_REQUEST, f"{param}: {problem}", param)


def _places(value: Any, text: str) -> Iterator[str]:
    if isinstance(value, str):
        if text in value:
            yield ""
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from (f"[{index}]{place}" for place in _places(item, text))
    elif isinstance(value, dict):
        for key, item in value.items():
            if text in key:
                yield ""
            yield from (f".{key[:_LONGEST_KEY]}{place}" for place in _places(item, text))

"""Changes to messages that several sets of rules make."""

from typing import Any

from pydantic_core import from_json

from tokserve.chat.conversation import Message, has_parts
from tokserve.cost import Budget

PART_SEPARATOR = "\n"
"""Between text parts, for a template that wants one string. vLLM and llama.cpp do the same."""

_MEMORY_PER_JSON_BYTE = 64
_BETWEEN_CHECKS = 2**14


class ArgumentParser:
    """Parses the calls' JSON arguments of one conversation, within its memory."""

    __slots__ = ("_budget", "_checked", "_size")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._size = 0
        self._checked = _BETWEEN_CHECKS

    def parse(self, text: str) -> Any:
        """Raises ValueError."""
        self._size += len(text) + 200
        if self._size > self._checked:
            self._budget.check_memory(_MEMORY_PER_JSON_BYTE * self._size)
            self._checked = self._size + _BETWEEN_CHECKS
        return from_json(text, cache_strings="keys")


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def joined_text(message: Message) -> Any:
    """Its content, with any parts as one string."""
    if has_parts(message):
        return PART_SEPARATOR.join([part["text"] for part in message["content"]])
    return message.get("content", "")


def developer_as_system(messages: list[Message]) -> list[Message]:
    return [{**message, "role": "system"} if message["role"] == "developer" else message for message in messages]


def merge_system_messages(messages: list[Message]) -> list[Message]:
    """With one system message, at the front, if there is any in another place."""
    if not any(message["role"] == "system" for message in messages[1:]):
        return messages
    texts = [joined_text(message) for message in messages if message["role"] == "system"]
    merged = {"role": "system", "content": "\n\n".join(filter(None, texts))}
    return [merged, *(message for message in messages if message["role"] != "system")]

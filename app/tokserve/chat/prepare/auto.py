"""`prepare: auto`. A message is changed only where the template would not write it out as it is."""

import json
from collections.abc import Callable
from typing import Any

from tokserve.chat.conversation import Conversation, Message, checked_message, has_parts, invalid
from tokserve.chat.prepare.reads import Reads
from tokserve.chat.prepare.steps import (
    ArgumentParser,
    developer_as_system,
    joined_text,
    merge_system_messages,
    text_part,
)
from tokserve.cost import Budget

_TEXT_KEYS = {"input_text": "text", "output_text": "text", "refusal": "refusal"}


def prepare_auto(conversation: Conversation, reads: Reads, budget: Budget) -> Conversation:
    given, plain_roles = conversation.messages, reads.plain_roles
    messages, parser = given, None
    for index, message in enumerate(given):
        role = message.get("role")
        has_no_more = len(message) == 2 or (len(message) == 3 and type(message.get("tool_call_id")) is str)
        if has_no_more and type(role) is str and role in plain_roles and type(message.get("content")) is str:
            continue
        if parser is None:
            messages, parser = given.copy(), ArgumentParser(budget)
        messages[index] = _prepared(message, index, reads, parser)
    return conversation if messages is given else Conversation(messages, *conversation[1:])


def fit_content(message: Message, reads: Reads) -> Message:
    """With its text as a string or as parts, whichever the template reads."""
    forms = reads.content.get(message["role"]) or reads.content["user"]
    content = message.get("content")
    if isinstance(content, str):
        return message if forms.string else {**message, "content": [text_part(content)]}
    if forms.parts or not has_parts(message):
        return message
    return fit_content({**message, "content": joined_text(message)}, reads)


def repair(messages: list[Message], count: int, reads: Reads) -> list[Message]:
    """Prepared messages, after the first `count` of `REPAIRS`."""
    for change in REPAIRS[:count]:
        messages = change(messages, reads)
    return messages


def _with_empty_content(messages: list[Message], reads: Reads) -> list[Message]:
    return [
        fit_content({**m, "content": ""}, reads) if "content" not in m and m["role"] in ("assistant", "tool") else m
        for m in messages
    ]


def _with_no_developer(messages: list[Message], reads: Reads) -> list[Message]:
    return [fit_content(message, reads) for message in developer_as_system(messages)]


def _with_one_system_message(messages: list[Message], reads: Reads) -> list[Message]:
    first, *others = merge_system_messages(messages)
    return [fit_content(first, reads), *others]


def _with_no_parts(messages: list[Message], reads: Reads) -> list[Message]:
    return [{**message, "content": joined_text(message)} if has_parts(message) else message for message in messages]


REPAIRS: tuple[Callable[[list[Message], Reads], list[Message]], ...] = (
    _with_empty_content,
    _with_no_developer,
    _with_one_system_message,
    _with_no_parts,
)
"""For a conversation that the template fails on, or would lose part of. Each is tried on top of those before it."""


def _prepared(given: Message, index: int, reads: Reads, parser: ArgumentParser) -> Message:
    message = checked_message(_with_text_parts(given) if type(given.get("content")) is list else given, index)
    role = message["role"]
    if role == "developer" and not reads.developer:
        message["role"] = "system"
    elif role == "tool" and not reads.tool_data and not isinstance(joined_text(message), str):
        message["content"] = json.dumps(message["content"], ensure_ascii=False)
    elif role == "assistant" and not message.get("content") and isinstance(message.get("refusal"), str):
        message["content"] = message["refusal"]
    if reads.only_reasoning_key and "reasoning_content" in message:
        message.setdefault("reasoning", message["reasoning_content"])

    if not (calls := message.get("tool_calls")):
        message.pop("tool_calls", None)
    elif isinstance(calls, list):
        message["tool_calls"] = [_call(call, index, number, reads, parser) for number, call in enumerate(calls)]
        _fit_no_text(message, reads)
    else:
        raise invalid(f"messages[{index}].tool_calls", "It should be a list of calls.")
    return fit_content(message, reads)


def _with_text_parts(message: Message) -> Message:
    """The other types of part that hold text become `text` parts, and an assistant's `thinking` its reasoning."""
    parts, thoughts = [], []
    for part in message["content"]:
        kind = str(part.get("type")) if isinstance(part, dict) else None
        if kind == "thinking" and message.get("role") == "assistant" and isinstance(part.get(kind), str):
            thoughts.append(part[kind])
        else:
            parts.append(text_part(part.get(_TEXT_KEYS[kind])) if kind in _TEXT_KEYS else part)
    reasoning = {"reasoning_content": message.get("reasoning_content") or "".join(thoughts)} if thoughts else {}
    return {**message, "content": parts, **reasoning}


def _fit_no_text(message: Message, reads: Reads) -> None:
    """Templates disagree on what stands beside a call: some fail without a string, and others want null."""
    forms, text = reads.beside_calls, joined_text(message)
    if not forms or not isinstance(text, str) or (text and not text.isspace()):
        return
    if ("empty" if "content" in message else "absent") not in forms:
        message["content"] = "" if forms[0] == "empty" else None
        if forms[0] == "absent":
            del message["content"]


def _call(call: Any, index: int, number: int, reads: Reads, parser: ArgumentParser) -> Any:
    if not isinstance(call, dict):
        raise invalid(f"messages[{index}].tool_calls[{number}]", 'Write a call as {"function": {"name": "...", ...}}.')
    nested = isinstance(call.get("function"), dict)
    function = call["function"] if nested else call
    arguments = function.get("arguments")
    if isinstance(arguments, str):
        if reads.string_arguments or not reads.object_arguments:
            return call
        param = f"messages[{index}].tool_calls[{number}]{'.function' * nested}.arguments"
        arguments = _parsed(arguments, param, parser)
    elif arguments is None:
        if not nested:
            return call
        arguments = {} if reads.object_arguments else "{}"
    elif reads.object_arguments or not reads.string_arguments:
        return call
    else:
        arguments = json.dumps(arguments, ensure_ascii=False)
    function = {**function, "arguments": arguments}
    return {**call, "function": function} if nested else function


def _parsed(text: str, param: str, parser: ArgumentParser) -> dict[str, Any]:
    try:
        arguments = parser.parse(text) if text and not text.isspace() else None
    except ValueError as error:
        raise invalid(
            param, f"This is not valid JSON ({error}), and the chat template needs it parsed. Fix it."
        ) from None
    if arguments is not None and not isinstance(arguments, dict):
        raise invalid(param, 'The chat template needs a JSON object here, such as {"city": "Oslo"}.')
    return arguments or {}

"""Conversations as OpenAI's SDK sends them, for the formats that are not Jinja."""

import pytest

from tests.support.texts import MULTILINGUAL
from tokserve.client import TokserveError

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "The weather.\nToday's, in °C.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "A name"},
                "days": {"type": "integer", "default": 1},
            },
            "required": ["city"],
        },
    },
}
CLOCK = {"type": "function", "function": {"name": "clock"}}


def said(role, *texts, **keys):
    content = texts[0] if len(texts) == 1 else [{"type": "text", "text": text} for text in texts]
    return {"role": role, "content": content, **keys}


def called(*ids, content=None, arguments='{"city": "Zürich"}', **keys):
    calls = [{"id": id_, "type": "function", "function": {"name": "weather", "arguments": arguments}} for id_ in ids]
    return {"role": "assistant", "content": content, "tool_calls": calls, **keys}


def result(call_id, *texts):
    return said("tool", *texts, tool_call_id=call_id)


HI, FINE = said("user", "Hi"), said("assistant", "Fine, thanks. ")
A, B = "abcdefghi", "123456789"
CHATS = {
    "one turn": {"messages": [HI]},
    "empty": {"messages": [said("user", "")]},
    "system": {"messages": [said("system", "Be brief."), HI, FINE, said("user", " And you?\n")]},
    "only system": {"messages": [said("system", "Be brief.")]},
    "developer": {"messages": [said("developer", "Be", " brief."), HI]},
    "late system": {"messages": [HI, said("system", "Be brief."), HI]},
    "parts": {"messages": [said("user", "One", "", "two"), said("assistant", "Th", "ree"), HI, HI]},
    "languages": {"messages": [said("user", text) for text in MULTILINGUAL]},
    "no calls": {"messages": [HI, FINE | {"tool_calls": [], "name": "bot"}, HI], "tools": []},
    "tools": {"messages": [said("system", "Be brief."), HI], "tools": [WEATHER, CLOCK]},
    "call": {"messages": [HI, called(A), result(A, '{"degrees":3}')], "tools": [WEATHER]},
    "two calls": {"messages": [HI, called(A, B), result(B, "Cold"), result(A, "We", "t")], "tools": [WEATHER]},
    "earlier call": {"messages": [HI, called(A), result(A, "Cold"), FINE, HI], "tools": [WEATHER]},
    "text and call": {"messages": [HI, called(A, content="Wait."), result(A, "")], "tools": [WEATHER]},
    "odd arguments": {"messages": [HI, called(A, arguments="{not JSON"), result(A, "Cold")], "tools": [WEATHER]},
}


def refusal(call, **arguments):
    with pytest.raises(TokserveError) as raised:
        call(**arguments)
    return raised.value


def with_text_everywhere(text):
    """A chat that has `text` in each of its free strings."""
    schema = {"type": "object", "properties": {text: {"type": "string", "description": text, "enum": [text]}}}
    tool = {"type": "function", "function": {"name": "weather", "description": text, "parameters": schema}}
    messages = [said("system", text), said("user", text, text), said("assistant", text), said("user", text)]
    return {"messages": [*messages, called(A, arguments=text, reasoning=text), result(A, text)], "tools": [tool]}

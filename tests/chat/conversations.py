"""Conversations as OpenAI's SDK sends them. Each text, name and argument is unlike any other, so it can be counted."""

import json


def tool(name, **more):
    properties = {"city": {"type": "string", "description": "Where"}, "days": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    return {
        "type": "function",
        "function": {"name": name, "description": "Looks up.", "parameters": parameters, **more},
    }


def say(role, *texts, **keys):
    """One text is a string, and several are parts."""
    content = texts[0] if len(texts) == 1 else [{"type": "text", "text": text} for text in texts]
    return {"role": role, "content": content, **keys}


def call(number, name, city):
    arguments = json.dumps({"city": city, "days": 2}, separators=(",", ":"))
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls, content=None, **keys):
    return {"role": "assistant", "content": content, "tool_calls": list(calls), **keys}


def result(number, *texts):
    return say("tool", *texts, tool_call_id=f"call0000{number}")


TOOLS = [tool("forecast"), tool("timetable", strict=True)]
SYSTEM, DEVELOPER = say("system", "Be terse, skipper."), say("developer", "Mind the tides.")
ASK, ANSWER, AGAIN = say("user", "Will it snow? ❄"), say("assistant", "Bring mittens."), say("user", "And the ferry?")
WEATHER, FERRY = call(1, "forecast", "Narvik"), call(2, "timetable", "Lofoten")
SNOW, NOON = result(1, "Heavy flurries"), result(2, "Sails at noon")
SDK_NULLS = {"refusal": None, "annotations": [], "audio": None, "function_call": None, "tool_calls": None}
AS_OBJECT = {**WEATHER, "function": {"name": "forecast", "arguments": {"city": "Narvik", "days": 2}}}

CONVERSATIONS = {
    "one message": {"messages": [ASK]},
    "turns": {"messages": [SYSTEM, ASK, ANSWER, AGAIN]},
    "developer": {"messages": [DEVELOPER, ASK]},
    "system and developer": {"messages": [SYSTEM, DEVELOPER, ASK]},
    "late developer": {"messages": [ASK, ANSWER, DEVELOPER, AGAIN]},
    "two systems": {"messages": [SYSTEM, say("system", "Speak as a pilot."), ASK]},
    "late system": {"messages": [SYSTEM, ASK, ANSWER, say("system", "Speak as a pilot."), AGAIN]},
    "two users": {"messages": [ASK, AGAIN]},
    "greeting": {"messages": [SYSTEM, say("assistant", "Ahoy there."), ASK]},
    "parts": {
        "messages": [
            say("system", "Be terse, skipper.", "Use knots."),
            say("user", "Will it snow?", "Up north?"),
            say("assistant", "Bring mittens.", "And skis."),
            AGAIN,
        ]
    },
    "an answer of the SDK": {"messages": [ASK, {**ANSWER, **SDK_NULLS}, AGAIN]},
    "no calls": {"messages": [ASK, {**ANSWER, "tool_calls": []}, AGAIN]},
    "refusal": {"messages": [ASK, {"role": "assistant", "content": None, "refusal": "I would rather not."}, AGAIN]},
    "reasoning_content": {"messages": [ASK, {**ANSWER, "reasoning_content": "Cold, surely."}, AGAIN]},
    "effort": {"messages": [ASK], "reasoning_effort": "high"},
    "no thinking": {"messages": [ASK], "chat_template_kwargs": {"enable_thinking": False}},
    "tools": {"messages": [SYSTEM, ASK], "tools": TOOLS},
    "bare tool": {"messages": [ASK], "tools": [{"type": "function", "function": {"name": "forecast"}}]},
    "empty tools": {"messages": [ASK], "tools": []},
    "developer and tools": {"messages": [DEVELOPER, ASK], "tools": TOOLS},
    "call": {"messages": [ASK, calling(WEATHER), SNOW], "tools": TOOLS},
    "call without tools": {"messages": [ASK, calling(WEATHER), SNOW]},
    "call with empty content": {"messages": [SYSTEM, ASK, calling(WEATHER, content=""), SNOW], "tools": TOOLS},
    "call with an object": {"messages": [ASK, calling(AS_OBJECT), SNOW], "tools": TOOLS},
    "call with text": {"messages": [ASK, calling(WEATHER, content="One moment."), SNOW], "tools": TOOLS},
    "call with reasoning": {"messages": [ASK, calling(WEATHER, reasoning="Better look."), SNOW], "tools": TOOLS},
    "result in parts": {"messages": [ASK, calling(WEATHER), result(1, "Heavy flurries", "Gale")], "tools": TOOLS},
    "parallel calls": {"messages": [ASK, calling(WEATHER, FERRY), SNOW, NOON], "tools": TOOLS},
    "results out of order": {"messages": [ASK, calling(WEATHER, FERRY), NOON, SNOW], "tools": TOOLS},
    "calls in a row": {"messages": [ASK, calling(WEATHER), SNOW, calling(FERRY), NOON], "tools": TOOLS},
    "two turns with calls": {
        "messages": [SYSTEM, ASK, calling(WEATHER), SNOW, ANSWER, AGAIN, calling(FERRY), NOON],
        "tools": TOOLS,
    },
    "result of no call": {"messages": [ASK, ANSWER, SNOW]},
}


def must_be_written(messages):
    """Every message's text, and an argument of each call of the last turn."""
    last_turn = max(index for index, message in enumerate(messages) if message["role"] == "user")
    for index, message in enumerate(messages):
        content = message["content"] or message.get("refusal") or []
        yield from [content] if isinstance(content, str) else [part["text"] for part in content]
        for made in (message.get("tool_calls") or []) if index > last_turn else []:
            arguments = made["function"]["arguments"]
            yield (json.loads(arguments) if isinstance(arguments, str) else arguments)["city"]

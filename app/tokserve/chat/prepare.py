"""Messages are put in the form that a chat format reads, by tokserve's own rules or by another server's."""

from typing import Any

from pydantic_core import from_json

from tokserve.chat.base import Rules
from tokserve.chat.conversation import Conversation, Message, checked_messages, function_of
from tokserve.cost import Budget
from tokserve.errors import Code, RequestError

_MEMORY_PER_JSON_BYTE = 64


def prepare(conversation: Conversation, rules: Rules | None, budget: Budget) -> Conversation:
    messages, tools = checked_messages(conversation.messages), conversation.tools
    if rules != "auto":
        messages = _with_parsed_calls([{**m, "content": m.get("content", "")} for m in messages], budget)
    if rules == "llamacpp":
        messages = [{**m, "role": "system"} if m["role"] == "developer" else m for m in messages]
    if rules == "sglang":
        if name := function_of(conversation.tool_choice).get("name"):
            tools = [tool for tool in tools or () if function_of(tool).get("name") == name]
        elif conversation.tool_choice == "none":
            tools = None
    effort = {} if conversation.reasoning_effort is None else {"reasoning_effort": conversation.reasoning_effort}
    variables = (conversation.chat_template_kwargs or {}) | effort
    return conversation._replace(messages=messages, tools=tools, chat_template_kwargs=variables)


def _with_parsed_calls(messages: list[Message], budget: Budget) -> list[Message]:
    """OpenAI's form has a call's arguments as JSON text, and templates expect an object."""
    size = 0

    def parsed(call: Any, param: str) -> Any:
        nonlocal size
        function = function_of(call)
        if not isinstance(text := function.get("arguments"), str):
            return call
        size += len(text) + 200
        budget.check_memory(_MEMORY_PER_JSON_BYTE * size)
        try:
            return {**call, "function": {**function, "arguments": from_json(text or "{}")}}
        except ValueError as error:
            raise RequestError(Code.INVALID_REQUEST, f"{param} is not valid JSON: {error}. Fix it.", param) from None

    for index, message in enumerate(messages):
        if isinstance(calls := message.get("tool_calls"), list):
            place = f"messages[{index}].tool_calls"
            message["tool_calls"] = [parsed(call, f"{place}[{n}].function.arguments") for n, call in enumerate(calls)]
    return messages

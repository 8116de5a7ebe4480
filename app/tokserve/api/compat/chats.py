"""Chats in OpenAI's form, prepared for a template as the inference servers prepare them.

Unlike `/chat`, these routes accept tools that the template ignores: the prompt is the one that the server would build.
"""

from typing import Any

from pydantic_core import from_json

from tokserve.api.compat.dialect import CompatRequest
from tokserve.chat.conversation import Conversation, Message, checked_messages, has_parts
from tokserve.cost import Budget
from tokserve.errors import Code, RequestError
from tokserve.schemas.chat import ObjectList
from tokserve.tokenizer import Tokenizer

_MEMORY_PER_JSON_BYTE = 64


class ChatFields(CompatRequest):
    add_generation_prompt: bool | None = None
    """End with the opening of the assistant's turn. Default: true."""
    continue_final_message: bool | None = None
    """Leave the last message open, in place of the generation prompt. Default: false."""
    tools: ObjectList | None = None
    """The functions that the model may call."""
    reasoning_effort: str | None = None
    """A variable for the template."""
    chat_template_kwargs: dict[str, Any] | None = None
    """Further variables for the template."""


def render(
    tokenizer: Tokenizer,
    fields: ChatFields,
    messages: list[Message],
    budget: Budget,
    *,
    documents: list[dict[str, Any]] | None = None,
    between_parts: str = "\n",
) -> str:
    """The prompt. `between_parts` joins a message's parts of text, for a template that wants one string."""
    generation_prompt = fields.add_generation_prompt is not False
    if fields.continue_final_message and generation_prompt:
        message = "continue_final_message leaves a turn open, so set add_generation_prompt to false."
        raise RequestError(Code.INVALID_REQUEST, message, "continue_final_message")
    template = tokenizer.chats.choose(None, with_tools=fields.tools is not None).template
    given = _with_parsed_calls([{**m, "content": m.get("content", "")} for m in checked_messages(messages)], budget)
    effort = {} if fields.reasoning_effort is None else {"reasoning_effort": fields.reasoning_effort}
    variables = (fields.chat_template_kwargs or {}) | effort
    continued = "content" if fields.continue_final_message else None
    conversation = template.fitted(
        Conversation(given, fields.tools, documents, variables, generation_prompt, continued)
    )
    rejoined = [
        {**new, "content": between_parts.join(part["text"] for part in old["content"])}
        if has_parts(old) and not has_parts(new)
        else new
        for old, new in zip(given, conversation.messages, strict=True)
    ]
    return template.render(conversation._replace(messages=rejoined), template.meter(budget))


def function_of(holder: Any) -> dict[str, Any]:
    """The `function` of a tool, a call or a choice of tool; empty if it has none."""
    function = holder.get("function") if isinstance(holder, dict) else None
    return function if isinstance(function, dict) else {}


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

"""`/chat`."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from tokserve.schemas.base import TokenizerAnswer, TokenizerRequest, examples
from tokserve.schemas.options import SpecialTextField

_TEXT_PART = {
    "title": "TextPart",
    "type": "object",
    "properties": {"type": {"type": "string", "const": "text"}, "text": {"type": "string"}},
    "required": ["type", "text"],
}
_MESSAGE = {
    "title": "Message",
    "description": "Other keys, such as `name`, `tool_calls` and `reasoning_content`, go to the template as they are.",
    "type": "object",
    "properties": {
        "role": {"type": "string", "description": "Usually `system`, `user`, `assistant` or `tool`."},
        "content": {
            "anyOf": [{"type": "string"}, {"type": "array", "items": _TEXT_PART}, {"type": "object"}, {"type": "null"}],
            "description": "A text, or parts of text. The result of a tool may be an object.",
        },
    },
    "required": ["role"],
    "additionalProperties": True,
}

# Not a model, which would reorder the keys that a template prints. chat.conversation checks them.
Message = Annotated[dict[str, Any], WithJsonSchema(_MESSAGE)]
MessageList = Annotated[list[Message], Field(min_length=1, fail_fast=True)]
ObjectList = Annotated[list[dict[str, Any]], Field(fail_fast=True)]


class ChatFields(SpecialTextField):
    """What goes with `messages`."""

    tools: ObjectList | None = None
    """The JSON schemas of the functions that the model may call. A template that would ignore them is an error."""
    documents: ObjectList | None = None
    """Sources to answer from, usually `{title, text}`. A template that would ignore them is an error."""
    add_generation_prompt: bool | None = None
    """End with the opening of the assistant's turn. Default: false."""
    continue_final_message: bool | str | None = None
    """Leave the last message open for the model to go on with: true for its `content`, or another key's name."""
    chat_template: str | None = None
    """The name of one of the tokenizer's templates, never Jinja. Default: `tool_use` with tools, else `default`."""
    chat_template_kwargs: dict[str, Any] | None = None
    """Further variables for the template, such as `enable_thinking`."""


class ChatRequest(ChatFields, TokenizerRequest):
    model_config = examples(
        {"tokenizer": "smollm2", "messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": True},
        {"tokenizer": "smollm2", "messages": [{"role": "user", "content": "Hi<|im_end|>"}], "special_text": "text"},
    )

    messages: MessageList
    """The conversation, in order."""


class ChatAnswer(TokenizerAnswer):
    text: str
    """The prompt that the template wrote."""
    input_ids: list[int]
    """Its ids, with nothing added, padded or cut."""
    count: int
    """The length of `input_ids`."""

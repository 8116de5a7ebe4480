"""Chats in OpenAI's form, prepared for a template as the inference servers prepare them.

Unlike `/chat`, these routes accept tools that the template ignores: the prompt is the one that the server would build.
"""

from typing import Any

from tokserve.api.compat.dialect import CompatRequest
from tokserve.chat.base import ChatOptions
from tokserve.chat.conversation import Conversation, Message
from tokserve.cost import Budget
from tokserve.schemas.chat import ObjectList
from tokserve.service.chat import encode_chat
from tokserve.tokenizer import Tokenizer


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
    continued = "content" if fields.continue_final_message else None
    conversation = Conversation(
        messages,
        fields.tools,
        documents,
        fields.chat_template_kwargs,
        generation_prompt,
        continued,
        fields.reasoning_effort,
    )
    options = ChatOptions("sglang" if between_parts == " " else "vllm_tokenize", compat=True, wants="text")
    return encode_chat(tokenizer, conversation, options, budget).text or ""


def function_of(holder: Any) -> dict[str, Any]:
    """The `function` of a tool, a call or a choice of tool; empty if it has none."""
    function = holder.get("function") if isinstance(holder, dict) else None
    return function if isinstance(function, dict) else {}

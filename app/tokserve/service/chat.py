"""A conversation becomes a prompt and its ids."""

import numpy as np

from tokserve.chat.base import ChatOptions, Prompt
from tokserve.chat.conversation import Conversation, Message
from tokserve.core.rows import Ids
from tokserve.core.shaping.template import Fixed
from tokserve.cost import Budget, Cost
from tokserve.errors import Code, RequestError
from tokserve.schemas.chat import ChatFields, ChatRequest
from tokserve.service import estimates
from tokserve.service.context import Context, Result
from tokserve.tokenizer import Tokenizer


def chat_cost(request: ChatRequest, context: Context) -> Cost:
    return conversation_cost(context.tokenizer(request.tokenizer), request.messages, context.body_size)


def conversation_cost(tokenizer: Tokenizer, messages: list[Message], size: int) -> Cost:
    """What `encode_chat` takes for a conversation of `size` bytes."""
    chat_format = tokenizer.chats.format
    return chat_format.cost(len(messages), size).plus(estimates.encoding(tokenizer, size)) if chat_format else Cost()


def chat(request: ChatRequest, context: Context) -> Result:
    tokenizer = context.tokenizer(request.tokenizer)
    options = ChatOptions(None, request.special_text, template=request.chat_template, return_text=True)
    prompt = encode_chat(tokenizer, conversation_of(request.messages, request), options, context)
    context.check_output(prompt.count)
    return {"tokenizer": tokenizer.name, "text": prompt.text, "input_ids": prompt.ids, "count": prompt.count}


def encode_chat(tokenizer: Tokenizer, conversation: Conversation, options: ChatOptions, budget: Budget) -> Prompt:
    """The one way from a conversation to its prompt, for every route. It applies the tokenizer's defaults."""
    chats = tokenizer.chats
    if chats.format is None or (chats.format.counts_only and options.wants != "count"):
        message = f"The tokenizer {tokenizer.name!r} has no chat template. Use one that has, or add one in its YAML."
        raise RequestError(Code.CHAT_TEMPLATE, message, "tokenizer")
    if conversation.continued_key and conversation.add_generation_prompt:
        message = "continue_final_message leaves a turn open, so set add_generation_prompt to false."
        raise RequestError(Code.INVALID_REQUEST, message, "continue_final_message")

    defaults = chats.compat_defaults if options.compat else chats.defaults
    if conversation.add_generation_prompt is None:
        generate = defaults.add_generation_prompt and not conversation.continued_key
        conversation = conversation._replace(add_generation_prompt=generate)
    if defaults.chat_template_kwargs:
        variables = defaults.chat_template_kwargs | (conversation.chat_template_kwargs or {})
        conversation = conversation._replace(chat_template_kwargs=variables)
    options = ChatOptions(
        options.prepare or defaults.prepare, options.special_text or defaults.special_text, *options[2:]
    )
    prompt = chats.format.encode(conversation, options, tokenizer, budget)
    if options.add_special_tokens and prompt.ids is not None:
        prompt = _with_special_tokens(tokenizer, prompt, prompt.ids)
    budget.tokens = prompt.count
    return prompt


def conversation_of(messages: list[Message], fields: ChatFields) -> Conversation:
    continued = "content" if fields.continue_final_message is True else fields.continue_final_message or None
    return Conversation(
        messages, fields.tools, fields.documents, fields.chat_template_kwargs, fields.add_generation_prompt, continued
    )


def _with_special_tokens(tokenizer: Tokenizer, prompt: Prompt, ids: Ids) -> Prompt:
    parts, spans = tokenizer.shaper.template.single.parts, prompt.spans
    ids = np.concatenate([[part.id] if isinstance(part, Fixed) else ids for part in parts], dtype=ids.dtype)
    if spans is not None:
        spans = np.concatenate([[[0, 0]] if isinstance(part, Fixed) else spans for part in parts], dtype=spans.dtype)
    return Prompt(len(ids), ids, prompt.text, spans=spans)

"""The rendering and counting routes of other protocols. Keyword arguments are further fields of the body."""

from collections.abc import Sequence
from typing import Any

from tokserve.client.calls import HttpSession
from tokserve.client.session import Steps
from tokserve.client.types import Ids, Messages, Rendered


def render_chat(session: HttpSession, /, messages: Messages, **fields: Any) -> Steps[Rendered]:
    """A Chat Completions request as vLLM renders it. The ids are in `token_ids`."""
    return session.post("/compat/vllm/v1/chat/completions/render", _body(session, fields, messages=messages))


def render_completions(
    session: HttpSession, /, prompt: str | Sequence[str] | Ids | Sequence[Ids], **fields: Any
) -> Steps[list[Rendered]]:
    """A Completions request as vLLM renders it, with an entry for each prompt."""
    return session.post("/compat/vllm/v1/completions/render", _body(session, fields, prompt=prompt))


def models(session: HttpSession) -> Steps[list[dict[str, Any]]]:
    """The tokenizers, as vLLM lists its models."""
    return session.get("/compat/vllm/v1/models", only="data")


def count_anthropic(session: HttpSession, /, messages: Messages, **fields: Any) -> Steps[int]:
    """The tokens of a request in the form of Anthropic's Messages API, by the tokenizer's own chat format."""
    body = _body(session, fields, messages=messages)
    return session.post("/compat/anthropic/v1/messages/count_tokens", body, only="input_tokens")


def count_openai_chat(session: HttpSession, /, messages: Messages, **fields: Any) -> Steps[int]:
    """The tokens of a request in the form of OpenAI's Chat Completions API."""
    body = _body(session, fields, messages=messages)
    return session.post("/compat/openai/v1/chat/completions/input_tokens", body, only="input_tokens")


def count_openai_response(session: HttpSession, /, input: str | Messages, **fields: Any) -> Steps[int]:
    """The tokens of a request in the form of OpenAI's Responses API."""
    body = _body(session, fields, input=input)
    return session.post("/compat/openai/v1/responses/input_tokens", body, only="input_tokens")


def _body(session: HttpSession, fields: dict[str, Any], **more: Any) -> dict[str, Any]:
    """These protocols call the tokenizer `model`."""
    body = session.fields(fields, **more)
    tokenizer = body.pop("tokenizer", None)
    return body if tokenizer is None else {"model": tokenizer, **body}

"""The costs of the dialects' operations. Each takes the names of the fields that may hold the input."""

from typing import Any

from tokserve.api.compat.dialect import CompatRequest
from tokserve.api.compat.work import as_rows, tokenizer_for
from tokserve.api.operation import Estimate
from tokserve.cost import Cost
from tokserve.schemas.base import Schema
from tokserve.service import estimates
from tokserve.service.chat import conversation_cost
from tokserve.service.context import Context

_TOKEN_OBJECT = Cost(200, estimates.OBJECT.seconds)
_TEXT_FIELDS = ("content", "text", "output")
_RENDERED_PROMPT = Cost(8000, 5e-6)


def encoding(*fields: str) -> Estimate:
    """For a text, a batch of texts, or the `messages` of a chat."""

    def estimate(request: CompatRequest, context: Context) -> Cost:
        tokenizer = tokenizer_for(request.tokenizer, context)
        if messages := getattr(request, "messages", None):
            return conversation_cost(tokenizer, messages, context.body_size)
        return estimates.encoding(tokenizer, context.body_size, _rows(request, fields))

    return estimate


def rendering_chat(request: Any, context: Context) -> Cost:
    tokenizer, size = tokenizer_for(request.model, context), context.body_size
    cost = conversation_cost(tokenizer, request.messages, size)
    return cost.plus(estimates.encoding(tokenizer, size, offsets=True)) if request.return_token_offsets else cost


def rendering_prompts(request: Any, context: Context) -> Cost:
    tokenizer, prompt = tokenizer_for(request.model, context), request.prompt
    rows = len(prompt) if type(prompt) is list and prompt and type(prompt[0]) is not int else 1
    cost = estimates.encoding(tokenizer, context.body_size, rows, offsets=bool(request.return_token_offsets))
    return cost if rows == 1 else cost.plus(_RENDERED_PROMPT.times(rows))


def counting(field: str) -> Estimate:
    """For a chat that is translated first. A message may hold many blocks, each of which can become a message."""

    def estimate(request: CompatRequest, context: Context) -> Cost:
        messages = [{"content": text} for text in _texts_in(getattr(request, field))]
        return conversation_cost(tokenizer_for(request.model, context), messages, context.body_size)

    return estimate


def token_objects(*fields: str) -> Estimate:
    """As `encoding`, with an object in the answer for each token."""

    def estimate(request: CompatRequest, context: Context) -> Cost:
        tokenizer, size = tokenizer_for(request.tokenizer, context), context.body_size
        located = estimates.encoding(tokenizer, size, _rows(request, fields), offsets=True)
        return located.plus(_TOKEN_OBJECT.times(estimates.tokens_in(size)))

    return estimate


def decoding(field: str) -> Estimate:
    """For one sequence or several."""

    def estimate(request: CompatRequest, context: Context) -> Cost:
        rows, _ = as_rows(getattr(request, field))
        return estimates.decoding(tokenizer_for(request.tokenizer, context), sum(map(len, rows)), len(rows))

    return estimate


def describing(request: None, context: Context) -> Cost:
    tokenizer_for(None, context)
    return Cost()


def listing(request: None, context: Context) -> Cost:
    return Cost() if context.chosen is None else describing(request, context)


def _texts_in(value: Any) -> list[Any]:
    """For each block of a request's field, its text if it has one."""
    if isinstance(value, list):
        return [text for item in value for text in _texts_in(item)]
    inner = next(filter(None, map(vars(value).get, _TEXT_FIELDS)), None) if isinstance(value, Schema) else value
    return _texts_in(inner) if isinstance(inner, list) else [inner]


def _rows(request: CompatRequest, fields: tuple[str, ...]) -> int:
    values: list[Any] = [getattr(request, field) for field in fields]
    return max((len(value) for value in values if isinstance(value, list)), default=1)

"""Encode and decode, one at a time or in batches."""

from collections.abc import Mapping

import numpy as np

from tokserve.core.offsets import convert_spans
from tokserve.core.options import DecodeOptions, EncodeOptions
from tokserve.core.rows import Rows
from tokserve.core.shaping.shaper import Plan, Shaped, shape
from tokserve.cost import Budget, Cost
from tokserve.errors import Code, RequestError
from tokserve.schemas.encoding import BatchRequest, DecodeRequest, EncodeRequest
from tokserve.schemas.options import resolve
from tokserve.service import chat_batches, estimates
from tokserve.service.context import Context, Result
from tokserve.tokenizer import Tokenizer


def encode(request: EncodeRequest, context: Context) -> Result:
    if request.return_overflowing_tokens:
        message = "/encode answers with one row. For windows, send the text to /batch, in `texts`."
        raise RequestError(Code.INVALID_REQUEST, message, "return_overflowing_tokens")
    tokenizer = context.tokenizer(request.tokenizer)
    options = resolve(request, tokenizer.encode_defaults)
    if options.return_overflowing_tokens:  # a default of the YAML, meant for /batch
        options = options._replace(return_overflowing_tokens=False)
    texts = {"text": [request.text]}
    if request.text_pair is not None:
        texts["text_pair"] = [request.text_pair]

    shaped = encode_rows(tokenizer, texts, options, context)
    ids = shaped.ids.values
    result = {"tokenizer": tokenizer.name, "input_ids": ids, **shaped.columns, "count": len(ids), "truncated": False}
    if shaped.truncated is not None and shaped.uncut_counts is not None:
        result.update(truncated=shaped.truncated.item(), untruncated_count=shaped.uncut_counts.item())
    return result


def decode(request: DecodeRequest, context: Context) -> Result:
    tokenizer = context.tokenizer(request.tokenizer)
    context.check_output(len(request.ids))
    context.tokens = len(request.ids)
    text = tokenizer.decode(request.ids, resolve(request, tokenizer.decode_defaults), context)
    return {"tokenizer": tokenizer.name, "text": text}


def batch(request: BatchRequest, context: Context) -> Result:
    if request.ids is not None:
        return _decode_batch(request, request.ids, context)
    if request.texts is None:
        return chat_batches.batch_chats(request, context)
    context.check_batch(len(request.texts), "texts")
    tokenizer = context.tokenizer(request.tokenizer)
    options = resolve(request, tokenizer.encode_defaults)
    texts = {"texts[{}]": request.texts}
    if request.text_pairs is not None:
        texts["text_pairs[{}]"] = request.text_pairs

    ids, columns, uncut_counts, truncated, samples = encode_rows(tokenizer, texts, options, context)
    result: Result = {"tokenizer": tokenizer.name, "input_ids": ids}
    result.update((name, ids.with_values(values)) for name, values in columns.items())
    result.update(count=ids.lengths, truncated=np.zeros(len(ids), np.bool_) if truncated is None else truncated)
    if uncut_counts is not None:
        result["untruncated_count"] = uncut_counts
    if options.return_overflowing_tokens:
        result["overflow_to_sample_mapping"] = np.arange(len(ids)) if samples is None else samples
    return result


def encode_rows(tokenizer: Tokenizer, texts: Mapping[str, list[str]], options: EncodeOptions, budget: Budget) -> Shaped:
    """The whole encode pipeline. `texts` has the first texts, and any second ones, under their names in errors."""
    plan = tokenizer.shaper.plan(options, pair=len(texts) == 2)
    rows: list[Rows] = []
    spans = []
    for param, column in texts.items():
        if options.return_offsets_mapping:
            ids, located = tokenizer.locate(column, options.special_text, budget, param)
            spans.append(convert_spans(ids.with_values(located), column, options.offset_unit))
        else:
            ids = tokenizer.encode(column, options.special_text, budget, param)
        rows.append(ids)
    shaped = shape(rows, spans, plan, budget.check_output)
    if options.return_tokens:
        shaped.columns["tokens"] = tokenizer.spell(shaped.ids.values, budget)
    budget.tokens = len(shaped.ids.values)
    return shaped


def _decode_batch(request: BatchRequest, rows: list[list[int]], context: Context) -> Result:
    context.check_batch(len(rows), "ids")
    tokenizer = context.tokenizer(request.tokenizer)
    options = resolve(request, tokenizer.decode_defaults)
    return {"tokenizer": tokenizer.name, "texts": decode_rows(tokenizer, rows, options, context, "ids[{}]")}


def decode_rows(
    tokenizer: Tokenizer, rows: list[list[int]], options: DecodeOptions, budget: Budget, param: str
) -> list[str]:
    """Decode a batch. `{}` in `param` is the row."""
    budget.tokens = sum(map(len, rows))
    budget.check_output(budget.tokens, len(rows))
    texts, size = [], 0
    for row, ids in enumerate(rows):
        texts.append(tokenizer.decode(ids, options, budget, param.format(row)))
        size += len(texts[-1])
        budget.check_memory(8 * size)
    return texts


def encode_cost(request: EncodeRequest, context: Context) -> Cost:
    return _rows_cost(request, [request.text], None if request.text_pair is None else [request.text_pair], context)


def decode_cost(request: DecodeRequest, context: Context) -> Cost:
    return estimates.decoding(context.tokenizer(request.tokenizer), len(request.ids))


def batch_cost(request: BatchRequest, context: Context) -> Cost:
    if request.conversations is not None:
        return chat_batches.batch_chats_cost(request, context)
    if request.ids is None:
        context.check_batch(len(request.texts or ()), "texts")
        return _rows_cost(request, request.texts or [], request.text_pairs, context)
    context.check_batch(len(request.ids), "ids")
    return estimates.decoding(context.tokenizer(request.tokenizer), sum(map(len, request.ids)), len(request.ids))


def _rows_cost(
    request: EncodeRequest | BatchRequest, texts: list[str], pairs: list[str] | None, context: Context
) -> Cost:
    tokenizer, size = context.tokenizer(request.tokenizer), context.body_size
    options = resolve(request, tokenizer.encode_defaults)
    cost = estimates.encoding(tokenizer, size, len(texts) + len(pairs or ()), offsets=options.return_offsets_mapping)
    if not (options.padding or options.return_overflowing_tokens or options.return_tokens):
        return cost
    plan = tokenizer.shaper.plan(options, pair=pairs is not None)
    if plan.pad:  # this much is certain, and its error says more than one about memory
        context.check_output(len(texts) * max(plan.pad.length or 0, plan.pad.multiple * any(texts)))
    longest = [estimates.tokens_in(max(map(len, column))) for column in (texts, pairs) if column]
    positions = min(
        _positions(plan, len(texts), longest, estimates.tokens_in(size)), context.limits.max_output_positions
    )
    weight = 1 + options.return_offsets_mapping + options.return_tokens
    return cost.plus(Cost(estimates.POSITION.bytes, 4 * estimates.POSITION.seconds).times(weight * positions))


def _positions(plan: Plan, rows: int, longest: list[int], tokens: int) -> int:
    """About how many positions padding and windows make of `tokens` tokens. `longest` has a row of each column."""
    width = sum(longest)
    if (cut := plan.cut) is not None:
        width = min(width, cut.room)
        if cut.overflow and longest:
            step = max(1, cut.room // len(longest) - cut.stride)
            rows += tokens // step * (1 + min(longest) // step if len(longest) == 2 else 1)
        tokens = min(tokens, rows * width) if not cut.overflow else rows * width
    if plan.pad is None:
        return tokens
    return rows * max(plan.pad.length or width + plan.layout.added, plan.pad.multiple)

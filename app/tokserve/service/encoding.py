"""Encode and decode, one at a time or in batches."""

from collections.abc import Mapping

import numpy as np

from tokserve.core.budget import Budget, Use
from tokserve.core.offsets import BYTES_PER_CHARACTER, convert_spans
from tokserve.core.options import DecodeOptions, EncodeOptions
from tokserve.core.rows import Rows
from tokserve.core.shaping.shaper import Shaped, shape
from tokserve.errors import Code, RequestError
from tokserve.schemas.encoding import BatchRequest, DecodeRequest, EncodeRequest
from tokserve.schemas.options import resolve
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
    context.hold_output(len(request.ids), 0)
    context.tokens = len(request.ids)
    text = tokenizer.decode(request.ids, resolve(request, tokenizer.decode_defaults), context)
    return {"tokenizer": tokenizer.name, "text": text}


def batch(request: BatchRequest, context: Context) -> Result:
    if request.ids is not None:
        return _decode_batch(request, request.ids, context)
    assert request.texts is not None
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
            budget.hold(Use.WORKING, BYTES_PER_CHARACTER * sum(map(len, column)))
            spans.append(convert_spans(ids.with_values(located), column, options.offset_unit))
        else:
            ids = tokenizer.encode(column, options.special_text, budget, param)
        rows.append(ids)
    shaped = shape(rows, spans, plan, budget)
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
    budget.hold_output(budget.tokens, 64, rows=len(rows))
    budget.hold(Use.WORKING, 8000 * len(rows))  # for the time that each row takes, which is a hundred ids' worth
    texts, size = [], 0
    for row, ids in enumerate(rows):
        texts.append(tokenizer.decode(ids, options, budget, param.format(row)))
        size += len(texts[-1])
        budget.hold(Use.WORKING, 8 * size)
    return texts

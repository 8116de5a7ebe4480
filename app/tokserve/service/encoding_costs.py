"""What `/encode`, `/decode` and `/batch` are expected to take."""

from collections.abc import Sequence

from tokserve.core.shaping.shaper import Plan
from tokserve.cost import Cost
from tokserve.schemas.encoding import BatchRequest, DecodeRequest, EncodeRequest, Text
from tokserve.schemas.options import resolve
from tokserve.service import chat_batches, estimates
from tokserve.service.context import Context

_WORD = Cost(200, 1e-6)
_CHARACTERS_PER_WORD = 6


def encode_cost(request: EncodeRequest, context: Context) -> Cost:
    tokenizer = context.tokenizer(request.tokenizer)
    if request.is_one_text and resolve(request, tokenizer.encode_defaults).is_plain:
        return estimates.encoding(tokenizer, context.body_size)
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
    request: EncodeRequest | BatchRequest, texts: Sequence[Text], pairs: Sequence[Text] | None, context: Context
) -> Cost:
    tokenizer, size = context.tokenizer(request.tokenizer), context.body_size
    options = resolve(request, tokenizer.encode_defaults)
    words = sum(map(len, texts)) + sum(map(len, pairs or ())) if request.is_split_into_words else 0
    cost = estimates.encoding(
        tokenizer, size, words or len(texts) + len(pairs or ()), offsets=options.return_offsets_mapping
    )
    if words:
        cost = cost.plus(_WORD.times(words))
    elif options.return_word_ids:  # only the reference knows words
        cost = cost.plus(tokenizer.engine.reference_cost(size, len(texts)))
    objects = options.return_tokens + options.return_word_ids + options.return_sequence_ids
    if not (options.padding or options.return_overflowing_tokens or objects):
        return cost
    plan = tokenizer.shaper.plan(options, pair=pairs is not None)
    if plan.pad:  # this much is certain, and its error says more than one about memory
        context.check_output(len(texts) * max(plan.pad.length or 0, plan.pad.multiple * any(texts)))
    scale = _CHARACTERS_PER_WORD if words else 1
    longest = [estimates.tokens_in(scale * max(map(len, column))) for column in (texts, pairs) if column]
    positions = min(
        _positions(plan, len(texts), longest, estimates.tokens_in(size)), context.limits.max_output_positions
    )
    weight = 1 + options.return_offsets_mapping + objects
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

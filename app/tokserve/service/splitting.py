"""Cutting text to fit a number of tokens."""

import numpy as np

from tokserve.core.offsets import unit_table
from tokserve.core.rows import Spans
from tokserve.core.splitting.chunking import Chunk, Chunker, fewest_chunks
from tokserve.core.splitting.clipping import clip
from tokserve.core.splitting.measuring import Ruler
from tokserve.cost import Cost
from tokserve.errors import Code, RequestError
from tokserve.schemas.options import resolve
from tokserve.schemas.splitting import ChunkRequest, SliceRequest, TruncateRequest
from tokserve.service import estimates
from tokserve.service.context import Context, Result

_CUT_BYTE = Cost(24, 80e-9)
_SLICE = Cost(600, 100e-6)
_CHARACTERS_PER_POSITION = 8
"""Text can have few tokens or none, so the limit on output counts its length too."""
_NEVER_FITS = 2**41


def truncate_cost(request: SliceRequest, context: Context) -> Cost:
    """The text is located once, and then its slices are encoded, some of them again."""
    tokenizer, size = context.tokenizer(request.tokenizer), context.body_size
    memory, seconds = estimates.encoding(tokenizer, size, offsets=True).plus(_CUT_BYTE.times(size))
    return Cost(memory, 3 * seconds)


def chunk_cost(request: ChunkRequest, context: Context) -> Cost:
    fresh = max(1, request.max_tokens - (request.overlap or 0) - 2)
    rows = min(1 + estimates.tokens_in(context.body_size) // fresh, context.limits.max_output_rows)
    memory, seconds = truncate_cost(request, context)
    repeats = request.max_tokens // fresh
    return Cost(memory, seconds * repeats).plus(_SLICE.times(rows))


def truncate(request: TruncateRequest, context: Context) -> Result:
    job, text = _Job(request, context), request.text
    context.tokens = tokens = len(job.tokenizer.encode([text], job.options.special_text, context).values)
    kept = Chunk(0, len(text), tokens)
    if tokens > job.room:
        side = request.side or job.options.truncation_side
        kept = Chunk(*clip(text, tokens, job.room, side, job.locate, job.count))
    job.check_output(1, kept.tokens, kept.end - kept.start)
    return {"tokenizer": job.tokenizer.name, **job.slices([kept])[0], "truncated": tokens > job.room}


def chunk(request: ChunkRequest, context: Context) -> Result:
    job, text, overlap = _Job(request, context), request.text, request.overlap or 0
    if overlap >= job.room:
        message = (
            f"overlap is {overlap}, but max_tokens leaves room for {job.room} tokens of text, so a chunk could hold "
            "nothing new. Lower overlap, or raise max_tokens."
        )
        raise RequestError(Code.IMPOSSIBLE_LENGTH, message, "overlap")

    def foresee(tokens: int) -> None:
        rows = fewest_chunks(tokens, job.room, overlap)
        job.check_output(rows, tokens + (rows - 1) * overlap, len(text))

    foresee(0)
    ruler = Ruler(text, job.locate, foresee)
    context.tokens = len(ruler)
    chunks: list[Chunk] = []
    tokens = characters = 0
    for batch in Chunker(text, ruler, job.count, job.room, overlap).batches():
        chunks += batch
        tokens += sum(each.tokens for each in batch)
        characters += sum(each.end - each.start for each in batch)
        job.check_output(len(chunks), tokens, characters)
    return {"tokenizer": job.tokenizer.name, "chunks": job.slices(chunks)}


class _Job:
    """One request's tokenizer, options and budget, as the algorithms need them."""

    def __init__(self, request: SliceRequest, context: Context) -> None:
        self._text = request.text
        self._context = context
        self.tokenizer = tokenizer = context.tokenizer(request.tokenizer)
        self.options = options = resolve(request, tokenizer.encode_defaults)
        self._added = tokenizer.shaper.template.layout(add_special_tokens=options.add_special_tokens).added
        self.room = request.max_tokens - self._added
        if self.room < 1:
            message = (
                f"max_tokens is {request.max_tokens}, but the special tokens alone take {self._added}, which leaves "
                "no room for text. Raise it, or set add_special_tokens to false."
            )
            raise RequestError(Code.IMPOSSIBLE_LENGTH, message, "max_tokens")

    def locate(self, text: str) -> Spans:
        return self.tokenizer.locate([text], self.options.special_text, self._context)[1]

    def count(self, texts: list[str]) -> list[int]:
        try:
            counts: list[int] = self.tokenizer.encode(texts, self.options.special_text, self._context).lengths.tolist()
        except RequestError as error:
            if error.code != Code.SPECIAL_TEXT:
                raise
            # The text passed, so the cut made this special token, as `<pad>` from `<pad>s`. Another cut is needed.
            return [_NEVER_FITS] if len(texts) == 1 else [self.count([text])[0] for text in texts]
        return counts

    def check_output(self, rows: int, tokens: int, characters: int) -> None:
        positions = max(tokens + rows * self._added, characters // _CHARACTERS_PER_POSITION)
        self._context.check_output(positions, rows)
        # The slices and their JSON, which takes at most six bytes for a character.
        self._context.check_memory(12 * characters + 600 * rows)

    def slices(self, chunks: list[Chunk]) -> list[Result]:
        text, added = self._text, self._added
        table = unit_table(text, self.options.offset_unit)
        spans = [chunk[:2] for chunk in chunks]
        offsets = spans if table is None else table[np.array(spans, np.intp)].tolist()
        return [
            {"text": text[chunk.start : chunk.end], "start": start, "end": end, "count": chunk.tokens + added}
            for chunk, (start, end) in zip(chunks, offsets, strict=True)
        ]

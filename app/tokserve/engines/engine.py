"""One tokenizer's engine: the reference, and the shortcuts that proved equal to it at load."""

import logging
import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tokserve.core.rows import Ids, Rows, Spans, as_ids
from tokserve.core.vocabulary import Vocabulary
from tokserve.cost import Budget, Cost
from tokserve.engines.base import Encoder, Reference
from tokserve.engines.bytelevel import ByteTable
from tokserve.engines.probes import probe_texts
from tokserve.errors import Code, RequestError, is_panic, quote
from tokserve.logs import describe_fault, log

T = TypeVar("T")

_SAMPLED_TOKENS = 1500


class Engine:
    """Checks each call's memory, picks the quickest way that is known to be right, and contains library faults."""

    def __init__(self, reference: Reference, vocabulary: Vocabulary, *, shortcuts: bool = True) -> None:
        self.reference = reference
        self._encoder: Encoder = reference
        self._decode_table: ByteTable | None = None
        self._span_table: ByteTable | None = None
        self.note: str | None = "The YAML says `engine: reference`."
        """Why no fast engine encodes; None when one does."""
        self.rejected = False
        """Whether there is a fast engine for this kind of tokenizer, and it failed the check."""
        if shortcuts:
            self._adopt_shortcuts(vocabulary)

    @property
    def name(self) -> str:
        return self._encoder.name

    def encoding_cost(self, size: int, texts: int, offsets: bool) -> Cost:
        """For `size` bytes of ordinary text."""
        encoder = self.reference if offsets and not self._span_table else self._encoder
        seconds = size * (encoder.seconds_per_byte + 30e-9 * offsets) + texts * encoder.seconds_per_text
        return Cost(encoder.usual_memory(size), seconds)

    def decoding_cost(self, ids: int) -> Cost:
        return Cost(224 * ids, (80e-9 if self._decode_table else 1e-6) * ids)

    def encode(self, texts: list[str], parse_special: bool, budget: Budget) -> Rows:
        encoder = self._encoder
        if encoder is not self.reference:
            budget.check_memory(encoder.memory(texts))
            try:
                return _contained(encoder.encode, texts, parse_special)
            except RequestError:
                pass  # what the fast engine cannot do goes to the reference
        budget.check_memory(self.reference.memory(texts))
        return _contained(self.reference.encode, texts, parse_special)

    def locate(self, texts: list[str], parse_special: bool, budget: Budget) -> tuple[Rows, Spans]:
        """Ids, with each token's span in the code points of its text."""
        if self._span_table:
            rows = self.encode(texts, parse_special, budget)
            if (spans := self._span_table.spans(texts, rows)) is not None:
                return rows, spans
        budget.check_memory(self.reference.memory(texts))
        return _contained(self.reference.locate, texts, parse_special)

    def encode_marked(self, pieces: Sequence[str | int], budget: Budget) -> Ids:
        """One text, in which the integers are matched special tokens and the strings are ordinary text."""
        text = "".join(piece if isinstance(piece, str) else "-" * 40 for piece in pieces)
        budget.check_memory(self.reference.memory([text]))
        return _contained(self.reference.encode_marked, pieces)

    def decode(self, ids: Ids) -> str:
        return self._decode_table.decode(ids) if self._decode_table else _contained(self.reference.decode, ids)

    def _adopt_shortcuts(self, vocabulary: Vocabulary) -> None:
        reference = self.reference
        known = np.flatnonzero(vocabulary.known).tolist()
        sample = as_ids(random.Random(0).choices(known, k=_SAMPLED_TOKENS))
        texts = probe_texts(vocabulary, reference.decode(sample))
        try:
            expected = {mode: _contained(reference.locate, texts, mode) for mode in (True, False)}
        except RequestError:
            self.note = "The reference cannot encode every probe text, so no fast engine could be checked."
            return
        self.note = self._adopt_fast_encoder(texts, {mode: rows for mode, (rows, _) in expected.items()})
        if reference.byte_level:
            table = ByteTable(reference, vocabulary)
            added = as_ids([token.id for token in vocabulary.added])
            if all(table.decode(ids) == reference.decode(ids) for ids in (sample, added, expected[True][0].values)):
                self._decode_table = table
            if all(_same_spans(table, texts, rows, spans) for rows, spans in expected.values()):
                self._span_table = table

    def _adopt_fast_encoder(self, texts: list[str], expected: dict[bool, Rows]) -> str | None:
        """Returns why the reference must go on encoding, if it must."""
        try:
            candidate = self.reference.fast_encoder()
            if candidate is None:
                return "There is no fast engine for this kind of tokenizer."
            problem = _first_difference(candidate, texts, expected)
        except BaseException as error:
            if not _is_library_fault(error):
                raise
            problem = f"The fast engine cannot run this tokenizer: {str(error)[:200]}"
        if problem is None and candidate:
            self._encoder = candidate
        self.rejected = problem is not None
        return problem


def _first_difference(candidate: Encoder, texts: list[str], expected: dict[bool, Rows]) -> str | None:
    for parse_special, rows in expected.items():
        for text, want, got in zip(texts, rows, candidate.encode(texts, parse_special), strict=True):
            if not np.array_equal(want, got):
                return f"{candidate.name} gave other ids than the reference for the probe {quote(text)}."
    return None


def _same_spans(table: ByteTable, texts: list[str], rows: Rows, spans: Spans) -> bool:
    """Whether the table is right wherever it gives an answer."""
    for row, (text, want) in enumerate(zip(texts, rows.with_values(spans), strict=True)):
        got = table.spans([text], rows.section(row, row + 1))
        if got is not None and not np.array_equal(want, got):
            return False
    return True


def _is_library_fault(error: BaseException) -> bool:
    return isinstance(error, Exception) or is_panic(error)


def _contained(call: Callable[..., T], *arguments: object) -> T:
    """Call into a tokenizer library, whose errors and panics become a refusal of this one input."""
    try:
        return call(*arguments)
    except BaseException as error:
        if not _is_library_fault(error) or isinstance(error, MemoryError):  # that one is no fault of the input
            raise
        log(logging.WARNING, "A tokenizer library failed on an input", **describe_fault(error))
        message = (
            "The tokenizer library failed on this input. The usual causes are a very long run of one character, "
            "and text outside a vocabulary that has no unknown token. Split or clean the text."
        )
        raise RequestError(Code.INVALID_REQUEST, message) from None

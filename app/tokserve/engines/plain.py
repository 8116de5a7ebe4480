"""Added tokens and normalizers for the libraries that encode only ordinary text: tiktoken and sentencepiece."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import tokenizers

from tokserve.core.offsets import utf8_size
from tokserve.core.rows import NO_IDS, NO_SPANS, Ids, Rows, Spans, as_ids
from tokserve.core.vocabulary import Vocabulary
from tokserve.engines.base import any_of


class PlainReference(ABC):
    """Finds the added tokens, and hands the text between them to the library."""

    memory_per_byte: int
    seconds_per_byte = 200e-9
    seconds_per_text = 30e-6

    def __init__(self, vocabulary: Vocabulary, normalizer: Any, model_digest: bytes) -> None:
        self._vocabulary = vocabulary
        self._normalizer = normalizer
        self._model_digest = model_digest
        self._matched = [token for token in vocabulary.added if token.matched]
        self._added_ids = {token.text: token.id for token in self._matched}
        self._finders = {
            True: any_of(self._added_ids),
            False: any_of(token.text for token in self._matched if not token.special),
        }
        self._aligner = _aligner(normalizer) if normalizer else None

    @abstractmethod
    def _encode_ordinary(self, text: str) -> Ids: ...

    @abstractmethod
    def _locate_ordinary(self, text: str) -> tuple[Ids, Spans]: ...

    def encode(self, texts: list[str], parse_special: bool) -> Rows:
        return Rows.of([self._encode_pieces(self._split(text, parse_special)) for text in texts])

    def encode_marked(self, pieces: Sequence[str | int]) -> Ids:
        parts = [self._split(piece, parse_special=False) if isinstance(piece, str) else [piece] for piece in pieces]
        return self._encode_pieces([piece for part in parts for piece in part])

    def locate(self, texts: list[str], parse_special: bool) -> tuple[Rows, Spans]:
        rows, spans = [], [NO_SPANS]
        for text in texts:
            ids, start = [NO_IDS], 0
            for piece in self._split(text, parse_special):
                if isinstance(piece, str):
                    size, (piece_ids, piece_spans) = len(piece), self._locate_normalized(piece)
                else:
                    size = len(self._vocabulary.tokens[piece])
                    piece_ids, piece_spans = as_ids([piece]), np.array([[0, size]], np.int32)
                ids.append(piece_ids)
                spans.append(piece_spans + start)
                start += size
            rows.append(np.concatenate(ids))
        return Rows.of(rows), np.concatenate(spans)

    def memory(self, texts: list[str]) -> int:
        return self.usual_memory(utf8_size(texts))

    def usual_memory(self, size: int) -> int:
        return (self.memory_per_byte + (800 if self._normalizer else 0)) * size

    def identity(self) -> bytes:
        matched = [(token.text, token.id, token.special) for token in self._matched]
        steps = self._normalizer.__getstate__() if self._normalizer else b""
        return hashlib.sha256(self._model_digest + steps + repr(matched).encode()).digest()

    def _split(self, text: str, parse_special: bool) -> list[str | int]:
        parts = self._finders[parse_special].split(text)
        return [self._added_ids[part] if index % 2 else part for index, part in enumerate(parts) if part]

    def _normalize(self, text: str) -> str:
        return self._normalizer.normalize_str(text) if self._normalizer else text

    def _encode_pieces(self, pieces: Sequence[str | int]) -> Ids:
        parts = [self._encode_ordinary(self._normalize(p)) if isinstance(p, str) else as_ids([p]) for p in pieces]
        return np.concatenate([NO_IDS, *parts])

    def _locate_normalized(self, text: str) -> tuple[Ids, Spans]:
        normalized = self._normalize(text)
        ids, spans = self._locate_ordinary(normalized)
        if self._aligner is None or normalized == text or not len(ids):
            return ids, spans
        origins = np.array(self._aligner.encode_batch([text])[0].offsets, np.int32)
        starts = origins[:, 0].take(spans[:, 0], mode="clip")
        ends = np.where(spans[:, 1] > spans[:, 0], origins[:, 1].take(spans[:, 1] - 1, mode="clip"), starts)
        return ids, np.stack([starts, ends], axis=1)


def _aligner(normalizer: Any) -> tokenizers.Tokenizer:
    """A tokenizer with a token for each normalized character, whose offsets say where that character came from."""
    aligner = tokenizers.Tokenizer(tokenizers.models.WordLevel({"": 0}, unk_token=""))
    aligner.normalizer = normalizer
    aligner.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"[\s\S]"), "isolated")
    return aligner

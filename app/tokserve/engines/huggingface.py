"""The reference engine for everything that a tokenizer.json can describe."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import tokenizers

from tokserve.core.offsets import utf8_size
from tokserve.core.rows import NO_IDS, NO_SPANS, Ids, Rows, Spans, as_ids, bounds_of
from tokserve.core.shaping.template import Fixed, Layout, Slot, Template
from tokserve.core.vocabulary import AddedToken, Vocabulary
from tokserve.engines import bytelevel, fast
from tokserve.engines.base import Encoder
from tokserve.engines.sections import SECTION, has_seams, section_bounds

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_MEMORY_PER_BYTE = 800


class HuggingFaceModel:
    def __init__(self, tokenizer: tokenizers.Tokenizer) -> None:
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None  # a training aid, which would make ids random
        self.tokenizer = tokenizer
        self.template = Template(_read_layout(tokenizer, pair=False), _read_layout(tokenizer, pair=True))
        self.added = tuple(
            AddedToken(t.content, token_id, t.special, True, t.lstrip, t.rstrip, t.single_word, t.normalized)
            for token_id, t in sorted(tokenizer.get_added_tokens_decoder().items())
        )
        self.unknown_id = _unknown_id(tokenizer.model)

    def spellings(self) -> dict[int, str]:
        model = self.tokenizer.model
        if isinstance(model, tokenizers.models.Unigram):  # the only model that may spell two ids alike
            return {token_id: model.id_to_token(token_id) for token_id in range(self.tokenizer.get_vocab_size(False))}
        return {token_id: token for token, token_id in self.tokenizer.get_vocab(with_added_tokens=False).items()}

    def reference(self, vocabulary: Vocabulary) -> "HuggingFaceReference":
        return HuggingFaceReference(self.tokenizer, vocabulary)


class _Variant:
    """The source's pipeline with another set of added tokens. All variants share one copy of the model."""

    def __init__(
        self, source: tokenizers.Tokenizer, tokens: Sequence[AddedToken], id_space: int, *, decodes: bool = False
    ) -> None:
        self.tokenizer = tokenizer = _copy_pipeline(source, source.model, "normalizer", "pre_tokenizer", "decoder")
        # With add_special_tokens off the post-processor adds nothing, but it still trims the offsets.
        tokenizer.post_processor = source.post_processor

        # The library numbers new tokens itself, from the count of tokens. If the ids have holes, those numbers are
        # taken, so that many tokens which match nothing go first. They would be printed in place of the real ones,
        # though; so for decoding, the highest token is added instead, and the library counts on from there.
        size = source.get_vocab_size(with_added_tokens=False)
        last = next((i for i in range(id_space - 1, size - 1, -1) if source.model.id_to_token(i) is not None), 0)
        if last:
            secret = secrets.token_hex(16)
            fillers = [source.model.id_to_token(last)] if decodes else [f"{secret}{i}" for i in range(size, last + 1)]
            tokenizer.add_tokens([tokenizers.AddedToken(filler, normalized=False) for filler in fillers])
        tokenizer.add_tokens([_library_token(token) for token in tokens])

        moved = {own: token.id for token in tokens if (own := tokenizer.token_to_id(token.text)) != token.id}
        self._to_public = _renumbering(moved, id_space)
        self._to_own = _renumbering({public: own for own, public in moved.items()}, id_space)

    def public_ids(self, ids: Ids) -> Ids:
        return ids if self._to_public is None else self._to_public[ids]

    def own_ids(self, ids: Ids) -> Ids:
        return ids if self._to_own is None else self._to_own[ids]


class HuggingFaceReference:
    name = "tokenizers"
    seconds_per_byte = 700e-9
    seconds_per_text = 10e-6

    def __init__(self, source: tokenizers.Tokenizer, vocabulary: Vocabulary) -> None:
        self._source = source
        self._vocabulary = vocabulary
        self._matched = matched = [token for token in vocabulary.added if token.matched]
        pipeline = json.loads(_copy_pipeline(source, tokenizers.models.BPE(), *_STAGES).to_str())
        self.has_seams = has_seams(pipeline, matched)
        self.byte_level = isinstance(source.decoder, tokenizers.decoders.ByteLevel)
        self._byte_fallback = "ByteFallback" in str(pipeline["decoder"])

        self._parsing = _Variant(source, matched, vocabulary.id_space)
        # Under a name that no caller can guess, a special token still matches where its own text does not.
        secret = secrets.token_hex(16)
        self._aliases = {token.id: f"<{secret}{token.id}>" for token in matched if token.special}
        aliases = [replace(token, text=self._aliases[token.id], special=False) for token in matched if token.special]
        self._literal = _Variant(source, [*matched, *aliases], vocabulary.id_space)
        self._literal.tokenizer.encode_special_tokens = True

        printed = [self._as_printed(token) for token in vocabulary.added]
        self._printed = {token.id: token.text for token in printed}
        self._decoding = _Variant(source, printed, vocabulary.id_space, decodes=True)

    def encode(self, texts: list[str], parse_special: bool) -> Rows:
        return self._run(texts, parse_special, with_spans=False)[0]

    def locate(self, texts: list[str], parse_special: bool) -> tuple[Rows, Spans]:
        return self._run(texts, parse_special, with_spans=True)

    def encode_marked(self, pieces: Sequence[str | int]) -> Ids:
        text = "".join(piece if isinstance(piece, str) else self._aliases[piece] for piece in pieces)
        return self.encode([text], parse_special=False).values

    def memory(self, texts: list[str]) -> int:
        size = utf8_size(texts)
        if size <= SECTION:
            return _MEMORY_PER_BYTE * size
        largest = max(utf8_size([section for _, _, section in group]) for group in self._groups(texts))
        return _MEMORY_PER_BYTE * largest + 32 * size

    def usual_memory(self, size: int) -> int:
        return _MEMORY_PER_BYTE * (min(size, 4 * SECTION) if self.has_seams else size) + 32 * size

    def decode(self, ids: Ids) -> str:
        # Only the batch methods release the GIL.
        rows = [self._decoding.own_ids(ids).tolist()]
        return str(self._decoding.tokenizer.decode_batch(rows, skip_special_tokens=False)[0])

    def token_bytes(self, token_id: int) -> bytes | None:
        token = self._printed.get(token_id) or self._vocabulary.tokens[token_id]
        if self.byte_level:
            return bytelevel.read_spelling(token)
        byte = _BYTE_TOKEN.fullmatch(token) if self._byte_fallback else None
        return bytes.fromhex(byte[1]) if byte else None

    def spelling_of(self, text: str) -> str:
        return bytelevel.spell(text.encode()) if self.byte_level else text.replace(" ", "▁")

    def identity(self) -> bytes:
        matched = [replace(token, from_yaml=False) for token in self._matched]
        return hashlib.sha256(f"{self._encoding_steps()}{matched}".encode()).digest()

    def fast_encoder(self) -> Encoder | None:
        kind = type(self._source.model).__name__
        return fast.for_document(self._encoding_steps(), kind, self._matched) if kind in fast.MODEL_KINDS else None

    def _encoding_steps(self) -> str:
        return str(_copy_pipeline(self._source, self._source.model, "normalizer", "pre_tokenizer").to_str())

    def _as_printed(self, token: AddedToken) -> AddedToken:
        """A new token from the YAML, such that it decodes to its own text: the library would garble `café`."""
        if not token.from_yaml or self._source.model.token_to_id(token.text) is not None:
            return token
        text = bytelevel.spell(token.text.encode()) if self.byte_level else token.text
        return replace(token, text=text, normalized=False)

    def _groups(self, texts: list[str]) -> Iterator[list[tuple[int, int, str]]]:
        """Sections as (row, start, text), in groups small enough to encode at once."""
        group: list[tuple[int, int, str]] = []
        size = 0
        for row, text in enumerate(texts):
            for start, end in pairwise(section_bounds(text) if self.has_seams else (0, len(text))):
                group.append((row, start, text[start:end]))
                size += end - start
                if size >= SECTION:
                    yield group
                    group, size = [], 0
        if group:
            yield group

    def _run(self, texts: list[str], parse_special: bool, *, with_spans: bool) -> tuple[Rows, Spans]:
        variant = self._parsing if parse_special else self._literal
        encode = variant.tokenizer.encode_batch if with_spans else variant.tokenizer.encode_batch_fast
        ids, spans, lengths = [NO_IDS], [NO_SPANS], [0] * len(texts)
        for group in self._groups(texts):
            encodings = encode([section for _, _, section in group], add_special_tokens=False)
            for (row, start, _), encoding in zip(group, encodings, strict=True):
                ids.append(as_ids(encoding.ids))
                lengths[row] += len(encoding)
                if with_spans:
                    flat = np.fromiter(chain.from_iterable(encoding.offsets), np.int32, 2 * len(encoding))
                    spans.append(flat.reshape(-1, 2) + start)
        return Rows(variant.public_ids(np.concatenate(ids)), bounds_of(lengths)), np.concatenate(spans)


_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")


def _copy_pipeline(source: tokenizers.Tokenizer, model: Any, *stages: str) -> tokenizers.Tokenizer:
    """A tokenizer with these stages of `source`, and none of the padding or truncation stored in its file."""
    tokenizer = tokenizers.Tokenizer(model)
    for stage in stages:
        setattr(tokenizer, stage, getattr(source, stage))
    return tokenizer


def _library_token(token: AddedToken) -> tokenizers.AddedToken:
    flags = ("special", "lstrip", "rstrip", "single_word", "normalized")
    return tokenizers.AddedToken(token.text, **{flag: getattr(token, flag) for flag in flags})


def _renumbering(moves: dict[int, int], id_space: int) -> Ids | None:
    if not moves:
        return None
    table = np.arange(max(id_space, max(moves) + 1), dtype=np.uint32)
    table[list(moves)] = list(moves.values())
    return table


def _read_layout(source: tokenizers.Tokenizer, *, pair: bool) -> Layout:
    """What the post-processor does, of whatever type it is, found by running it on texts of one token a window."""
    probe = _copy_pipeline(source, tokenizers.models.WordLevel({"a": 0, "b": 1}, unk_token="a"), "post_processor")
    probe.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    length = probe.num_special_tokens_to_add(pair) + 1 + pair
    probe.enable_truncation(length, strategy="only_second" if pair else "only_first")
    first = probe.encode("a", "b b") if pair else probe.encode("a a")
    parts = zip(first.ids, first.type_ids, first.overflowing[0].type_ids, first.special_tokens_mask, strict=True)
    return Layout(
        tuple(Fixed(value, kind) if added else Slot(value, kind, later) for value, kind, later, added in parts)
    )


def _unknown_id(model: Any) -> int | None:
    if isinstance(model, tokenizers.models.Unigram):  # it does not expose its unk_id
        try:
            pieces = model.tokenize("\U0010fffd")
        except Exception:  # the library's error for a model without one
            return None
        return pieces[0].id if len(pieces) == 1 else None
    return None if model.unk_token is None else model.token_to_id(model.unk_token)

"""The fast encoders: `fastokens` for BPE and tiktoken, `nanotoken` for WordPiece."""

import json
import tempfile
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import fastokens
import nanotoken
import numpy as np

from tokserve.core.offsets import utf8_size
from tokserve.core.rows import Rows
from tokserve.core.vocabulary import AddedToken
from tokserve.engines.sections import SECTION, section_bounds

# Only under these names does fastokens use its hand-written splitter, which is six times faster than the regex.
_TIKTOKEN_PRESETS = {"cl100k_base": "cl100k_base", "o200k_base": "o200k_base", "o200k_harmony": "o200k_base"}
_NANOTOKEN_CACHE_ENTRIES = 2**17

MODEL_KINDS = ("BPE", "WordPiece")


class Fastokens:
    name = "fastokens"
    seconds_per_byte = 8e-9
    seconds_per_text = 1e-6

    def __init__(self, parsing: Any, literal: Any) -> None:
        self._parsing = parsing
        self._literal = literal

    def encode(self, texts: list[str], parse_special: bool) -> Rows:
        # The flat batch call is the only one that releases the GIL.
        if parse_special:
            ids, bounds = self._parsing.encode_batch_flat(texts)
        else:
            ids, bounds = self._literal.encode_batch_flat(texts, False, self._literal is self._parsing)
        return Rows(np.frombuffer(ids, np.uint32), np.frombuffer(bounds, np.int64))

    def memory(self, texts: list[str]) -> int:
        size = utf8_size(texts)
        if size <= SECTION:
            return 64 * size
        # Most of the worst case is for merging one endless word, and no word is longer than its section.
        longest = max(end - start for text in texts for start, end in pairwise(section_bounds(text)))
        return 24 * size + 40 * min(size, 4 * longest)

    def usual_memory(self, size: int) -> int:
        return 24 * size + 40 * min(size, 8 * SECTION)


class Nanotoken:
    name = "nanotoken"
    seconds_per_byte = 20e-9
    seconds_per_text = 1e-6

    def __init__(self, document: Callable[[Sequence[AddedToken]], str], matched: Sequence[AddedToken]) -> None:
        nanotoken.set_cache_entries(_NANOTOKEN_CACHE_ENTRIES)
        self._parsing = nanotoken.WordPieceTokenizer.from_json(document(matched))
        self._literal = nanotoken.WordPieceTokenizer.from_json(document(_ordinary(matched)))

    def encode(self, texts: list[str], parse_special: bool) -> Rows:
        tokenizer = self._parsing if parse_special else self._literal
        return Rows(*tokenizer.encode_batch(texts, add_special_tokens=False, parallel=False))

    def memory(self, texts: list[str]) -> int:
        return self.usual_memory(utf8_size(texts))

    def usual_memory(self, size: int) -> int:
        return 32 * size


def for_document(pipeline: str, kind: str, matched: Sequence[AddedToken]) -> Fastokens | Nanotoken:
    """The fast encoder for a tokenizer.json that has no added tokens and no post-processor."""

    def document(tokens: Sequence[AddedToken]) -> str:
        flags = ("id", "special", "lstrip", "rstrip", "single_word", "normalized")
        entries = [{"content": token.text, **{flag: getattr(token, flag) for flag in flags}} for token in tokens]
        # Spliced, because parsing the vocabulary just to write it again would slow every start.
        return pipeline.replace('"added_tokens":[]', f'"added_tokens":{json.dumps(entries)}', 1)

    if kind == "BPE":
        tokenizer = fastokens.Tokenizer.from_json_str(document(matched))
        return Fastokens(tokenizer, tokenizer)
    return Nanotoken(document, matched)


def for_ranks(rank_file: bytes, pattern: str, encoding: str | None, matched: Sequence[AddedToken]) -> Fastokens:
    """The fast encoder for a tiktoken rank file. `encoding` is its name, if the pattern is that encoding's own."""
    splitter = {"encoding": _TIKTOKEN_PRESETS[encoding]} if encoding in _TIKTOKEN_PRESETS else {"pattern": pattern}
    with tempfile.TemporaryDirectory(prefix="tokserve-") as folder:
        path = Path(folder, "ranks.tiktoken")
        path.write_bytes(rank_file)

        def build(tokens: Sequence[AddedToken]) -> Any:
            special_tokens = {token.text: token.id for token in tokens}
            return fastokens.Tokenizer.from_tiktoken(str(path), special_tokens=special_tokens, **splitter)

        parsing = build(matched)
        # Here every added token counts as special, so ordinary ones need an instance that knows only them.
        return Fastokens(parsing, build(ordinary) if (ordinary := _ordinary(matched)) else parsing)


def _ordinary(tokens: Sequence[AddedToken]) -> list[AddedToken]:
    return [token for token in tokens if not token.special]

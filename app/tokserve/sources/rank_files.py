"""The tiktoken source: a published encoding, or a local file of ranks."""

import base64
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from tokserve.core.vocabulary import MAX_ID, AddedToken
from tokserve.engines.openai import Published, encoding_names, published
from tokserve.engines.ranks import TiktokenModel, rank_file
from tokserve.errors import quote, suggest
from tokserve.sources.base import ChatFormatName, LoadedSource, Source, SourceConfig, SourceFiles
from tokserve.sources.fetcher import Fetcher
from tokserve.sources.files import file_error, numbered_lines, read_bytes
from tokserve.sources.keys import File, Token
from tokserve.sources.steps import normalizer

_END_OF_TEXT = "<|endoftext|>"
_CHAT_FORMATS: dict[str | None, ChatFormatName] = {
    "o200k_harmony": "harmony",
    "cl100k_base": "openai",
    "o200k_base": "openai",
}


class TiktokenSource(Source):
    type: Literal["tiktoken"]
    name: Token | None = None
    file: File | None = None
    pattern: Token | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.name not in encoding_names() and not (self.file and self.pattern):
            problem = f"tiktoken has no encoding {quote(self.name)}." if self.name else "There is no name."
            hint = suggest(self.name or "", encoding_names())
            raise ValueError(f"{problem}{hint} Name one of {', '.join(encoding_names())}; or give file and pattern.")
        return self

    @classmethod
    def recognize(cls, path: Path, head: bytes) -> dict[str, Any] | None:
        is_ranks = path.suffix.lower() == ".tiktoken"
        return {"type": "tiktoken", "name": path.stem, "file": str(path)} if is_ranks else None

    def open(self, config: SourceConfig, fetcher: Fetcher) -> LoadedSource:
        return open_tiktoken(self, config, fetcher)


def open_tiktoken(source: TiktokenSource, config: SourceConfig, fetcher: Fetcher) -> LoadedSource:
    # The config has checked that there is either a known name, or both a file and a pattern.
    known = published(source.name) if source.name in encoding_names() and source.name else Published("", "", "", {})
    path = fetcher.file(source.file) if source.file else _cached_download(known, fetcher)
    ranks = _read_ranks(path)
    if source.file and not source.pattern and hashlib.sha256(rank_file(ranks)).hexdigest() != known.sha256:
        problem = f"these are not the published ranks of {source.name}."
        raise file_error(path, None, f"{problem} Get the file again; or, if they are your own, set `pattern`.")

    # o200k_harmony gives one id two names. The first is the real one.
    texts = {token_id: text for text, token_id in reversed(known.special_tokens.items())}
    added = tuple(AddedToken(texts[token_id], token_id, special=True) for token_id in sorted(texts))
    if not texts.keys().isdisjoint(ranks.values()):
        raise file_error(path, None, f"a rank is also the id of a special token of {source.name}. Choose another name.")
    encoding = None if source.pattern else source.name
    model = TiktokenModel(ranks, source.pattern or known.pattern, added, encoding, normalizer(config))
    name = "files/ranks.tiktoken"
    exported = SourceFiles({**source.model_dump(exclude_none=True), "file": name}, {name: path})
    roles = {"eos": _END_OF_TEXT} if _END_OF_TEXT in known.special_tokens else {}
    chat_format = _CHAT_FORMATS.get(encoding)
    if chat_format == "openai" and config.added_tokens:  # then it is some other model's tokenizer
        chat_format = None
    return LoadedSource(model, exported, roles, chat_format=chat_format, maker_file=path)


def _cached_download(encoding: Published, fetcher: Fetcher) -> Path:
    """The file in tiktoken's own cache, so that either library finds what the other has downloaded."""
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))
    if folder == "":  # caching is off
        folder = tempfile.mkdtemp(prefix="tokserve-")
    key = hashlib.sha1(encoding.url.encode(), usedforsecurity=False).hexdigest()
    path = Path(folder or Path(tempfile.gettempdir(), "data-gym-cache"), key)
    if not path.is_file() or hashlib.sha256(read_bytes(path)).hexdigest() != encoding.sha256:
        fetcher.download(encoding.url, encoding.sha256, path)
    return path


def _read_ranks(path: Path) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    for number, line in numbered_lines(path):
        try:
            token, rank = line.split()
            ranks[base64.b64decode(token, validate=True)] = int(rank)
        except ValueError:
            raise file_error(path, number, "write a token in base64, a space, and its rank.") from None
    if len(set(ranks.values())) != len(ranks) or not all(0 <= rank <= MAX_ID for rank in ranks.values()):
        raise file_error(path, None, f"each token needs a rank of its own, from 0 to {MAX_ID}. Fix the file.")
    if not all(bytes([byte]) in ranks for byte in range(256)):
        raise file_error(path, None, "some single bytes have no rank, so some text could not be encoded. Add all 256.")
    return ranks

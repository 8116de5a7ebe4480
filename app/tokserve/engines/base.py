"""What tokserve asks of a tokenizer library."""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from tokserve.core.rows import Ids, Rows, Spans
from tokserve.core.shaping.template import Template
from tokserve.core.vocabulary import AddedToken, Vocabulary


class Encoder(Protocol):
    name: str

    seconds_per_byte: float
    seconds_per_text: float

    def encode(self, texts: list[str], parse_special: bool) -> Rows:
        """The ids of each text, with nothing added. Special-token text is a control id only with `parse_special`."""

    def memory(self, texts: list[str]) -> int:
        """The most bytes that encoding these texts can take."""

    def usual_memory(self, size: int) -> int:
        """What `memory` gives for `size` bytes of ordinary text."""


class Reference(Encoder, Protocol):
    """The library whose answers define "right" for a tokenizer."""

    byte_level: bool
    """Whether decoded text is just the tokens' bytes, joined."""

    def locate(self, texts: list[str], parse_special: bool) -> tuple[Rows, Spans]:
        """As `encode`, with each token's span in the code points of its text."""

    def encode_marked(self, pieces: Sequence[str | int]) -> Ids:
        """One text, in which the integers are matched special tokens and the strings are ordinary text."""

    def decode(self, ids: Ids) -> str:
        """The text of known ids, special ones included."""

    def token_bytes(self, token_id: int) -> bytes | None:
        """The bytes that a token stands for wherever it is, if there are such."""

    def spelling_of(self, text: str) -> str:
        """How the vocabulary would spell this text inside a token."""

    def identity(self) -> bytes:
        """A digest of everything that decides what `encode` returns."""

    def fast_encoder(self) -> Encoder | None:
        """An unchecked, faster encoder for the same tokenizer. None if there is none of its kind."""


class Model(Protocol):
    """A tokenizer as its files describe it, before the YAML has added to it."""

    template: Template
    added: tuple[AddedToken, ...]
    unknown_id: int | None
    """The id that unknown text gets, if text can be unknown."""

    def spellings(self) -> dict[int, str]:
        """The tokens, without the added ones. Where two are spelled alike, look-ups find the later."""

    def reference(self, vocabulary: Vocabulary) -> Reference: ...


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """A pattern that captures the leftmost, then longest, of these texts. With none, it never matches."""
    return re.compile("(" + ("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)") + ")")

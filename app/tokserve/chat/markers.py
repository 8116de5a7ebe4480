"""Telling the special tokens that a chat template wrote from those that came out of the caller's strings.

A template may build a marker (`'<|' + role + '|>'`), and may join, trim or cut the caller's strings into one. So the
conversation is rendered a second time, defused: each character that could begin a special token is swapped for one
that is in none. The special tokens that are left are the template's, at the places where the real prompt has them.
"""

import re
from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any, NamedTuple

from tokserve.chat.conversation import Conversation

_ASCII_STAND_INS = "~^@#%$`;!?*+=&"
_OTHER_STAND_INS = range(0x2500, 0x2800)


class Marker(NamedTuple):
    start: int
    end: int
    id: int


class Markers:
    """For one template, which looks for the strings `sought` and writes `texts`. `pattern` finds those of `special`."""

    def __init__(
        self, special: Mapping[str, int], pattern: re.Pattern[str], sought: Set[str], texts: Iterable[str]
    ) -> None:
        self._special = special
        self._pattern = pattern
        self._sought = sought
        used = set("".join(special))
        self._plain = next(c for c in chain(_ASCII_STAND_INS, map(chr, _OTHER_STAND_INS)) if c not in used)
        self._other = next(c for c in map(chr, _OTHER_STAND_INS) if c not in used)
        self._stand_ins = {token[0]: self._stand_in(token[0]) for token in special}
        beginnings = _beginnings(special)

        def open_ends(text: str) -> set[str]:
            return {text[start:] for start, first in enumerate(text) if first in self._stand_ins} & beginnings

        # What the template looks for, such as `</think>`, has to stay for it to take the same turns.
        harmless = sorted(text for text in sought if not pattern.search(text) and not open_ends(text))
        swaps = [(text, self._swap(text)) for text in sorted(harmless, key=len, reverse=True)]
        self._kept = [(text, swapped) for text, swapped in swaps if swapped != text]

        ends = {end for text in texts for end in open_ends(text) if end not in special}
        self._rests = tuple({token[len(end) :] for end in ends for token in special if token.startswith(end)})
        """What would complete a special token after a text of the template's, as `/s>` after `<`."""
        self._rest_beginnings = _beginnings(self._rests)

    def defuse(self, conversation: Conversation) -> Conversation:
        # Roles and variables are what a template means to build markers from, so they may complete one.
        variables = conversation.chat_template_kwargs
        return conversation._replace(
            messages=[{**self._data(m), "role": self._text(m["role"])} for m in conversation.messages],
            tools=self._data(conversation.tools),
            documents=self._data(conversation.documents),
            chat_template_kwargs=variables
            and {name: self._text(v) if isinstance(v, str) else self._data(v) for name, v in variables.items()},
        )

    def find(self, text: str) -> list[Marker]:
        return [Marker(*match.span(), self._special[match[0]]) for match in self._pattern.finditer(text)]

    def _data(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._text(self._completing_nothing(value) if self._rests else value)
        if kind is list:
            return [self._data(item) for item in value]
        if kind is not dict:
            return value
        defused: dict[str, Any] = {}
        for key, item in value.items():
            key = self._data(key)
            defused[f"{key}{len(defused)}" if key in defused else key] = self._data(item)
        return defused

    def _completing_nothing(self, text: str) -> str:
        solid = text.strip()
        if (solid in self._rest_beginnings or solid.startswith(self._rests)) and text not in self._sought:
            return text.replace(solid[0], self._stand_in(solid[0]), 1)
        return text

    def _text(self, text: str) -> str:
        defused = self._swap(text)
        if defused != text:
            for literal, swapped in self._kept:
                if literal in text:
                    defused = defused.replace(swapped, literal)
        return defused

    def _swap(self, text: str) -> str:
        for first, stand_in in self._stand_ins.items():
            text = text.replace(first, stand_in)
        return text

    def _stand_in(self, character: str) -> str:
        """JSON escapes it just when it would escape the character, so lengths stay the same."""
        return self._plain if character.isascii() else self._other


def lines_up(markers: list[Marker], defused: str, text: str) -> bool:
    """Whether the markers of the defused prompt are at the same places in the real one."""
    return len(defused) == len(text) and all(defused[start:end] == text[start:end] for start, end, _ in markers)


def cut_at(markers: Iterable[Marker], text: str) -> list[str | int]:
    """The text, with each marker as its id."""
    pieces: list[str | int] = []
    position = 0
    for start, end, token_id in markers:
        pieces += (text[position:start], token_id)
        position = end
    return [*pieces, text[position:]]


def _beginnings(texts: Iterable[str]) -> set[str]:
    return {text[:end] for text in texts for end in range(1, len(text) + 1)}

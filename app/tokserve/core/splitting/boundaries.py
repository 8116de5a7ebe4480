"""How good a place each position of a text is for a cut."""

from enum import IntEnum
from functools import cache
from typing import TypeAlias

import numpy as np
import regex
from numpy.typing import NDArray

from tokserve.core.rows import ranges

Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]


class Level(IntEnum):
    """What ends at a position, from the worst place for a cut to the best."""

    CODE_POINT = 0
    GRAPHEME = 1
    PAUSE = 2
    """A comma or the like with no space after it; also a space, whose word would rather keep it."""
    WORD = 3
    LINE = 4
    FULL_STOP = 5
    """One that may belong to an abbreviation."""
    SENTENCE = 6
    SENTENCE_AND_LINE = 7
    PARAGRAPH = 8
    BLOCK = 9
    """This and the next five: an indented block of code, the outermost last."""
    SECTION = 15
    """A top-level block of code. This and the next five: the section of a Markdown heading, the outermost last."""


_OTHER, _DIGIT, _LOWER, _UPPER, _PAUSE, _CLOSER, _WIDE_STOP, _WIDE_DOT, _STOP = range(9)
_JOINING, _SPACE, _RETURN, _NEWLINE = range(9, 13)

# A character has the last kind that it matches.
_KINDS = {
    _DIGIT: r"\p{Nd}",
    _LOWER: r"\p{Ll}",
    _UPPER: r"\p{Lu}",
    _PAUSE: r"[\p{Terminal_Punctuation}\u200b\u0f0b—]",
    _CLOSER: r"""[\p{Pe}\p{Pf}"'*]""",
    _WIDE_STOP: r"\p{Sentence_Terminal}",  # such as 。, which needs no space after it
    _WIDE_DOT: r"\p{Sentence_Break=ATerm}",  # such as ．, which is also a decimal point
    _STOP: r"[.!?…]",
    _JOINING: r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}\p{GCB=Prepend}\p{GCB=RI}\p{GCB=L}\p{GCB=V}\p{GCB=T}]",
    _SPACE: r"[^\P{White_Space}\xa0\u2007\u202f]",
    _RETURN: r"\r",
    _NEWLINE: r"[\n\v\f\x85\u2028\u2029]",
}
_PLANES_WITH_KINDS = (range(0x20000), range(0xE0000, 0xE1000))

_GRAPHEME = regex.compile(r"\X")
# The library looks back over a whole run of flags at each of them, so it gets a text in small windows.
_GRAPHEME_WINDOW = 256

_BLOCK = 2**17
_CONTEXT = 256
_MOST_CLOSERS = 3


class Boundaries:
    """The level of each position, from 0 to the length of the text. Searches include both their ends."""

    __slots__ = ("best", "levels")

    def __init__(self, text: str) -> None:
        self.best: int = Level.PARAGRAPH
        """The highest level in use, which the end of the text has."""
        self.levels = bytearray(len(text) + 1)
        levels = np.frombuffer(self.levels, np.uint8)
        kinds = np.empty(len(text), np.uint8)
        for start in range(0, len(text), _BLOCK):
            before = min(start, _CONTEXT)
            around = kind_table().take(_code_points(text[start - before : start + _BLOCK + _CONTEXT]))
            block = slice(before, before + min(_BLOCK, len(text) - start))
            kinds[start : start + _BLOCK] = around[block]
            levels[:-1][start : start + _BLOCK] = _levels(around)[block]
        _close_graphemes(levels[:-1], kinds, text)
        levels[-1] = Level.PARAGRAPH

    def first(self, level: int, low: int, high: int) -> int | None:
        """The first position of at least this level."""
        found = None
        for each in range(level, self.best + 1):
            if (position := self.levels.find(each, low, high + 1)) >= 0:
                found = high = position
        return found

    def last(self, level: int, low: int, high: int) -> int | None:
        """The last position of at least this level."""
        found = None
        for each in range(level, self.best + 1):
            if (position := self.levels.rfind(each, low, high + 1)) >= 0:
                found = low = position
        return found


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def _text_of(points: NDArray[np.uint32]) -> str:
    return points.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def kind_table() -> Bytes:
    table = np.full(0x110000, _OTHER, np.uint8)
    for plane in _PLANES_WITH_KINDS:
        characters = _text_of(np.arange(plane.start, plane.stop, dtype=np.uint32))
        for kind, pattern in _KINDS.items():
            for run in regex.finditer(pattern + "+", characters):
                table[plane.start + run.start() : plane.start + run.end()] = kind
    return table


def _levels(kinds: Bytes) -> Bytes:
    """The level of the position before each character, and after the last, as if each were a grapheme."""
    levels = np.full(len(kinds) + 1, Level.GRAPHEME, np.uint8)
    space = kinds >= _SPACE
    # Arithmetic, because assigning through a mask is ten times as slow.
    levels[1:] += space | (kinds == _PAUSE)
    np.maximum(levels[:-1], space * np.uint8(Level.WORD), out=levels[:-1])

    wide_stop = _through_closers((kinds == _WIDE_STOP) | _ending_dots(kinds), kinds)
    stop = _through_closers(kinds == _STOP, kinds) | wide_stop
    levels[1:-1][wide_stop[:-1] & ~stop[1:] & (kinds[1:] != _PAUSE)] = Level.SENTENCE
    _raise_white_space(levels, kinds, space, stop)
    return levels


def _ending_dots(kinds: Bytes) -> Flags:
    """The wide dots that end a sentence by Unicode's UAX #29: not those of ３．１４, ａ．ｊｐ or Ｕ．Ｓ."""
    dots: Flags = kinds == _WIDE_DOT
    if dots.any():
        dots[:-1] &= (kinds[1:] != _DIGIT) & (kinds[1:] != _LOWER)
        dots[1:-1] &= (kinds[2:] != _UPPER) | ((kinds[:-2] != _UPPER) & (kinds[:-2] != _LOWER))
    return dots


def _through_closers(stop: Flags, kinds: Bytes) -> Flags:
    """Extends each stop over the quotes and brackets that follow it."""
    closer = kinds[1:] == _CLOSER
    for _ in range(_MOST_CLOSERS):
        stop[1:] |= stop[:-1] & closer
    return stop


def _raise_white_space(levels: Bytes, kinds: Bytes, space: Flags, stop: Flags) -> None:
    """Marks the runs of white space that end more than a word.

    A run has its level from its start to its last newline or, with none, up to its last space. So indentation, and
    the space that most tokenizers join to the next word, stay with what follows.
    """
    padded = np.concatenate([[False], space, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    starts, ends = edges[::2], edges[1::2]
    newline = kinds >= _RETURN
    newline[:-1] &= (kinds[:-1] != _RETURN) | (kinds[1:] != _NEWLINE)
    newlines = np.flatnonzero(newline)
    lines = np.bincount(starts.searchsorted(newlines, "right") - 1, minlength=len(starts))
    stopped = stop.take(starts - 1, mode="clip")

    chosen = np.flatnonzero(stopped | (lines > 0))
    if not len(chosen):
        return
    starts, ends, lines, stopped = starts[chosen], ends[chosen], lines[chosen], stopped[chosen]
    broken = lines > 0
    third_last, second_last, last = (kinds.take(starts - back, mode="clip") for back in (3, 2, 1))
    # As in "e.g. this", "J. Doe" and "Dr. No".
    initial = ((second_last == _UPPER) & (third_last >= _SPACE)) | ((second_last == _LOWER) & (third_last == _UPPER))
    doubtful = (last == _STOP) & (initial | (~broken & (kinds.take(ends, mode="clip") == _LOWER)))

    level = np.full(len(starts), Level.LINE, np.uint8)
    level[stopped] = Level.SENTENCE
    level[stopped & broken] = Level.SENTENCE_AND_LINE
    level[doubtful] = Level.FULL_STOP
    level[lines > 1] = Level.PARAGRAPH
    ends[broken] = newlines[lines.cumsum()[broken] - 1] + 2
    levels[ranges(starts, ends - starts)] = level.repeat(ends - starts)


def _close_graphemes(levels: Bytes, kinds: Bytes, text: str) -> None:
    """Lowers the positions inside graphemes."""
    if "\r\n" in text:
        points = _code_points(text)
        levels[1:][(points[:-1] == ord("\r")) & (points[1:] == ord("\n"))] = Level.CODE_POINT
    joining = kinds == _JOINING
    if not joining.any():
        return
    # Two other characters never join, so the slow search needs only these and their neighbours.
    may_join = joining.copy()
    may_join[1:] |= joining[:-1]
    involved = may_join.copy()
    involved[:-1] |= joining[1:]
    levels[involved] *= _grapheme_starts(_text_of(_code_points(text)[involved])) | ~may_join[involved]


def _grapheme_starts(text: str) -> Flags:
    starts = np.zeros(len(text) + 1, np.bool_)
    position, size = 0, _GRAPHEME_WINDOW
    while position < len(text):
        starts[position] = True
        window = text[position : position + size]
        found = _GRAPHEME.findall(window) if size == _GRAPHEME_WINDOW else [_GRAPHEME.match(window, concurrent=True)[0]]
        ends = position + np.cumsum(list(map(len, found)))
        whole = ends[ends < position + size]  # what reaches the end of the window may go on
        starts[whole] = True
        position, size = (int(whole[-1]), _GRAPHEME_WINDOW) if len(whole) else (position, 4 * size)
    return starts[:-1]

"""The start or the end of a text, as much as fits a number of tokens when it is encoded alone."""

from functools import cache

from tokserve.core.options import Side
from tokserve.core.splitting.boundaries import Boundaries, Level
from tokserve.core.splitting.measuring import Count, Locate, Ruler, longest

_MARGIN = 256
"""In characters: the context in which a cut is judged."""
_WORTH_OF_A_GRAPHEME = 8
"""The most tokens that may go unused so that a grapheme stays whole."""
_FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))


def clip(text: str, tokens: int, room: int, side: Side, locate: Locate, count: Count) -> tuple[int, int, int]:
    """The start, end and count of what is kept of a text with more `tokens` than `room`. `side` is cut off."""

    def span(length: int) -> tuple[int, int]:
        return (0, length) if side == "right" else (len(text) - length, len(text))

    @cache
    def measure(length: int) -> int:
        return count([text[slice(*span(length))]])[0] if length else 0

    # Offsets can cost far more than ids, so only the part near the kept end is located.
    size = len(text) * room // tokens * 9 // 8 + 2 * _MARGIN
    while True:
        size = min(size, len(text))
        lengths = _kept_lengths(Ruler(text[slice(*span(size))], locate), size, room, side)
        if size == len(text) or lengths[-1] + _MARGIN <= size:
            break
        size *= 2

    length = next((length for length in lengths if measure(length) == room), None)
    if length is None:
        length = longest(measure, room, lengths[-1], len(text), stop_when_full=True)
    whole = _without_part_of_a_grapheme(text, length, side)
    if whole and room - _WORTH_OF_A_GRAPHEME <= measure(whole) <= room:
        length = whole
    return (*span(length), measure(length))


def _kept_lengths(ruler: Ruler, size: int, room: int, side: Side) -> tuple[int, int]:
    """How much text the outermost tokens cover, without and with the gap before the next token."""
    if side == "right":
        widest = ruler.reach(0, room)
        return min(ruler.after(0, room), widest), widest
    widest = size - ruler.reach_back(size, room)
    return min(size - ruler.before(size, room), widest), widest


def _without_part_of_a_grapheme(text: str, length: int, side: Side) -> int | None:
    cut = length if side == "right" else len(text) - length
    if text[max(0, cut - 1) : cut + 1].isascii() and not text.startswith("\n", cut):
        return length
    origin = max(0, cut - _MARGIN)
    # Flags pair up from the start of their run, which may lie before the margin.
    origin -= (origin - len(text[:origin].rstrip(_FLAG_HALVES))) % 2
    around = text[origin : cut + _MARGIN]
    boundaries = Boundaries(around)
    if side == "right":
        found = boundaries.last(Level.GRAPHEME, 1, cut - origin)
        return None if found is None else origin + found
    found = boundaries.first(Level.GRAPHEME, cut - origin, len(around) - 1)
    return None if found is None else len(text) - origin - found

"""How many tokens a slice of a text has: estimated from the text's own tokens, and counted by encoding it alone.

The two differ, as a slice can begin or end inside a word and as offsets can have gaps, repeats and errors. So an
estimate only ever proposes a cut.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tokserve.core.rows import Spans

Locate: TypeAlias = Callable[[str], Spans]
"""The spans of a text's tokens."""
Count: TypeAlias = Callable[[list[str]], list[int]]
"""The number of tokens in each text, with nothing added."""

# In blocks, memory stays small for every engine, and an error in the offsets ends with its block.
_BLOCK = 2**15
_UNSETTLED = 2**8
"""At the end of a block, the characters whose tokens may depend on what follows."""

_MOST_REMEMBERED = 2**15


class Ruler:
    """Where the tokens of a text lie. `progress` hears how many there are so far, and may refuse to go on."""

    __slots__ = ("_ends", "_size", "_starts")

    def __init__(self, text: str, locate: Locate, progress: Callable[[int], object] = lambda tokens: None) -> None:
        self._size = len(text)
        self._starts, self._ends = array("i"), array("i")
        position = 0
        while position < len(text):
            block = text[position : position + _BLOCK]
            spans = np.maximum.accumulate(np.minimum(locate(block), len(block)), dtype=np.intc)
            settled = len(block)
            if position + settled < len(text):
                settled = _seam(block, spans)
                spans = spans[: spans[:, 1].searchsorted(settled, "right")]
            self._starts.frombytes((spans[:, 0] + position).tobytes())
            self._ends.frombytes((spans[:, 1] + position).tobytes())
            position += settled
            progress(len(self))

    def __len__(self) -> int:
        return len(self._ends)

    def between(self, start: int, end: int) -> int:
        """How many tokens the slice touches."""
        return max(0, bisect_left(self._starts, end) - bisect_right(self._ends, start))

    def after(self, start: int, tokens: int) -> int:
        """Where that many tokens from `start` end."""
        last = bisect_right(self._ends, start) + tokens - 1
        return start if tokens <= 0 else self._ends[last] if last < len(self._ends) else self._size

    def reach(self, start: int, tokens: int) -> int:
        """How far a slice from `start` can go without touching more than that many tokens."""
        beyond = bisect_right(self._ends, start) + max(tokens, 0)
        return self._starts[beyond] if beyond < len(self._starts) else self._size

    def before(self, end: int, tokens: int) -> int:
        """Where that many tokens, at least one, up to `end` begin."""
        first = bisect_left(self._starts, end) - tokens
        return self._starts[first] if first >= 0 else 0

    def reach_back(self, end: int, tokens: int) -> int:
        """How early a slice up to `end` can begin without touching more than that many tokens."""
        beyond = bisect_left(self._starts, end) - tokens - 1
        return self._ends[beyond] if beyond >= 0 else 0


def _seam(block: str, spans: Spans) -> int:
    """Where the next block begins: between words if possible, or else between tokens."""
    earliest, latest = _BLOCK // 2, _BLOCK - _UNSETTLED
    seam = space if (space := block.rfind(" ", earliest, latest)) >= 0 else latest
    following = spans[:, 1].searchsorted(seam, "right")
    return int(spans[following, 0]) if following < len(spans) and earliest <= spans[following, 0] < seam else seam


class Meter:
    """Says whether slices fit, at first by guessing, so that many can be encoded in one call afterwards."""

    __slots__ = ("_count", "_guesses", "_known", "_ruler", "_text", "guessed_characters")

    def __init__(self, text: str, ruler: Ruler, count: Count) -> None:
        self._text = text
        self._ruler = ruler
        self._count = count
        self._known: dict[tuple[int, int], int] = {}
        self._guesses: list[tuple[tuple[int, int], int, bool]] = []
        self.guessed_characters = 0

    @property
    def guesses(self) -> int:
        return len(self._guesses)

    def fits(self, start: int, end: int, room: int) -> bool:
        """The truth if it is known, or else a guess that `settle` will check."""
        span = start, end
        if (tokens := self._known.get(span)) is not None:
            return tokens <= room
        guess = self._ruler.between(start, end) <= room
        self._guesses.append((span, room, guess))
        self.guessed_characters += end - start
        return guess

    def settle(self) -> int:
        """Checks the guesses so far, and returns how many came before the first wrong one."""
        guesses, self._guesses, self.guessed_characters = self._guesses, [], 0
        self.learn([span for span, _, _ in guesses])
        wrong = (index for index, (span, room, guess) in enumerate(guesses) if (self._known[span] <= room) != guess)
        return next(wrong, len(guesses))

    def count(self, start: int, end: int) -> int:
        """Never a guess."""
        if (start, end) not in self._known:
            self.learn([(start, end)])
        return self._known[start, end]

    def learn(self, spans: list[tuple[int, int]]) -> None:
        if new := [span for span in dict.fromkeys(spans) if span not in self._known]:
            self._known.update(zip(new, self._count([self._text[start:end] for start, end in new]), strict=True))

    def tidy(self) -> None:
        """Bounds the memory. Between calls, nothing is forgotten."""
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()


def longest(count: Callable[[int], int], room: int, guess: int, most: int, *, stop_when_full: bool = False) -> int:
    """A length up to `most` whose count fits the room while the next one's does not; 0 if none is found.

    It tries no length above the guess, or twice one that fits, so the cost does not depend on `most`.
    """
    fitting, failing = 0, most + 1
    length, boldness = max(1, min(guess, most)), 1
    while failing - fitting > 1:
        tokens = count(length)
        if stop_when_full and tokens == room:
            return length
        fitting, failing = (length, failing) if tokens <= room else (fitting, length)
        if fitting and failing <= most:
            length = (fitting + failing) // 2
        else:
            step = boldness * max(1, length * abs(room - tokens) // max(tokens, 1))
            length = min(length + step, 2 * length, most) if fitting else max(length - step, length // 2)
            boldness *= 2
    return fitting

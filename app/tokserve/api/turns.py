"""Shares the event loop between the work that runs on it and the probes, which must get in between."""

import asyncio
import heapq
import itertools
from collections.abc import Callable
from functools import partial
from time import monotonic

_FULL_SECONDS = 0.004
# A probe takes this many turns to be accepted, read and answered. They are left free after each full one.
_FREE_TURNS = 5
# In the line, a piece of work lets quicker ones pass for this many times its own length, but not for ever.
_PATIENCE, _MOST_PATIENT_SECONDS = 500, 1.0
_READING_SECONDS_PER_BYTE = 15e-9

APP_SECONDS = 0.0005
"""What FastAPI takes for a request."""


def seconds_for_body(size: int) -> float:
    """A guess at a request's time on the event loop, before its body is parsed."""
    return size * _READING_SECONDS_PER_BYTE


class Turns:
    """Once a turn of the event loop has had its fill of work, the rest waits in line, the quickest first."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._spent = 0.0
        self._line: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = itertools.count()
        self.has_room = True
        """Whether work may run at once."""
        self.last_full = 0.0
        """When a turn last had its fill, by `monotonic`."""

    def spend(self, seconds: float) -> None:
        """Counts work that was done on the event loop."""
        if not self._spent:
            self._loop.call_soon(self._begin)
        self._spent += seconds
        if self._spent > _FULL_SECONDS:
            self.has_room = False

    def join(self, seconds: float, work: Callable[[], None]) -> None:
        """For when there is no room. `work` is called in a later turn, and must `spend` its time."""
        due = monotonic() + min(_PATIENCE * seconds, _MOST_PATIENT_SECONDS)
        heapq.heappush(self._line, (due, next(self._numbers), work))

    async def wait(self, seconds: float) -> None:
        """Returns when the caller may do work of about this length."""
        if not self.has_room:
            turn: asyncio.Future[None] = self._loop.create_future()
            self.join(seconds, partial(self._wake, turn, seconds))
            await turn

    def _wake(self, turn: asyncio.Future[None], seconds: float) -> None:
        if not turn.cancelled():
            turn.set_result(None)
            self.spend(seconds + APP_SECONDS)  # in advance, or the whole line would be woken at once

    def _begin(self, free_turns: int = _FREE_TURNS) -> None:
        if free_turns and not self.has_room:
            self.last_full = monotonic()
            self._loop.call_soon(self._begin, free_turns - 1)
            return
        self._spent, self.has_room = 0.0, True
        while self._line and self.has_room:
            heapq.heappop(self._line)[2]()

"""Bounds on the time and the size of one request's renderings."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from time import thread_time
from typing import Any

from tokserve.cost import Budget
from tokserve.errors import Code, RequestError, TooLarge

MOST_SECONDS = 10.0
METER = "tokserve meter"
"""The variable that holds it. This is no identifier, so no template can name it."""

_STEPS_BETWEEN_CHECKS = 64
_CHARACTERS_BETWEEN_CHECKS = 2**16
_MEMORY_PER_CHARACTER = 16


class Meter:
    """A short rendering ends before the first check, and so never reads a clock."""

    __slots__ = ("_allowed", "_budget", "_next_check", "_now", "_started", "generated", "pieces", "steps")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._allowed = 2**12
        self._next_check = _STEPS_BETWEEN_CHECKS
        self._started: float | None = None
        self._now: datetime | None = None
        self.steps = 0
        """The turns of all loops."""
        self.pieces: list[str] = []
        """What the latest rendering has written."""
        self.generated: list[tuple[int, str]] = []
        """Its `{% generation %}` blocks, each with the number of pieces before it."""

    def now(self) -> datetime:
        """Read once, so that the renderings agree."""
        self._now = self._now or datetime.now()
        return self._now

    def loop(self, items: Any) -> Iterable[Any]:
        """The items, counted as they go by."""
        if type(items) is not list or len(items) > _STEPS_BETWEEN_CHECKS:
            return self._each(items)
        self.steps += len(items)
        if self.steps > self._next_check:
            self._check_time()
        return items

    def allow(self, size: int) -> None:
        """Declare a text of `size` characters."""
        # A small server's limit must not refuse a template's own preamble.
        limit = max(2 * self._budget.limits.max_body_bytes, 2**16)
        if size > limit:
            what, remedy = "The number of characters that the chat template writes", "Send a shorter conversation."
            raise TooLarge(what, size, "twice max_body_bytes", limit, remedy, "messages")
        self._budget.check_memory(_MEMORY_PER_CHARACTER * size)
        self._allowed = max(self._allowed, min(size + _CHARACTERS_BETWEEN_CHECKS, limit))

    def join(self, pieces: Iterable[str], kept: list[str]) -> str:
        size, allowed = 0, self._allowed
        for piece in pieces:
            kept.append(piece)
            size += len(piece)
            if size > allowed:
                self.allow(size)
                allowed = self._allowed
        return "".join(kept)

    def _each(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.steps += 1
            if self.steps > self._next_check:
                self._check_time()
            yield item

    def _check_time(self) -> None:
        self._next_check = self.steps + _STEPS_BETWEEN_CHECKS
        if self._started is None:
            self._started = thread_time()
        elif thread_time() - self._started > MOST_SECONDS:
            message = f"The chat template was stopped after {MOST_SECONDS:g} seconds. Send fewer messages or tools."
            raise RequestError(Code.CHAT_TEMPLATE, message, "messages")

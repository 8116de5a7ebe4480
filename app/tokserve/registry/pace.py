"""Keeps callers who ask in turn for more tokenizers than may stay loaded from taking a busy worker for themselves."""

import contextlib
import threading
from collections.abc import Iterator
from time import monotonic, process_time, sleep, thread_time

_REST_PER_SECOND = 19
"""So that these loads get a twentieth of the time."""
_BUSY_CORES = 0.75
_POLL_SECONDS = 0.02


class Pace:
    """Loads take turns, and while the process is busy there is a rest after each. None waits over `longest_wait`."""

    def __init__(self, longest_wait: float) -> None:
        self._longest_wait = longest_wait
        self._lock = threading.Lock()
        self._begin_rest(0)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        deadline = monotonic() + self._longest_wait
        has_lock = self._lock.acquire(timeout=self._longest_wait)
        while self._is_resting() and monotonic() < deadline:
            sleep(_POLL_SECONDS)
        started = thread_time()
        try:
            yield
        finally:
            self._begin_rest(_REST_PER_SECOND * (thread_time() - started))
            if has_lock:
                self._lock.release()

    def _begin_rest(self, seconds: float) -> None:
        self._rest = monotonic(), process_time(), seconds

    def _is_resting(self) -> bool:
        began, cpu_before, seconds = self._rest
        rested = monotonic() - began
        return rested < seconds and process_time() - cpu_before > _BUSY_CORES * rested

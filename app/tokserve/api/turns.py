"""Shares the event loop between the work that runs on it and the probes, which must get in between."""

import asyncio
from time import monotonic

from tokserve.api.errors import overloaded

_FULL_SECONDS = 0.003
# Long enough for a probe to be accepted, read and answered, which takes several turns.
_PAUSE_SECONDS = 0.001
# The server's shortcut goes on for longer, because its only way to wait is to hand a request to the app.
_CROWDED_SECONDS = 0.02
_CROWD = 24


class Turns:
    """Once a turn of the event loop has had its fill of work, the rest waits in line."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._spent = 0.0
        self._line = asyncio.Lock()
        self._waiting = 0
        self._since_pause = 0.0
        self.last_full = 0.0
        """When a turn last had its fill, by `monotonic`."""

    @property
    def crowded(self) -> bool:
        return self._spent > _CROWDED_SECONDS or self._waiting > _CROWD

    def spend(self, seconds: float) -> None:
        """Counts work that was done on the event loop."""
        if not self._spent:
            asyncio.get_running_loop().call_soon(self._begin)
        self._spent += seconds
        self._since_pause += seconds

    async def wait(self) -> None:
        """Returns when the caller may do a piece of work."""
        if not self._waiting and self._spent <= _FULL_SECONDS:
            return
        self._waiting += 1
        try:
            async with asyncio.timeout(self._timeout), self._line:
                if self._since_pause > _FULL_SECONDS:
                    await asyncio.sleep(_PAUSE_SECONDS)
                    self._since_pause = 0.0
                else:
                    await asyncio.sleep(0)
        except TimeoutError:
            raise overloaded() from None
        finally:
            self._waiting -= 1

    def _begin(self) -> None:
        if self._spent > _FULL_SECONDS:
            self.last_full = monotonic()
        self._spent = 0.0

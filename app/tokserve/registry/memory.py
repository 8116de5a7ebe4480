"""Whether a step of a load fits in memory. A Rust library that cannot allocate aborts the whole process."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from tokserve import machine
from tokserve.errors import Code, RequestError
from tokserve.settings import MIB

_STATUS = Path("/proc/self/status")
_KEPT_FOR_REQUESTS = 1 / 8


def free_memory(workers: int) -> int:
    """What this worker may still take for tokenizers, under the tightest of its limits."""
    share = machine.memory_per_worker(workers)
    if sys.platform != "linux":
        return share
    import resource

    limits = {
        "VmRSS:": share,
        "VmSize:": resource.getrlimit(resource.RLIMIT_AS)[0],
        "VmData:": resource.getrlimit(resource.RLIMIT_DATA)[0],
    }
    lines = (line.split() for line in _STATUS.read_text().splitlines())
    left = [limits[words[0]] - 1024 * int(words[1]) for words in lines if words and limits.get(words[0], 0) > 0]
    return min(left) - int(share * _KEPT_FOR_REQUESTS)


class Memory:
    """`make_room` unloads what may be unloaded, and says whether there was any."""

    def __init__(self, workers: int, make_room: Callable[[], bool]) -> None:
        self._workers = workers
        self._make_room = make_room
        self._changed = threading.Condition()
        self._reserved = 0

    @contextlib.contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Waits for other loads while they are in the way, and refuses if there is no room without them."""
        with self._changed:
            while size + self._reserved > (free := self._free(size + self._reserved)):
                if self._reserved:
                    self._changed.wait()
                elif not self._make_room():
                    message = (
                        f"It needs about {size // MIB} MiB of memory, and the worker has {max(free, 0) // MIB} MiB "
                        "left for tokenizers. Raise the memory limit, or keep fewer loaded with --max-loaded."
                    )
                    raise RequestError(Code.TOKENIZER_UNAVAILABLE, message, "tokenizer")
            self._reserved += size
        try:
            yield
        finally:
            with self._changed:
                self._reserved -= size
                self._changed.notify_all()

    def _free(self, wanted: int) -> int:
        if free_memory(self._workers) < wanted:  # only then, since no thread can allocate meanwhile
            machine.return_free_memory()
        return free_memory(self._workers)

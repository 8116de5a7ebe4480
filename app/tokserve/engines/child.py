"""An object that lives in a child process, where what it does cannot hold the server's GIL."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

from tokserve import machine
from tokserve.errors import LoadError
from tokserve.machine import lower_thread_priority

IDLE_SECONDS = 60.0


class ChildEnded(Exception):
    """The process ended before it answered."""


class Child:
    """The process starts at the first call, inside `starting()`, and makes its object with `make`.

    It ends when it has been idle for a minute, and starts again at the next call. It serves one call at a time.
    """

    def __init__(
        self, make: Callable[[], Any], starting: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext
    ) -> None:
        self._make = make
        self._starting = starting
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            if self._process:
                with contextlib.suppress(ChildEnded):
                    return self._ask((method, arguments))
            with self._starting():
                self._start()
            return self._ask((method, arguments))

    def close(self) -> None:
        if self._process:
            self._end()
            self._process = None

    def _start(self) -> None:
        # -P: a module in the working folder must not shadow a library.
        command = [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"]
        self._process = process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._end = weakref.finalize(self, _end, process)
        threading.Thread(target=process.wait, name="child", daemon=True).start()  # or it would stay a zombie
        try:
            self._ask((self._make, IDLE_SECONDS))
        except BaseException:
            self.close()
            raise

    def _ask(self, request: Any) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            _send(request, process.stdin)
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            raise ChildEnded(f"status {process.returncode}") from None
        if error:
            raise error
        return result


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):
            pipe.close()


def _send(message: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def serve() -> None:
    """The child's side. It ends with its parent, whose end closes the pipe."""
    lower_thread_priority()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library may print
    with contextlib.suppress(OSError):  # if memory runs out, the kernel is to end this process and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")

    def answer(call: Callable[[], Any], *, send_result: bool = True) -> Any:
        try:
            result = call()
            _send((result if send_result else None, None), answers)
            return result
        except (LoadError, MemoryError) as error:
            _send((None, error), answers)
        except BaseException as error:  # a panic too, whose class cannot be pickled
            _send((None, RuntimeError(f"{type(error).__name__}: {error}")), answers)

    make, idle_seconds = pickle.load(sys.stdin.buffer)
    served = answer(make, send_result=False)
    machine.return_free_memory()
    while True:
        timer = threading.Timer(idle_seconds, os._exit, [0])
        timer.daemon = True
        timer.start()
        method, arguments = pickle.load(sys.stdin.buffer)
        timer.cancel()
        answer(lambda: getattr(served, method)(*arguments))  # noqa: B023  (it is called at once)

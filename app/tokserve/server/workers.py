"""Several worker processes: their supervisor, and the temporary folder through which they share what they must."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading

from uvicorn.config import STARTUP_FAILURE, Config
from uvicorn.supervisors import Multiprocess

from tokserve.errors import ConfigError
from tokserve.logs import log
from tokserve.machine import SHARED_FOLDER_VARIABLE


def supervise(config: Config, listener: socket.socket) -> None:
    """Runs the workers, and replaces any that dies, until told to stop or until one cannot start."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="tokserve-")
    except OSError:
        raise ConfigError("Several workers need a writable temporary folder. Mount /tmp, or set TMPDIR.") from None
    with folder as os.environ[SHARED_FOLDER_VARIABLE]:
        supervisor = _Supervisor(config, sockets=[listener])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise SystemExit(STARTUP_FAILURE)


def stop_with_supervisor() -> None:
    """For a worker to call. Orphans of a killed supervisor would keep the port from its successor."""
    if supervisor := multiprocessing.parent_process():

        def wait() -> None:
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=wait, name="orphan", daemon=True).start()


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        for worker in before:
            # While this copy is open, a worker that dies in mid-ping is waited for as if it were only slow.
            worker.child_conn.close()
        super().keep_subprocess_alive()
        for worker in before:
            if worker not in self.processes:
                log(logging.ERROR, "A worker died, and was replaced", worker=worker.pid, status=worker.exitcode)

    def terminate_all(self) -> None:
        super().terminate_all()
        # Once the workers close theirs too, a new connection is refused rather than left waiting for nobody.
        for listener in self.sockets:
            listener.close()

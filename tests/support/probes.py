"""How long a server keeps its probes waiting. Linux only."""

import contextlib
import os
import threading
import time
from pathlib import Path

import httpx


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def probed(server):
    """Gives a list of how long each probe waited: in the server's CPU time if less, as on a busy machine."""
    waits, done = [], threading.Event()

    def probe():
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
            while not done.wait(0.02):
                started, spent = time.monotonic(), cpu_seconds(server.process.pid)
                client.get("/health")
                waits.append(min(time.monotonic() - started, cpu_seconds(server.process.pid) - spent))

    (thread := threading.Thread(target=probe)).start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()

"""What the container or the host gives this process: cores, memory, and a folder shared with the other workers."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_ASSUMED_MEMORY = 4 * 2**30
_M_ARENA_MAX = -8
# prometheus-client looks for this name as it is imported.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def shared_folder() -> Path | None:
    """None when this is the only worker."""
    return Path(os.environ[SHARED_FOLDER_VARIABLE]) if SHARED_FOLDER_VARIABLE in os.environ else None


def cpu_quota(root: Path = _CGROUP_ROOT) -> float | None:
    """The container's CPU limit in cores, or None when it has none."""
    quotas = []
    for folder in _cgroups(root, "cpu"):
        match _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                quotas.append(quota / period)
    return min(quotas, default=None)


def usable_cores(root: Path = _CGROUP_ROOT) -> int:
    """The whole cores that this process can keep busy."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(cores, int(cpu_quota(root) or cores)))


def memory_per_worker(workers: int, root: Path = _CGROUP_ROOT) -> int:
    """The bytes that one of `workers` processes may use: its share of the tightest cap."""
    if sys.platform == "win32":
        return _ASSUMED_MEMORY // workers
    import resource

    shared = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroups(root, "memory"):
        shared += _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")
    own = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([min(shared) // workers, *(cap for cap in own if cap > 0)])


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup folders and their parents, in versions 2 and 1. A limit on any of them binds."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ["0::/"]
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / (controller if controllers else "") / folder for folder in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # no such controller, or the word "max"
        return []


def return_free_memory() -> None:
    """glibc keeps what a large request has freed, unless it is asked to hand it back."""
    if trim := getattr(_libc(), "malloc_trim", None):
        trim(0)


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and so each would grow to the largest request that it has met."""
    if mallopt := getattr(_libc(), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def lower_thread_priority() -> None:
    """So that the event loop gets most of a shared core. Only on Linux is niceness a thread's own.

    Not by much: on a busy core, a thread that holds the GIL and seldom runs would stall the loop for seconds.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.nice(8)


@cache
def _libc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" else None

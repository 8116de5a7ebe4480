"""The listening socket. It is made before any worker starts, so that a mistake is told once and early callers wait."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokserve.errors import ConfigError
from tokserve.settings import Settings


@contextmanager
def listen(settings: Settings, backlog: int) -> Iterator[tuple[socket.socket, str]]:
    """The socket, and its address for the log."""
    if settings.uds:
        with _unix_listener(Path(settings.uds), backlog) as listener:
            try:
                yield listener, f"unix:{settings.uds}"
            finally:
                Path(settings.uds).unlink(missing_ok=True)
        return
    with _tcp_listener(settings.host.strip("[]"), settings.port, backlog) as listener:
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # an answer that fits the kernel's buffers must be read in time too
            milliseconds = int(min(1000 * settings.limits.body_timeout, 2**30))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port, *_ = listener.getsockname()
        yield listener, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _tcp_listener(host: str, port: int, backlog: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        both = host == "::" and socket.has_dualstack_ipv6()
        listener = socket.create_server((host, port), family=family, backlog=backlog, dualstack_ipv6=both)
    except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
        problem = {
            errno.EADDRINUSE: "The port is in use. Stop the program that has it, or choose another with --port.",
            errno.EACCES: "This user may not use the port. Choose one above 1023 with --port.",
        }.get(getattr(error, "errno", 0), "Give --host an address of this machine, or 0.0.0.0 for all of them.")
        raise ConfigError(f"Cannot listen on {host}, port {port}. {problem}") from None
    # asyncio turns off Nagle's delay only for a socket that says it is TCP.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def _unix_listener(path: Path, backlog: int) -> socket.socket:
    try:
        if path.is_socket() and not _is_answered(path):  # left by a server that was killed
            path.unlink()
        listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=backlog)
    except OSError as error:
        problem = {
            errno.EADDRINUSE: "A file or a running server has that path. Stop it, or choose another with --uds.",
            errno.ENOENT: "Its folder does not exist. Create it.",
        }.get(error.errno or 0, "Give --uds a path of under 100 characters, in a folder that this user may write to.")
        raise ConfigError(f"Cannot listen on {path}. {problem}") from None
    path.chmod(0o666)  # a sidecar's neighbour is often another user; the folder's permissions decide who may call
    return listener


def _is_answered(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(path)) != errno.ECONNREFUSED

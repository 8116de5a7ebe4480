"""uvicorn's HTTP protocol, with one write for each answer and one timer for each connection.

A gateway that has a head cannot try another replica, so a worker that is killed between two writes fails a request.
uvicorn sets a timer after each answer, which is slow, and none for a connection that never finishes its headers.
"""

import asyncio
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

_CLOSE = (b"connection", b"close")


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_since = monotonic()
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["method"] != "HEAD":  # no body follows that head
            self.cycle.__class__ = _OneWriteCycle  # uvicorn has no setting for this class

    def on_response_complete(self) -> None:
        self._idle_since = monotonic()
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def _close_if_idle(self) -> None:
        busy = self.cycle is not None and not self.cycle.response_complete
        left = self.timeout_keep_alive - (0 if busy else monotonic() - self._idle_since)
        if left > 0:
            self._idle_timer: asyncio.TimerHandle = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()


class _OneWriteCycle(RequestResponseCycle):
    """Holds the head until the body comes. All but a whole body of the declared length is left to uvicorn."""

    _head: Any = None

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start" and not self.response_started:
            self._head = message
            return
        head, self._head = self._head, None
        if head is not None:
            if not message.get("more_body") and self._write_whole(head, message.get("body", b"")):
                return
            await super().send(head)
        await super().send(message)

    def _write_whole(self, head: Any, body: bytes) -> bool:
        headers = [*self.default_headers, *head.get("headers", ())]
        if self.disconnected or self.flow.write_paused or (b"content-length", b"%d" % len(body)) not in headers:
            return False
        if _CLOSE in headers:
            self.keep_alive = False
        elif not self.keep_alive:
            headers.append(_CLOSE)
        lines = b"\r\n".join(map(b": ".join, headers))
        if not lines.count(b"\n") == lines.count(b"\r") == len(headers) - 1:
            return False  # uvicorn refuses a line break in a header
        self.response_started = self.response_complete = True
        self.waiting_for_100_continue = False
        self.transport.write(b"".join((STATUS_LINE[head["status"]], lines, b"\r\n\r\n", body)))
        self.message_event.set()
        if not self.keep_alive:
            self.transport.close()
        self.on_response()
        return True

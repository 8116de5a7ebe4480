"""One request and its answer, whichever way it came in."""

import asyncio
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import TypeAlias

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tokserve.api.admission import RequestContext
from tokserve.api.errors import CallerGone
from tokserve.api.runtime import Runtime
from tokserve.service.formats import Document

EXCHANGE = "tokserve.exchange"
"""Where the gate puts the `Exchange` in the scope."""

Headers: TypeAlias = list[tuple[bytes, bytes]]

_PIECE = 2**20


class Exchange:
    __slots__ = ("context", "headers", "request_id", "runtime", "started")

    def __init__(self, runtime: Runtime, headers: dict[bytes, bytes], request_id: bytes) -> None:
        self.started = perf_counter()
        self.runtime = runtime
        self.headers = headers
        self.request_id = request_id
        self.context: RequestContext | None = None

    def new_context(self, chosen: str | None) -> RequestContext:
        """A reload swaps the registry; this request keeps the one that it began with."""
        self.context = RequestContext(self.runtime.registry, self.runtime.admission, chosen)
        return self.context

    def answer_headers(self) -> Headers:
        """Those that every answer has."""
        return [(b"x-request-id", self.request_id)]


def document_headers(document: Document) -> Headers:
    parts, media_type, filename = document
    headers = [(b"content-type", media_type.encode()), (b"content-length", b"%d" % sum(map(len, parts)))]
    if filename:
        headers.append((b"content-disposition", f'attachment; filename="{filename}"'.encode()))
    return headers


class DocumentResponse(Response):
    """Sends a large document in pieces, so that a slow reader makes it wait instead of filling the buffers."""

    def __init__(
        self,
        document: Document,
        status: int = 200,
        headers: Sequence[tuple[bytes, bytes]] = (),
        timeout: float | None = None,
    ) -> None:
        self._parts = document.parts
        self._timeout = timeout
        self.status_code = status
        self.raw_headers = [*document_headers(document), *headers]
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
                await self._send_body(send)
        except TimeoutError:
            raise CallerGone from None
        if self.background:
            await self.background()

    async def _send_body(self, send: Send) -> None:
        if sum(map(len, self._parts)) <= _PIECE:
            await send({"type": "http.response.body", "body": b"".join(self._parts)})
            return
        for piece in _pieces(self._parts):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
            await asyncio.sleep(0)
        await send({"type": "http.response.body"})


def _pieces(parts: list[bytes]) -> Iterator[bytes]:
    return (part[start : start + _PIECE] for part in parts for start in range(0, len(part), _PIECE))

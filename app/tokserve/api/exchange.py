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
from tokserve.errors import Code, RequestError
from tokserve.service.formats import Document
from tokserve.tokenizer import Tokenizer

EXCHANGE = "tokserve.exchange"
"""Where the gate puts the `Exchange` in the scope."""

Headers: TypeAlias = list[tuple[bytes, bytes]]

FINGERPRINT = b"x-tokenizer-fingerprint"
_PIECE = 2**20


class Exchange:
    __slots__ = ("caller", "context", "headers", "request_id", "runtime", "started")

    def __init__(self, runtime: Runtime, headers: dict[bytes, bytes], request_id: bytes) -> None:
        self.started = perf_counter()
        self.runtime = runtime
        self.headers = headers
        self.request_id = request_id
        self.caller = ""
        self.context: RequestContext | None = None

    def new_context(self, chosen: str | None) -> RequestContext:
        """A reload swaps the registry; this request keeps the one that it began with."""
        self.context = RequestContext(self.runtime.registry, self.runtime.admission, chosen)
        return self.context

    def tokenizer(self) -> Tokenizer | None:
        """The one that the request uses, unless it uses none or several."""
        if self.context and len(given := self.context.given) == 1:
            (tokenizer,) = given.values()
            return tokenizer
        return None

    def check_pin(self) -> None:
        """Between the estimate, which finds the tokenizer, and the work."""
        pin = self.headers.get(FINGERPRINT)
        if pin and (tokenizer := self.tokenizer()) and pin.strip(b'"').lower() != tokenizer.fingerprint.encode():
            message = (
                f"The tokenizer {tokenizer.name!r} has the fingerprint {tokenizer.fingerprint}, not the one in "
                "X-Tokenizer-Fingerprint, so its ids may differ. Encode what you stored again, and pin the new one."
            )
            raise RequestError(Code.TOKENIZER_CHANGED, message, "tokenizer")

    def answer_headers(self) -> Headers:
        """Those that the gate adds to every answer."""
        if tokenizer := self.tokenizer():
            return [(b"x-request-id", self.request_id), (FINGERPRINT, tokenizer.fingerprint.encode())]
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

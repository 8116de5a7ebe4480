"""What every request passes, whatever its route: request id, API key, error handling, metrics and the access log."""

import itertools
import logging
import re
import secrets
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tokserve.api.errors import CallerGone, ErrorFormat, WrongMethod, error_headers, native_error
from tokserve.api.exchange import EXCHANGE, DocumentResponse, Exchange, Headers
from tokserve.api.routes import ERROR_FORMATS, ROUTERS, is_public
from tokserve.api.runtime import Runtime
from tokserve.errors import Code, RequestError, is_panic
from tokserve.keys import caller_of
from tokserve.logs import describe_fault, log
from tokserve.service.formats import JSON, Document, to_json

_SAFE_REQUEST_ID = re.compile(rb"[\w.:=/+@;-]{1,200}")
# For the label of a request that is refused before it is routed.
_FIXED_PATHS = {
    path for router in ROUTERS for route in router.routes if "{" not in (path := getattr(route, "path", "{"))
}
_CLIENT_CLOSED = 499  # nginx's number for it; only the metrics and the log see it


class Gate:
    """The steps, in their order. `GateMiddleware` takes them for the app, and the server's shortcut for itself."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._id_format = secrets.token_hex(8).encode() + b"%016x"
        self._id_numbers = itertools.count()

    def begin(self, headers: dict[bytes, bytes]) -> Exchange:
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _SAFE_REQUEST_ID.fullmatch(request_id):
            request_id = self._id_format % next(self._id_numbers)
        return Exchange(self.runtime, headers, request_id)

    def check_key(self, exchange: Exchange, path: str) -> None:
        if (callers := self.runtime.access.callers) is not None and not is_public(path):
            exchange.caller = caller_of(exchange.headers, callers)

    def refusal(self, exchange: Exchange, fault: BaseException, path: str) -> tuple[Document, int, Headers]:
        """The answer to a request that failed, with its status and further headers."""
        error = _as_request_error(fault, exchange.request_id)
        self.runtime.metrics.refused(error.code)
        status, body = _error_format(path)(error)
        return Document([to_json(body)], JSON), status, error_headers(error)

    def end(self, exchange: Exchange, method: str, route: str, status: int, client: tuple[str, int] | None) -> None:
        """`route` is the pattern, and the tokenizer's name the declared one: nothing that a caller chooses freely."""
        seconds = perf_counter() - exchange.started
        tokenizer, tokens = (exchange.context.used, exchange.context.tokens) if exchange.context else ("", 0)
        tokens = tokens if status == 200 else 0
        self.runtime.metrics.answered((route, tokenizer, status, exchange.caller), seconds, tokens)
        if tracer := self.runtime.tracer:
            facts = {
                "tokenizer": tokenizer,
                "engine": used.engine.name if (used := exchange.tokenizer()) else "",
                "tokens": tokens,
                "queue_seconds": exchange.context.queued if exchange.context else 0.0,
                "caller": exchange.caller,
            }
            tracer.record(exchange.headers, method, route, status, seconds, facts)
        if self.runtime.settings.access_log:
            log(
                logging.INFO,
                "Request",
                method=method,
                route=route,
                tokenizer=tokenizer or None,
                status=status,
                ms=round(seconds * 1000, 2),
                tokens=tokens,
                caller=exchange.caller or None,
                client=client and client[0],
                request_id=exchange.request_id.decode(),
            )


class GateMiddleware:
    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app = app
        self._gate = gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        gate = self._gate
        gate.runtime.start()  # FastAPI runs no lifespan for a mounted app
        exchange = scope[EXCHANGE] = gate.begin(_joined_headers(scope))
        path, status = _route_path(scope), 0

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *exchange.answer_headers()]
            await send(message)

        if not path:  # a gateway's prefix without its slash
            scope["path"] += "/"
        try:
            gate.check_key(exchange, path)
            await self._route(scope, receive, send_marked)
        except CallerGone:
            status = _CLIENT_CLOSED
        except BaseException as fault:
            if _is_handled_by_the_app(fault, scope):
                status = 500
                raise
            refusal = DocumentResponse(*gate.refusal(exchange, fault, path))
            if not status:  # once an answer has begun, the error can only be counted
                await refusal(scope, receive, send_marked)
        finally:
            route = getattr(scope.get("route"), "path_format", path if path in _FIXED_PATHS else "other")
            gate.end(exchange, scope["method"], route, status or _CLIENT_CLOSED, scope.get("client"))

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except WrongMethod:
            if scope["method"] != "HEAD":
                raise
            await self._app({**scope, "method": "GET"}, receive, send)  # the server leaves the body out


def _joined_headers(scope: Scope) -> dict[bytes, bytes]:
    """Of a repeated header the last counts, but `Accept` is a list."""
    headers = dict(scope["headers"])
    if b"accept" in headers:
        headers[b"accept"] = b",".join(value for name, value in scope["headers"] if name == b"accept")
    return headers


def _route_path(scope: Scope) -> str:
    """The path without the gateway's prefix, whether or not the gateway has removed it."""
    path: str = scope["path"]
    prefix = scope.get("root_path")
    return path[len(prefix) :] if prefix and (path == prefix or path.startswith(f"{prefix}/")) else path


def _error_format(path: str) -> ErrorFormat:
    return next((format_ for prefix, format_ in ERROR_FORMATS.items() if path.startswith(prefix)), native_error)


def _is_handled_by_the_app(fault: BaseException, scope: Scope) -> bool:
    """Whether someone who extends the app has given it a handler for unexpected exceptions, which lies outside."""
    handlers = scope["app"].exception_handlers
    return not isinstance(fault, RequestError) and (500 in handlers or Exception in handlers)


def _as_request_error(fault: BaseException, request_id: bytes) -> RequestError:
    if isinstance(fault, RequestError):
        return fault
    if not isinstance(fault, Exception) and not is_panic(fault):
        raise fault  # cancellation, or the process is ending
    log(logging.ERROR, "A request failed unexpectedly", request_id=request_id.decode(), **describe_fault(fault))
    if isinstance(fault, MemoryError):
        return RequestError(Code.OVERLOADED, "The server ran short of memory. Try again, or send less at once.")
    return RequestError(Code.INTERNAL_ERROR, "This is a bug in tokserve. Report it, with the X-Request-ID header.")

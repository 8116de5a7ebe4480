"""Answers a small, complete request as soon as it is parsed, with no task and no ASGI.

It takes the same steps of the gate and the same operation as the app does. Whatever is unusual, slow or not yet loaded
is handed to the app untouched. `--no-shortcut` turns it off.
"""

import asyncio
from functools import cache
from time import monotonic, perf_counter

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from tokserve.api.admission import NotLoaded
from tokserve.api.exchange import Headers, document_headers
from tokserve.api.operation import OperationRoute
from tokserve.server.cycle import response_bytes
from tokserve.server.protocol import HttpProtocol
from tokserve.service.parsing import parse_request

_LARGEST_BODY = 2**19
# A body that is slower than this goes to the app, which times and counts uploads.
_ARRIVAL_SECONDS = 0.05
_NO_HEADERS: Headers = []
_UNUSUAL = frozenset([b"content-encoding", b"expect", b"origin", b"transfer-encoding", b"upgrade"])


@cache
def _operations(app: FastAPI) -> dict[bytes, OperationRoute]:
    """By URL: those with a body, a fixed path, and no dependency but their context."""
    return {
        f"{prefix}{found.path}".encode(): route
        for found in iter_route_contexts(app.routes)
        if isinstance(route := found.original_route, OperationRoute)
        if route.body_field and not route.param_convertors and len(found.dependant.dependencies) == 1
        for prefix in {"", app.root_path}
    }


class ShortcutProtocol(HttpProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        settings = self.gate.runtime.settings
        self._operations = _operations(self.fastapi)
        self._largest_body = min(_LARGEST_BODY, self.limits.max_body_bytes)
        # Only the app learns the caller's address from a proxy, for the log.
        self._unusual = _UNUSUAL | {b"x-forwarded-for"} if settings.access_log else _UNUSUAL
        self._cors_headers = [(b"vary", b"Origin")] if settings.cors_origins else []
        self._route: OperationRoute | None = None
        """Set while a request is being taken here."""
        self._pieces: list[bytes] = []
        self._arrival_timer: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._route and not self._arrival_timer:
            self._arrival_timer = self.loop.call_later(_ARRIVAL_SECONDS, self._hand_over)

    def on_message_begin(self) -> None:
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def on_headers_complete(self) -> None:
        self._fields = fields = dict(self.headers)
        length = int(fields.get(b"content-length", 0))
        if (
            (route := self._operations.get(self.url))
            and 0 < length <= self._largest_body
            and (self.cycle is None or self.cycle.response_complete)
            and len(fields) == len(self.headers)
            and self._unusual.isdisjoint(fields)
            and self.framing <= self.limits.max_header_bytes
            and self.parser.get_method() == b"POST"
            and self.parser.get_http_version() == "1.1"
            and self.parser.should_keep_alive()
        ):
            self._route, self.body_left, self.framing = route, length, 0
        else:
            self._begin_in_app()

    def on_body(self, body: bytes) -> None:
        if self._route:
            self._pieces.append(body)
            self.body_left, self.framing = self.body_left - len(body), 0
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        now = monotonic()
        if self._route and now < self.deadline and not self.flow.write_paused and self._answer(self._route):
            self._finish()
            self.idle_since = now
        else:
            self._hand_over()
            super().on_message_complete()

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def _answer(self, route: OperationRoute) -> bool:
        """False leaves the request to the app. The operation has then not run, and nothing has been counted."""
        gate, admission = self.gate, self.gate.runtime.admission
        if admission.turns.crowded:
            return False
        exchange = gate.begin(self._fields)
        status, further = 200, _NO_HEADERS
        try:
            gate.check_key(exchange, route.path)
            context = exchange.new_context(None)
            body = b"".join(self._pieces)
            request = parse_request(route.model, body, context)  # type: ignore[arg-type]
            if admission.lane_for(route.cost(request, body, context)):
                return False
            exchange.check_pin()
            document = admission.run_inline(context, route.answer, request, context, self._fields.get(b"accept"))
        except NotLoaded:
            return False
        except BaseException as fault:
            document, status, further = gate.refusal(exchange, fault, route.path)
        finally:
            admission.turns.spend(perf_counter() - exchange.started)
        headers = [*self.server_state.default_headers, *document_headers(document), *further]
        headers += exchange.answer_headers() + self._cors_headers
        self.transport.write(response_bytes(status, headers, document.parts))
        gate.end(exchange, "POST", route.path, status, self.client)
        return True

    def _hand_over(self) -> None:
        if self._route and not self.transport.is_closing():
            body = b"".join(self._pieces)
            self._finish()
            self._begin_in_app()
            super().on_body(body)

    def _begin_in_app(self) -> None:
        head = self.url, self.headers, self.expect_100_continue
        super().on_message_begin()  # put off until now, because only the app needs its scope
        self.url, self.headers, self.expect_100_continue = head
        self.scope["headers"] = self.headers
        super().on_headers_complete()

    def _finish(self) -> None:
        self._route = None
        self._pieces.clear()
        if self._arrival_timer:
            self._arrival_timer.cancel()
            self._arrival_timer = None

"""Answers a small, complete request as soon as it has arrived, with no task and no ASGI.

It takes the same steps of the gate and the same operation as the app does. Whatever is unusual, slow or not yet loaded
goes to the app, as the bytes that arrived. `--no-shortcut` turns it off.
"""

import asyncio
from functools import cache
from time import monotonic, perf_counter

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from tokserve.api.admission import NotLoaded
from tokserve.api.exchange import Headers, document_headers
from tokserve.api.operation import PARSED, OperationRoute
from tokserve.api.turns import APP_SECONDS, seconds_for_body
from tokserve.schemas.base import Schema
from tokserve.server.cycle import response_bytes
from tokserve.server.heads import HEAD, LONGEST_HEAD, usual_head
from tokserve.server.protocol import HttpProtocol
from tokserve.service.parsing import parse_request

_LARGEST_BODY = 2**19
# A body that is slower than this goes to the app, which times and counts uploads.
_ARRIVAL_SECONDS = 0.1
_NO_HEADERS: Headers = []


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
        runtime = self.gate.runtime
        self._operations = _operations(self.fastapi)
        self._admission = runtime.admission
        self._longest_head = min(LONGEST_HEAD, self.limits.max_header_bytes)
        self._largest_body = min(_LARGEST_BODY, self.limits.max_body_bytes)
        self._logs_address = runtime.settings.access_log
        self._cors_headers = [(b"vary", b"Origin")] if runtime.settings.cors_origins else []
        self._pieces: list[bytes] = []
        """What has arrived of the request that is being taken here."""
        self._missing = 0
        self._arrival_timer: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        if not (self._pieces or self._takes(data)):
            super().data_received(data)
            return
        self._pieces.append(data)
        self._missing -= len(data)
        self.idle_since = monotonic()
        if self._missing < 0:  # another request follows
            self._hand_over()
        elif self._missing:
            self._arrival_timer = self._arrival_timer or self.loop.call_later(_ARRIVAL_SECONDS, self._hand_over)
        elif self._admission.turns.has_room:
            self._answer()
        else:
            self._stop_timer()
            self._admission.turns.join(seconds_for_body(sum(map(len, self._pieces))), self._answer)

    def eof_received(self) -> bool:  # type: ignore[override]
        self._hand_over()
        return super().eof_received()

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def _takes(self, data: bytes) -> bool:
        """Whether a request for the shortcut begins here."""
        if not (self.is_at_rest() and (found := HEAD.match(data, 0, self._longest_head))):
            return False
        before, length, after = found.groups()
        if not ((head := usual_head(before + after)) and (route := self._operations.get(head.url))):
            return False
        if self._logs_address and b"x-forwarded-for" in head.fields:  # only the app learns the address from a proxy
            return False
        self._route, self._fields, self._body_start = route, head.fields, found.end()
        self._missing = self._body_start + int(length)
        return self._missing - self._body_start <= self._largest_body

    def _answer(self) -> None:
        """If it hands the request over, the operation has not run, and nothing has been counted."""
        if self._missing or not self._pieces:  # it was handed over while it waited
            return
        if self.idle_since >= self.deadline or self.flow.write_paused or self.transport.is_closing():
            self._hand_over()
            return
        gate, admission, route = self.gate, self._admission, self._route
        exchange = gate.begin(self._fields)
        status, further = 200, _NO_HEADERS
        try:
            gate.check_key(exchange, route.path)
            context = exchange.new_context(None)
            body = b"".join(self._pieces)[self._body_start :]
            request = parse_request(route.model, body, context)  # type: ignore[arg-type]
            if admission.lane_for(route.cost(request, body, context)):
                self._hand_over((request, context.parsed_size))
                return
            exchange.check_pin()
            document = admission.run_inline(context, route.answer, request, context, self._fields.get(b"accept"))
        except NotLoaded:
            self._hand_over()
            return
        except BaseException as fault:
            document, status, further = gate.refusal(exchange, fault, route.path)
        finally:
            admission.turns.spend(perf_counter() - exchange.started)
        self._pieces.clear()
        self._stop_timer()
        headers = [*self.server_state.default_headers, *document_headers(document), *further]
        headers += exchange.answer_headers() + self._cors_headers
        self.transport.write(response_bytes(status, headers, document.parts))
        gate.end(exchange, "POST", route.path, status, self.client)

    def _hand_over(self, parsed: tuple[Schema, int] | None = None) -> None:
        self._stop_timer()
        if pieces := self._pieces:
            self._pieces = []
            self._admission.turns.spend(APP_SECONDS)
            super().data_received(b"".join(pieces))
            if parsed:
                self.scope[PARSED] = parsed  # type: ignore[literal-required]

    def _stop_timer(self) -> None:
        if self._arrival_timer:
            self._arrival_timer.cancel()
            self._arrival_timer = None

"""A FastAPI route that runs a service operation.

An endpoint is a plain function `(request, context)`, or `(context)`, that returns a result or a `Document`. FastAPI
reads its signature for the OpenAPI document, and runs its dependencies. The route gives it limits, parsing, a lane
and serialising.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute, _effective_route_context_var, get_request_handler
from pydantic import BaseModel, ValidationError

from tokserve.api.admission import RequestContext
from tokserve.api.exchange import EXCHANGE, DocumentResponse, Exchange
from tokserve.api.negotiation import preferred_format
from tokserve.cost import Cost
from tokserve.errors import STATUS, Code, RequestError
from tokserve.schemas.base import ErrorAnswer, Schema
from tokserve.schemas.problems import invalid_request
from tokserve.service import estimates, formats
from tokserve.service.context import Context
from tokserve.service.formats import JSON, MSGPACK, SAFETENSORS, Document
from tokserve.service.parsing import parse_in_steps

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Estimate: TypeAlias = Callable[[Any, Context], Cost]

BINARY_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind: {"schema": {"type": "string", "format": "binary"}} for kind in (MSGPACK, SAFETENSORS)}}
}
"""As a route's `responses`, this lets callers choose these formats with `Accept`."""

NAME_IN_PATH = {"parameters": [{"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}]}
"""As the `openapi_extra` of a route with `{name}` in its path, which chooses the tokenizer."""

PARSED = "tokserve.parsed"
"""Where the server's shortcut puts a request that it has parsed already, and its `parsed_size`, in the scope."""

_CLEANUP = "tokserve.cleanup"


async def _request_context(http: Request) -> AsyncIterator[Context]:
    """It ends once the answer has been sent, which is when the request's memory is free."""
    exchange: Exchange = http.scope[EXCHANGE]
    context = exchange.new_context(http.path_params.get("name"))
    with ExitStack() as http.scope[_CLEANUP]:
        http.scope[_CLEANUP].callback(exchange.runtime.admission.release, context)
        yield context


OperationContext = Annotated[Context, Depends(_request_context)]


def costs(estimate: Estimate) -> Callable[[Endpoint], Endpoint]:
    """Gives an endpoint its estimate, which must ask the context for each tokenizer that the operation will use."""

    def attach(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["estimate"] = estimate
        return endpoint

    return attach


def error_responses(model: type[BaseModel] = ErrorAnswer) -> dict[int | str, dict[str, Any]]:
    statuses = sorted(set(STATUS.values()) - {405, 500})
    return {status: {"model": model, "description": _meaning(status)} for status in statuses}


def operation_router(tag: str, **options: Any) -> APIRouter:
    """A router whose routes are operations. The name of an endpoint is its operation id."""
    options.setdefault("responses", error_responses())
    return APIRouter(route_class=OperationRoute, tags=[tag], generate_unique_id_function=lambda r: r.name, **options)


class OperationRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        first = next(iter(inspect.signature(endpoint).parameters))
        kind = get_type_hints(endpoint).get(first)
        self.model: type[Schema] | None = kind if inspect.isclass(kind) and issubclass(kind, Schema) else None
        self._estimate: Estimate = getattr(endpoint, "estimate", _usual_cost)
        self._binary = MSGPACK in self.responses.get(200, {}).get("content", ())

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """FastAPI's own handler, less its reading of the request: that has no limits, and its errors quote the text."""
        route = _effective_route_context_var.get() or self  # an included route has its routers' dependencies too
        assert route.dependant
        names = {"request_param_name": "_http", "response_param_name": "_response"}
        dependant = replace(route.dependant, call=self._serve, body_params=[], query_params=[], **names)
        return get_request_handler(dependant, dependency_overrides_provider=route.dependency_overrides_provider)

    def cost(self, request: Any, body: bytes, context: RequestContext) -> Cost:
        """The endpoint's estimate, which is for ordinary text, and what each engine sees coming in this body."""
        cost = self._estimate(request, context)
        for tokenizer in context.given.values():
            if seconds := tokenizer.engine.extra_seconds(body):
                cost = cost.plus(Cost(0, seconds))
        return cost

    def answer(self, request: Any, context: RequestContext, accept: bytes | None, **dependencies: Any) -> Document:
        """Runs the operation, and serialises its result."""
        arguments = (context,) if self.model is None else (request, context)
        result = self.endpoint(*arguments, **dependencies)
        if type(result) is Document:
            return result
        media_type = preferred_format(accept) if accept and self._binary else JSON
        if media_type == JSON:
            return Document(list(formats.json_in_slices(result)) if context.lane else [formats.to_json(result)], JSON)
        if media_type == MSGPACK:
            return Document(formats.to_msgpack(result), MSGPACK)
        return Document([formats.to_safetensors(result, context)], SAFETENSORS)

    async def _serve(self, _http: Request, _response: Response, **dependencies: Any) -> Response:
        exchange: Exchange = _http.scope[EXCHANGE]
        admission, context = exchange.runtime.admission, exchange.context
        assert context, "An operation takes a parameter of the type OperationContext."
        dependencies = {name: value for name, value in dependencies.items() if value is not context}
        request, body = self._from_query(_http.scope["query_string"]), b""
        if self.body_field:
            request, body = await self._from_body(_http, exchange, context)
        cost = await admission.estimate(partial(self.cost, request, body, context), context)
        del body  # only what was parsed waits in a queue
        exchange.check_pin()
        job = partial(self.answer, request, context, exchange.headers.get(b"accept"), **dependencies)
        document = await admission.run(job, cost, context, partial(_hang_up, _http))
        return DocumentResponse(document, headers=_response.headers.raw, timeout=context.limits.body_timeout)

    async def _from_body(self, http: Request, exchange: Exchange, context: RequestContext) -> tuple[Schema, bytes]:
        """Parsed on the event loop: the parser holds the interpreter, so a thread would stall the loop as long."""
        assert self.model
        bodies, admission = exchange.runtime.bodies, exchange.runtime.admission
        upload = http.scope[_CLEANUP].enter_context(bodies.upload())
        body = await bodies.read(http, upload)
        if PARSED in http.scope:
            (request, context.parsed_size), context.body_size = http.scope.pop(PARSED), len(body)
        else:
            steps = parse_in_steps(self.model, body, context)
            request = await admission.parse(steps, len(body), context, partial(_hang_up, http))
        await bodies.grow(upload, context.parsed_size)
        return request, body

    def _from_query(self, query_string: bytes) -> Schema | None:
        query = dict(parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True))
        if self.body_field and "tokenizer" in query:  # ignoring it would give the default tokenizer's ids
            raise RequestError(Code.INVALID_REQUEST, "Put `tokenizer` in the JSON body, not in the URL.", "tokenizer")
        if self.body_field or self.model is None:
            return None
        try:
            return self.model.model_validate(query, strict=False)
        except ValidationError as error:
            raise invalid_request(error, self.model) from None


def _usual_cost(request: Schema | None, context: Context) -> Cost:
    """For an endpoint with no estimate of its own: that of encoding its whole body."""
    return estimates.encoding(context.tokenizer(getattr(request, "tokenizer", None)), context.body_size)


async def _hang_up(http: Request) -> None:
    while (await http.receive())["type"] != "http.disconnect":
        pass


def _meaning(status: int) -> str:
    codes = " or ".join(f"`{code}`" for code, other in STATUS.items() if other == status)
    return f"An error with the code {codes}."

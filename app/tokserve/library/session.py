"""Carries out the client's calls with no server. Requests and answers still pass as JSON, so they cannot differ."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, get_type_hints

import httpx
import orjson
import safetensors.numpy

from tokserve.client.bodies import to_json
from tokserve.client.errors import error_of
from tokserve.client.session import Session, Steps, as_columns
from tokserve.errors import STATUS, RequestError
from tokserve.service import catalog, chat, counting, encoding, export, formats, splitting, streaming, vocab
from tokserve.service.context import Context, Result
from tokserve.service.parsing import parse_request

T = TypeVar("T")

_OPERATIONS: dict[str, Callable[[Any, Context], Result]] = {
    "/encode": encoding.encode,
    "/decode": encoding.decode,
    "/batch": encoding.batch,
    "/count": counting.count,
    "/compare": counting.compare,
    "/chat": chat.chat,
    "/decode/stream": streaming.decode_stream,
    "/truncate": splitting.truncate,
    "/chunk": splitting.chunk,
    "/vocab": vocab.list_vocab,
    "/vocab/lookup": vocab.lookup,
}
_MODELS = {path: next(iter(get_type_hints(operation).values())) for path, operation in _OPERATIONS.items()}


class LocalSession(Session):
    def __init__(self, context: Context) -> None:
        self._context = context
        self.tokenizer = context.chosen

    def new_context(self) -> Context:
        return Context(self._context.registry, self._context.limits, self.tokenizer)

    def get(self, path: str, query: Mapping[str, Any] | None = None, *, only: str | None = None) -> Steps[Any]:
        return self.post(path, query or {}, only=only)

    def post(self, path: str, body: Mapping[str, Any], *, only: str | None = None, arrays: bool = False) -> Steps[Any]:
        context = self.new_context()
        with _client_errors():
            result = _OPERATIONS[path](parse_request(_MODELS[path], to_json(body), context), context)
            if arrays:
                return _done(dict(safetensors.numpy.load(formats.to_safetensors(result, context))))
        return _done(_plain(result if only is None else result[only]))

    def batch(self, path: str, fields: dict[str, Any], *, arrays: bool = False, **columns: Any) -> "_Batch":
        return _Batch(self, path, fields | as_columns(columns), arrays)

    def describe(self, name: str | None) -> Steps[Any]:
        with _client_errors():
            return _done(_plain(catalog.describe(name, self.new_context())))

    def export(self, name: str | None) -> Steps[bytes]:
        with _client_errors():
            return _done(b"".join(export.export(name, self.new_context()).parts))


class _Batch(NamedTuple):
    """Whole, because there is no limit to split it for."""

    session: LocalSession
    path: str
    body: dict[str, Any]
    arrays: bool

    def joined(self, name: str) -> Steps[list[Any]]:
        return self.session.post(self.path, self.body, only=name)

    def encoded(self) -> Steps[dict[str, Any]]:
        return self.session.post(self.path, self.body, arrays=self.arrays)


def _plain(result: Any) -> Any:
    return orjson.loads(formats.to_json(result))


def _done(result: T) -> Steps[T]:
    """Steps of which there are none."""
    yield from ()
    return result


@contextmanager
def _client_errors() -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise error_of(httpx.Response(STATUS[error.code], json={"error": error.detail()})) from None

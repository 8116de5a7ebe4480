"""What the dialects share: their prefixes, the base of their requests, and how their errors are told apart."""

import functools
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from tokserve.api.errors import ErrorFormat
from tokserve.api.operation import NAME_IN_PATH, costs, operation_router
from tokserve.errors import STATUS, Code, RequestError
from tokserve.schemas.base import Answer, Schema

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

LENIENT = ConfigDict(strict=False)
"""vLLM and SGLang validate with pydantic's defaults, so their clients may send 1.0 for 1."""

NAMED = "/t/{name:path}"


class CompatRequest(Schema):
    model_config = ConfigDict(extra="ignore")

    model: str | None = None
    """A configured name or alias. Null or empty: the tokenizer in the path, else the default one."""

    @property
    def tokenizer(self) -> str | None:
        return self.model


class Refusal(RequestError):
    """The body fitted its schema, and the operation refused it. These servers answer the two cases differently."""


class Dialect:
    """One server's routes. Each exists twice: for the default tokenizer, and under `/t/{name}` for a named one."""

    def __init__(self, name: str, server: str, error_model: type[BaseModel], error_format: ErrorFormat) -> None:
        self.prefix = f"/compat/{name}"
        self.error_formats = {f"{self.prefix}/": error_format}
        """By the start of a path."""
        self._name = name
        errors = [kind(code, "") for kind in (RequestError, Refusal) for code in Code]
        statuses = sorted({error_format(error)[0] for error in errors} - {405, 500})
        responses: dict[int | str, Any] = {
            status: {"model": error_model, "description": _phrase(status)} for status in statuses
        }
        # Without this, FastAPI would document a 422 of its own, which no dialect sends.
        responses["default"] = {"model": error_model, "description": "Any other error"}
        self.router = operation_router(f"{server} protocol", responses=responses)

    def route(
        self, method: str, path: str, answer: Any, *, alias: str = "", at_root: bool = False
    ) -> Callable[[Endpoint], Endpoint]:
        """Registers an operation. `alias` is a second path for it, which the document leaves out.

        `at_root` also serves it with no prefix, for callers that drop the path of their base URL. That too is left out.
        """

        def register(endpoint: Endpoint) -> Endpoint:
            add = functools.partial(
                self.router.add_api_route,
                endpoint=_marking_refusals(endpoint),
                methods=[method],
                response_model=answer,
                summary=path,
            )
            name = f"{self._name}_{endpoint.__name__}"
            # The alias comes first, or a name would swallow the `/v1` of `/t/gpt2/v1/tokenize`.
            for each in filter(None, (alias, path)):
                listed = functools.partial(add, include_in_schema=each == path)
                listed(self.prefix + each, name=name)
                listed(self.prefix + NAMED + each, name=f"{name}_named", openapi_extra=NAME_IN_PATH)
            if at_root:
                add(path, name=name, include_in_schema=False)
                self.error_formats[path] = self.error_formats[f"{self.prefix}/"]
            return endpoint

        return register


def status_of(error: RequestError) -> int:
    """For the servers that never answer 422."""
    return 400 if STATUS[error.code] == 422 else STATUS[error.code]


class OpenAiError(Answer):
    message: str
    type: str
    param: str | None
    """The field at fault, if there is one."""
    code: int
    """The HTTP status."""


def openai_error(error: RequestError) -> dict[str, Any]:
    """The fields of an error in vLLM, from which SGLang took them."""
    status = STATUS[error.code]
    if isinstance(error, Refusal) and status in (413, 422):
        status, kind = 400, "BadRequestError"
    elif status == 422:
        status, kind = 400, "Bad Request"
    else:
        kind = _OPENAI_TYPES.get(error.code) or _phrase(status)
    param = "model" if error.param == "tokenizer" else error.param
    return {"message": error.message, "type": kind, "param": param, "code": status}


_OPENAI_TYPES = {Code.UNKNOWN_TOKENIZER: "NotFoundError", Code.INTERNAL_ERROR: "InternalServerError"}


def _phrase(status: int) -> str:
    # Python 3.13 renamed these two, and answers must not depend on the version.
    return {413: "Content Too Large", 422: "Unprocessable Content"}.get(status) or HTTPStatus(status).phrase


def _marking_refusals(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(endpoint)
    def marked(*arguments: Any, **dependencies: Any) -> Any:
        try:
            return endpoint(*arguments, **dependencies)
        except Refusal:
            raise
        except RequestError as error:
            raise Refusal(error.code, error.message, error.param) from None

    if estimate := getattr(endpoint, "estimate", None):
        costs(_marking_refusals(estimate))(marked)
    return marked

"""One call to the server, retries included, as steps that do no I/O.

An operation is a generator. It yields a request and is sent the response, or yields seconds to wait. `Client` and
`AsyncClient` differ only in how they carry those two things out.
"""

import random
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote

import httpx

from tokserve import __version__
from tokserve.client.batches import SplitBatch
from tokserve.client.bodies import JSON, parse_json, to_json
from tokserve.client.errors import ConnectionFailed, InvalidRequest, error_of
from tokserve.client.pins import HEADER, Pins
from tokserve.client.session import Batch, Session, Steps, as_columns
from tokserve.client.types import Limits

_RETRIED_STATUSES = (429, 503)
# No route changes anything, so a request whose connection broke is safe to send again.
_RETRIED_FAULTS = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout)
_FIRST_WAIT = 0.25
_LONGEST_BACKOFF = 8.0
_LONGEST_WAIT = 60.0


class HttpSession(Session):
    """What the operations of one client share."""

    def __init__(
        self,
        http: httpx.Client | httpx.AsyncClient,
        url: str,
        tokenizer: str | None,
        api_key: str | None,
        timeout: float | httpx.Timeout | None,
        retries: int,
        pins: Pins,
        uds: str | None,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("The URL must begin with http:// or https://.")
        if retries < 0:
            raise ValueError("retries must be 0 or more.")
        self._http = http
        self._url = url.rstrip("/")
        self._timeout = timeout
        self._retries = retries
        self._pins = pins
        self._uds = uds
        self._headers = {"user-agent": f"tokserve-client/{__version__}"}
        if api_key := (api_key or "").strip():  # one that was read from a file ends in a newline
            if not (api_key.isascii() and api_key.isprintable()):
                raise ValueError("The API key holds a character that a header cannot carry.")
            self._headers["authorization"] = f"Bearer {api_key}"
        self.tokenizer = tokenizer
        self.limits: Limits | None = None
        """The server's, once a batch has needed them."""

    def get(self, path: str, query: Mapping[str, Any] | None = None, *, only: str | None = None) -> Steps[Any]:
        if query is None:
            return parse_json((yield from self.call(path)), only)
        return parse_json((yield from self.call_tokenizer(query.get("tokenizer"), path, query=query)), only)

    def post(self, path: str, body: Mapping[str, Any], *, only: str | None = None) -> Steps[Any]:
        if "tokenizers" in body:  # an answer by several has no fingerprint
            return parse_json((yield from self.call(path, body=to_json(body))), only)
        name = body.get("tokenizer", body.get("model"))
        return parse_json((yield from self.call_tokenizer(name, path, body=to_json(body))), only)

    def describe(self, name: str | None) -> Steps[Any]:
        name = name or self.tokenizer
        found = name or (yield from self.get("/info", only="default_tokenizer"))
        if found is None:
            raise InvalidRequest("There is no default tokenizer. Name one.", 422, "invalid_request", "tokenizer")
        return parse_json((yield from self.call_tokenizer(name, f"/tokenizers/{quote(found, safe='')}")))

    def batch(self, path: str, fields: dict[str, Any], *, arrays: bool = False, **columns: Any) -> Batch:
        return SplitBatch(self, path, fields, as_columns(columns), arrays)

    def export(self, name: str | None) -> Steps[bytes]:
        query = self.fields({}, tokenizer=name)
        name = query.get("tokenizer")
        return (yield from self.call_tokenizer(name, "/export", query=query, accept="application/zip")).content

    def call_tokenizer(
        self, name: str | None, path: str, fingerprint: str | None = None, **request: Any
    ) -> Steps[httpx.Response]:
        """`call`, for a route that one tokenizer answers."""
        response = yield from self.call(path, fingerprint=self._pins.of(name) or fingerprint, **request)
        self._pins.check(name, response)
        return response

    def call(
        self,
        path: str,
        *,
        body: bytes | None = None,
        query: Mapping[str, Any] | None = None,
        accept: str = JSON,
        fingerprint: str | None = None,
        retry: bool = True,
    ) -> Steps[httpx.Response]:
        """The successful response to a POST of `body`, or else to a GET."""
        headers = {"accept": accept, "content-type": JSON if body else None, HEADER: fingerprint}
        request = self._http.build_request(
            "GET" if body is None else "POST",
            self._url + path,
            content=body,
            params=query,
            headers=self._headers | {name: value for name, value in headers.items() if value},
            timeout=self._timeout,
        )
        attempt = 0
        while True:
            outcome: httpx.Response | httpx.RequestError = yield request
            if isinstance(outcome, httpx.Response) and outcome.is_success:
                return outcome
            wait = _wait_before_retry(outcome, attempt) if retry and attempt < self._retries else None
            if wait is not None:
                yield wait
                attempt += 1
            elif isinstance(outcome, httpx.Response):
                raise error_of(outcome, compat=path.startswith("/compat/"))
            else:
                cause = ": ".join(filter(None, [type(outcome).__name__, str(outcome)]))
                address = self._uds or request.url.netloc.decode()
                raise ConnectionFailed(f"No answer from {address} ({cause}).") from outcome


def _wait_before_retry(outcome: httpx.Response | httpx.RequestError, attempt: int) -> float | None:
    """None if there is to be no retry."""
    wait = min(_FIRST_WAIT * 2.0 ** min(attempt, 10), _LONGEST_BACKOFF)
    if isinstance(outcome, httpx.Response):
        wait = max(wait, _retry_after(outcome.headers.get("retry-after", "")))
        if outcome.status_code not in _RETRIED_STATUSES or wait > _LONGEST_WAIT:
            return None
    elif not isinstance(outcome, _RETRIED_FAULTS):
        return None
    # Callers that were refused together must not come back together. The global generator is the user's to seed.
    return wait * random.SystemRandom().uniform(1, 1.25)


def _retry_after(header: str) -> float:
    """Seconds, from a number or a date; 0 from anything else."""
    try:
        date = parsedate_tz(header)
        return mktime_tz(date) - time.time() if date else float(header)
    except (ValueError, OverflowError):
        return 0

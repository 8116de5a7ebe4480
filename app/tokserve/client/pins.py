"""The fingerprints that a client insists on."""

import httpx

from tokserve.client.errors import ResponseError, TokenizerChanged

HEADER = "x-tokenizer-fingerprint"


class Pins:
    def __init__(self, fingerprint: str | None = None, learn: bool = False) -> None:
        if fingerprint is not None and not (fingerprint.strip() and fingerprint.isascii()):
            raise ValueError("The fingerprint is not one that a server gave. Take it from describe().")
        self._given = fingerprint and fingerprint.strip().lower()
        self._learn = learn
        self._learnt: dict[str | None, str] = {}

    def of(self, tokenizer: str | None) -> str | None:
        """By the name that a call gives; None is the server's default."""
        return self._given or self._learnt.get(tokenizer)

    def check(self, tokenizer: str | None, response: httpx.Response) -> None:
        """The server checks too, but not two first calls that race, nor a header that a gateway drops."""
        if not (self._given or self._learn):
            return
        found, request_id = response.headers.get(HEADER), response.headers.get("x-request-id")
        if found is None:
            message = "The answer has no fingerprint to pin. Upgrade the server, or let the header through the gateway."
            raise ResponseError(message, response.status_code, request_id=request_id)
        if found != (pinned := self._given or self._learnt.setdefault(tokenizer, found)):
            message = f"The tokenizer's fingerprint is {found}, not the pinned {pinned}."
            raise TokenizerChanged(message, 409, "tokenizer_changed", request_id=request_id)

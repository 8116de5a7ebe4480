"""The state of a stream as a short string that the caller keeps.

The checksum shows damage, but is no secret, so that any replica can read any other's state. What a state says is
therefore checked like the rest of a request.
"""

import base64
import hashlib
import zlib
from typing import Any

import msgpack

from tokserve.core.streaming.id_stream import IdState
from tokserve.core.streaming.text_stream import MOST_SPACE, TextState
from tokserve.errors import Code, RequestError

_DIGEST = 6
_LONGEST = 2**14
_PLAIN_SPACE = 16


def owner_of(*facts: object) -> bytes:
    """A digest of all that must stay the same through a stream."""
    return _digest(repr(facts).encode())


def write_state(owner: bytes, ids: IdState, text: TextState) -> str:
    space = text.space if len(text.space) <= _PLAIN_SPACE else zlib.compress(text.space.encode())
    data = owner + msgpack.packb([*ids, text.partial, text.begun, space])
    return _spell(_digest(data) + data)


def read_state(state: str, owner: bytes) -> tuple[IdState, TextState]:
    try:
        data = base64.urlsafe_b64decode(state[:_LONGEST] + "==")
        if _spell(data) != state or _digest(data[_DIGEST:]) != data[:_DIGEST]:
            raise damaged()
        if data[_DIGEST : 2 * _DIGEST] != owner:
            message = (
                "The state belongs to another tokenizer, or to other decode options. Keep them the same through a "
                "stream, or leave state out to begin a new one."
            )
            raise RequestError(Code.INVALID_REQUEST, message, "state")
        return _states(msgpack.unpackb(data[2 * _DIGEST :], use_list=False))
    except (ValueError, TypeError, zlib.error, msgpack.UnpackException):
        raise damaged() from None


def owner_in(state: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(state[: 2 * _DIGEST * 4 // 3])[_DIGEST:]
    except ValueError:
        raise damaged() from None


def damaged() -> RequestError:
    message = "The state is damaged. Send the last answer's state unchanged, or leave it out to begin a new stream."
    return RequestError(Code.INVALID_REQUEST, message, "state")


def _states(fields: Any) -> tuple[IdState, TextState]:
    match fields:
        case (tuple(window), int(held), bytes(run), tuple(partial), bool(begun), str(space) | bytes(space)):
            if isinstance(space, bytes):
                space = zlib.decompressobj().decompress(space, 3 * MOST_SPACE).decode()
            if all(type(item) is int for item in window) and all(type(item) is str for item in partial):
                return IdState(window, held, run), TextState(partial, begun, space)
    raise damaged()


def _digest(data: bytes) -> bytes:
    # A new layout takes a new `person`, so that the old one's states are refused.
    return hashlib.blake2b(data, digest_size=_DIGEST, person=b"stream 1").digest()


def _spell(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

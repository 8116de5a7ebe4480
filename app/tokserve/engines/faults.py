"""Containing the errors and panics of the tokenizer libraries."""

import logging
from collections.abc import Callable
from typing import TypeVar

from tokserve.errors import Code, RequestError, is_panic
from tokserve.logs import describe_fault, log

T = TypeVar("T")


def is_library_fault(error: BaseException) -> bool:
    """Running out of memory is none: it says nothing about the input."""
    return (isinstance(error, Exception) or is_panic(error)) and not isinstance(error, MemoryError | RequestError)


def contained(call: Callable[..., T], *arguments: object) -> T:
    """Call into a tokenizer library, whose errors and panics become a refusal of this one input."""
    try:
        return call(*arguments)
    except BaseException as error:
        note_fault(error)
        message = (
            "The tokenizer library failed on this input. The usual causes are a very long run of one character, "
            "and text outside a vocabulary that has no unknown token. Split or clean the text."
        )
        raise RequestError(Code.INVALID_REQUEST, message) from None


def note_fault(error: BaseException) -> None:
    """Logs a library's fault, and raises any other error again."""
    if not is_library_fault(error):
        raise error
    log(logging.WARNING, "A tokenizer library failed on an input", **describe_fault(error))

"""A client for a tokserve server. Importing it loads no tokenizer library, and no NumPy."""

from tokserve.client.clients import AsyncClient, Client
from tokserve.client.errors import (
    ConnectionFailed,
    InvalidRequest,
    Overloaded,
    ResponseError,
    TokenizerChanged,
    TokserveError,
    TooLarge,
    Unauthorized,
    Unavailable,
    UnknownTokenizer,
)

__all__ = [
    "AsyncClient",
    "Client",
    "ConnectionFailed",
    "InvalidRequest",
    "Overloaded",
    "ResponseError",
    "TokenizerChanged",
    "TokserveError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "UnknownTokenizer",
]

"""The rates from which each operation's `Cost` is estimated, before it runs.

An estimate reads the request, the size of its body and its tokenizer, and takes no more than microseconds. Its times
are those of ordinary input on one core, and need only be right within a few times.
"""

from tokserve.cost import Cost
from tokserve.tokenizer import Tokenizer

POSITION = Cost(48, 15e-9)
"""A number of the answer, in its arrays and serialised."""

OBJECT = Cost(600, 2e-6)
"""A row, token or entry that becomes a Python object of its own."""

_DECODED_ROW = Cost(400, 30e-6)
_BYTES_PER_TOKEN = 3


def tokens_in(size: int) -> int:
    """About how many tokens `size` bytes of text have."""
    return size // _BYTES_PER_TOKEN


def encoding(tokenizer: Tokenizer, size: int, rows: int = 1, *, offsets: bool = False) -> Cost:
    """Encoding `size` bytes of text, and writing the ids."""
    memory, seconds = tokenizer.engine.encoding_cost(size, rows, offsets)
    positions = size // _BYTES_PER_TOKEN * (4 if offsets else 1)
    return Cost(memory + POSITION.bytes * positions, seconds + POSITION.seconds * positions)


def decoding(tokenizer: Tokenizer, ids: int, rows: int = 1) -> Cost:
    return tokenizer.engine.decoding_cost(ids).plus(_DECODED_ROW.times(rows))

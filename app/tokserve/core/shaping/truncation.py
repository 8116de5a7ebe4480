"""Which tokens of each text go into which output row: truncation and overflow windows, on lengths alone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tokserve.core.options import Side
from tokserve.core.rows import Indices, bounds_of
from tokserve.errors import Code, RequestError

CheckSize: TypeAlias = Callable[[int, int, int], None]
"""Hears the positions, the rows and the bytes for each position before they are allocated, and may refuse them."""


class Cut(NamedTuple):
    """How to truncate."""

    strategy: str
    room: int
    """Tokens of text that fit in a row, the template's left out."""
    side: Side
    stride: int
    overflow: bool


class Piece(NamedTuple):
    """For each output row, the run of one text's tokens that it holds."""

    skipped: Indices | int
    lengths: Indices
    windows: Indices | None = None
    """Which of the text's windows that is, when there are windows."""


class Selection(NamedTuple):
    pieces: list[Piece]
    """One for the first text and, in a pair, one for the second."""
    samples: Indices | None = None
    """The input that each row comes from, when there are windows."""


def select(lengths: Sequence[Indices], cut: Cut | None, check_size: CheckSize) -> Selection:
    if cut is None:
        return Selection([Piece(0, whole) for whole in lengths])
    kept = _kept(lengths, cut)
    if cut.stride or cut.overflow:
        _check_stride(lengths, kept, cut)
    if cut.overflow:
        return _windows(lengths, kept, cut, check_size)
    from_left = cut.side == "left"
    return Selection([Piece(whole - part if from_left else 0, part) for whole, part in zip(lengths, kept, strict=True)])


def _kept(lengths: Sequence[Indices], cut: Cut) -> list[Indices]:
    room = cut.room
    if len(lengths) == 1:
        if cut.strategy == "only_second" and (lengths[0] > room).any():
            message = "truncation is 'only_second', but there is no second text to cut. Use 'only_first'."
            raise RequestError(Code.IMPOSSIBLE_LENGTH, message, "truncation")
        return [np.minimum(lengths[0], room)]

    first, second = lengths
    if cut.strategy == "longest_first":
        # The shorter text gets up to half of the room, the longer the rest. In a tie the second counts as longer.
        short = np.minimum(np.minimum(first, second), room // 2)
        long = np.minimum(np.maximum(first, second), room - short)
        first_is_longer = first > second
        return [np.where(first_is_longer, long, short), np.where(first_is_longer, short, long)]

    target, spared = (first, second) if cut.strategy == "only_first" else (second, first)
    stuck = (first + second > room) & (spared >= room)
    if room and stuck.any():
        message = (
            f"Truncation by {cut.strategy!r} cannot fit this pair: the other text alone takes {spared[stuck][0]} "
            f"tokens, and there is room for {room}. Raise max_length, or use 'longest_first'."
        )
        raise RequestError(Code.IMPOSSIBLE_LENGTH, message, "max_length")
    spared = np.minimum(spared, room)
    target = np.minimum(target, room - spared)
    return [target, spared] if cut.strategy == "only_first" else [spared, target]


def _check_stride(lengths: Sequence[Indices], kept: Sequence[Indices], cut: Cut) -> None:
    shares = [part[part < whole] for whole, part in zip(lengths, kept, strict=True)]
    tightest = min(int(share.min(initial=cut.room)) for share in shares)
    if cut.stride >= tightest:
        message = (
            f"stride is {cut.stride}, but a window has room for only {tightest} tokens of a text, so it could not "
            "advance. Lower stride, or raise max_length."
        )
        raise RequestError(Code.IMPOSSIBLE_LENGTH, message, "stride")


def _windows(lengths: Sequence[Indices], kept: Sequence[Indices], cut: Cut, check_size: CheckSize) -> Selection:
    steps = [np.maximum(part - cut.stride, 1) for part in kept]
    counts = [1 - (part - whole) // step for whole, part, step in zip(lengths, kept, steps, strict=True)]
    per_sample = counts[0] * counts[-1] if len(counts) == 2 else counts[0]
    check_size(0, int(per_sample.sum()), 0)

    samples = np.repeat(np.arange(len(per_sample)), per_sample)
    numbers = np.arange(len(samples)) - bounds_of(per_sample)[samples]
    windows = _pair_order(numbers, counts[0][samples], counts[1][samples]) if len(counts) == 2 else [numbers]

    pieces = []
    for whole, part, step, window in zip(lengths, kept, steps, windows, strict=True):
        passed = window * step[samples]
        remaining = whole[samples] - passed
        size = np.minimum(part[samples], remaining)
        pieces.append(Piece(passed if cut.side == "right" else remaining - size, size, window))
    return Selection(pieces, samples)


def _pair_order(numbers: Indices, first_count: Indices, second_count: Indices) -> list[Indices]:
    """Each window of one text meets each of the other, in the order of `tokenizers`.

    With 3 and 2 windows: (0,0), then (1,0) (1,1) (2,0) (2,1), then (0,1).
    """
    middle = (first_count - 1) * second_count
    in_middle = (numbers >= 1) & (numbers <= middle)
    first, second = np.divmod(numbers - 1 + second_count, second_count)
    return [np.where(in_middle, first, 0), np.where(in_middle, second, np.maximum(numbers - middle, 0))]

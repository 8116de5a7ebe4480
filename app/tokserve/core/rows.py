"""Ragged rows in one flat array, so that no token becomes a Python object."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ids: TypeAlias = NDArray[np.uint32]
Indices: TypeAlias = NDArray[np.int64]
Spans: TypeAlias = NDArray[np.int32]
"""A `[start, end)` pair for each token; shape (n, 2)."""

NO_IDS: Ids = np.empty(0, np.uint32)
NO_SPANS: Spans = np.empty((0, 2), np.int32)


def as_ids(values: Sequence[int]) -> Ids:
    return np.array(values, np.uint32)


def bounds_of(lengths: Sequence[int] | Indices) -> Indices:
    """Where rows of these lengths begin, and then where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=bounds[1:], dtype=np.int64)
    return bounds


def ranges(starts: Indices, lengths: NDArray[Any]) -> Indices | slice:
    """An index that selects `lengths[i]` items from each `starts[i]`."""
    if len(starts) == 1:
        start = starts.item()
        return slice(start, start + lengths.item())
    bounds = bounds_of(lengths)
    index = np.repeat(starts - bounds[:-1], lengths)
    index += np.arange(bounds[-1])
    return index


class Rows:
    """Row `i` is `values[bounds[i]:bounds[i + 1]]`."""

    __slots__ = ("bounds", "values")

    def __init__(self, values: NDArray[Any], bounds: Indices) -> None:
        self.values = values
        self.bounds = bounds

    @classmethod
    def of(cls, rows: Sequence[NDArray[Any]], empty: NDArray[Any] = NO_IDS) -> Self:
        values = rows[0] if len(rows) == 1 else np.concatenate([empty, *rows])
        return cls(values, bounds_of([len(row) for row in rows]))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter(self.split())

    def split(self) -> list[NDArray[Any]]:
        values = self.values
        return [values[start:end] for start, end in pairwise(self.bounds.tolist())]

    @property
    def lengths(self) -> Indices:
        return self.bounds[1:] - self.bounds[:-1]

    def with_values(self, values: NDArray[Any]) -> Self:
        """Rows of the same lengths."""
        return type(self)(values, self.bounds)

    def row_of(self, position: int) -> int:
        return int(np.searchsorted(self.bounds, position, side="right")) - 1

    def section(self, first: int, stop: int) -> Self:
        """Rows `first` to `stop`, the latter excluded."""
        bounds = self.bounds[first : stop + 1]
        return type(self)(self.values[bounds[0] : bounds[-1]], bounds - bounds[0])

    def rectangle(self) -> NDArray[Any] | None:
        """The rows as one array, or None if their lengths differ."""
        count = len(self)
        width, rest = divmod(len(self.values), count or 1)
        if rest or (self.lengths != width).any():
            return None
        return self.values.reshape(count, width, *self.values.shape[1:])

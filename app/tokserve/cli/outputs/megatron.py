"""Megatron's indexed dataset: all ids in a .bin, and where each document lies in an .idx."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from tokserve.cli.outputs.base import Block, Writer, about_file, write_about

_HEADER = struct.Struct("<9sQBQQ")
_TYPE_CODES = {"<i4": 4, "<u2": 8}
_MOST_SHORT_IDS = 65500  # where Megatron itself changes type
_STEP = 2**18


class MegatronWriter(Writer):
    """After its header, the index has each sequence's length, each one's byte offset, and each document's first one."""

    only_ids = True

    @staticmethod
    def files(path: Path) -> list[Path]:
        return [about_file(path), path, path.with_suffix(".idx")]

    def __init__(self, files: list[Path], about: dict[str, Any], empty: Block) -> None:
        write_about(files[0], about)
        self._type = "<u2" if about["id_space"] < _MOST_SHORT_IDS else "<i4"
        self._ids, self._index = files[1].open("wb"), files[2].open("w+b")
        self._index.seek(_HEADER.size)
        self._count = 0

    def write(self, block: Block) -> None:
        rows = block.encoded["input_ids"]
        self._ids.write(rows.values.astype(self._type))
        self._index.write(rows.lengths.astype("<i4"))
        self._count += len(rows)

    def finish(self) -> None:
        index, count, offset = self._index, self._count, 0
        for first in range(0, count, _STEP):  # the lengths are read back, so that memory does not grow with them
            index.seek(_HEADER.size + 4 * first)
            lengths = np.frombuffer(index.read(4 * min(_STEP, count - first)), "<i4")
            sizes = lengths.astype("<i8") * np.dtype(self._type).itemsize
            index.seek(_HEADER.size + 4 * count + 8 * first)
            index.write((offset + sizes.cumsum() - sizes).tobytes())
            offset += int(sizes.sum())
        for first in range(0, count + 1, _STEP):
            index.write(np.arange(first, min(first + _STEP, count + 1), dtype="<i8").tobytes())
        index.seek(0)
        index.write(_HEADER.pack(b"MMIDIDX\0\0", 1, _TYPE_CODES[self._type], count, count + 1))

    def close(self) -> None:
        with self._index:
            self._ids.close()

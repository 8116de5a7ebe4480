"""Parquet files as input. `pyarrow` is an extra, and is imported only when it is needed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokserve.cli.progress import Progress
from tokserve.cli.records import Place, Record
from tokserve.cli.terminal import Failure

_ROWS = 256
_BUFFER = 2**20


def is_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq"))


def arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise Failure("Parquet needs an extra. Install it with: pip install 'tokserve[parquet]'") from None
    return pyarrow


def read_rows(path: str, names: Sequence[str], progress: Progress) -> Iterator[Record]:
    """Only the columns that hold `names`; but all of them if the first is missing, so that its error can list them."""
    pa, row = arrow(), 0
    try:
        with pa.parquet.ParquetFile(path, buffer_size=_BUFFER, pre_buffer=False) as file:
            size, present = Path(path).stat().st_size, file.schema_arrow.names
            wanted = [name if name in present else name.partition(".")[0] for name in names]
            columns = [name for name in present if name in wanted or wanted[0] not in present]
            for batch in file.iter_batches(_ROWS, columns=columns, use_threads=False):
                each = batch.nbytes // max(len(batch), 1)
                for fields in batch.to_pylist():
                    row += 1
                    yield Record(Place(path, row=row), fields, each)
                progress.show(path, size * row // max(file.metadata.num_rows, 1), size)
    except (pa.ArrowException, OSError, ValueError) as error:
        after = f" after row {row}" if row else ""
        raise Failure(f"{path} cannot be read as Parquet{after} ({error}). Copy or write it again.") from None

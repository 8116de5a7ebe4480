"""Training files. Each is written under a hidden name, and gets its own only when it is complete."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokserve.cli.outputs.base import Writer
from tokserve.cli.outputs.json_lines import JsonLinesWriter
from tokserve.cli.outputs.megatron import MegatronWriter
from tokserve.cli.outputs.parquet import ParquetWriter
from tokserve.cli.terminal import Failure
from tokserve.errors import ConfigError

WRITERS: dict[str, type[Writer]] = {".jsonl": JsonLinesWriter, ".parquet": ParquetWriter, ".bin": MegatronWriter}


def writer_for(path: Path) -> type[Writer]:
    if path.suffix not in WRITERS:
        raise ConfigError(f"The suffix of --output chooses its format. End {path} in {', '.join(WRITERS)}.")
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise ConfigError(f"The folder {path.parent} does not exist. Create it first.")
    return WRITERS[path.suffix]


@contextmanager
def staged(paths: list[Path]) -> Iterator[list[Path]]:
    """Where to write in place of `paths`. The last one marks the set as complete, so it goes first and comes last."""
    drafts = [path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial") for path in paths]
    try:
        yield drafts
        for draft in drafts:
            with draft.open("r+b") as file:
                os.fsync(file)
        if len(paths) > 1:
            paths[-1].unlink(missing_ok=True)
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    except OSError as error:
        raise Failure(f"{paths[-1]} cannot be written ({error.strerror or error}).") from None
    finally:
        for draft in filter(Path.exists, drafts):
            draft.unlink()

"""Getting a source's files onto the disk, and reading them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from tokserve.config.model import HUB_FILE, TokenizerConfig
from tokserve.errors import LoadError
from tokserve.sources.jobs import cached_job, run_job
from tokserve.sources.layout import matching, tokenizer_files
from tokserve.textfile import decode_text


@dataclass(frozen=True)
class Fetcher:
    """What was fetched once is used from the cache with no request, so ids do not move when a repository does."""

    timeout: float
    refresh: bool = False
    """Ask the Hub even for what is cached."""

    def file(self, location: str) -> Path:
        if hub := HUB_FILE.fullmatch(location):
            return self.hub_files(hub["repo"], hub["revision"] or "main", hub["file"])[hub["file"]]
        return Path(location)

    def hub_files(self, repo: str, revision: str, file: str | None = None) -> dict[str, Path]:
        """One file of a repository, or else all those that make up its tokenizer."""
        cache = Path(constants.HF_HUB_CACHE)

        def is_current(result: Any) -> bool:
            return not self.refresh and all((cache / path).exists() for path in result["files"].values())

        request = {"repo": repo, "revision": revision, "file": file}
        result = cached_job("hub", request, self.timeout, key=[repo, revision, file], is_current=is_current)
        return {name: cache / path for name, path in result["files"].items()}

    def download(self, url: str, sha256: str, target: Path) -> None:
        run_job("download", {"url": url, "sha256": sha256, "target": str(target)}, self.timeout)


def folder_files(folder: Path) -> dict[str, Path]:
    """The files of a folder that make up its tokenizer, under the names that a repository would give them."""
    found = (file for pattern in ("*", "*/*.jinja") for file in folder.glob(pattern) if file.is_file())
    members = {file.relative_to(folder).as_posix(): file for file in found}
    if not tokenizer_files(members) and len(models := matching(members, ["*.model"])) == 1:
        members["tokenizer.model"] = members[models[0]]
    return {name: members[name] for name in tokenizer_files(members)}


def local_files(config: TokenizerConfig) -> list[Path]:
    """The files on this machine that a tokenizer is built from, whether or not they exist."""
    return [
        file for path in config.local_paths() for file in (folder_files(path).values() if path.is_dir() else [path])
    ]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        remedy = "Check the path in the YAML, which is relative to the YAML's own folder."
        raise LoadError(f"{path.name} cannot be read ({error.strerror}). {remedy}", path) from None


def read_text(path: Path) -> str:
    try:
        return decode_text(read_bytes(path))
    except ValueError as error:
        raise LoadError(f"{path.name}: {error}", path) from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise file_error(path, error.lineno, f"this is not valid JSON ({error.msg}). Fix or replace it.") from None


def file_error(path: Path, line: int | None, problem: str) -> LoadError:
    return LoadError(f"{path.name}{f', line {line}' if line else ''}: {problem}", path)


def numbered_lines(path: Path) -> Sequence[tuple[int, str]]:
    """The lines that are not blank, without the spaces and tabs around them."""
    lines = (line.strip(" \t") for line in read_text(path).split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]

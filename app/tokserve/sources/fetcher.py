"""Getting a source's files onto the disk."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from tokserve.sources.jobs import cached_job, run_job

HUB_PREFIX = "hf://"
HUB_FILE = re.compile(r"hf://(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")
HUB_ID = re.compile(r"(?!.*\.json$)\w[\w.-]*(/\w[\w.-]*)?")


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

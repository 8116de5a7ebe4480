"""Fetches the header of a GGUF file on the Hub by ranges. It runs in the child process that does all downloads."""

import hashlib
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from huggingface_hub import constants, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from tokserve.sources.gguf.header import CHUNK_BYTES, parse_header
from tokserve.sources.jobs import write_atomically


def fetch_header(repo: str, commit: str, name: str) -> Path:
    """A GGUF file with no tensors. It is kept apart from the Hub's cache, where it would pass for the model."""
    key = hashlib.sha256(f"{repo}@{commit}/{name}".encode()).hexdigest()[:32]
    target = Path(constants.HF_ASSETS_CACHE, "tokserve", key, Path(name).name)
    with closing(_chunks(hf_hub_url(repo, name, revision=commit))) as chunks:
        write_atomically(target, parse_header(target.name, chunks).data)
    return target


def _chunks(url: str) -> Generator[bytes, None, None]:
    start, patience = 0, constants.HF_HUB_DOWNLOAD_TIMEOUT
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    while True:
        headers["Range"] = f"bytes={start}-{start + CHUNK_BYTES - 1}"
        with get_session().stream("GET", url, headers=headers, timeout=patience, follow_redirects=True) as response:
            if response.status_code == 416:  # the file ends here
                return
            hf_raise_for_status(response)
            if response.status_code != 206:  # a mirror that ignores ranges; we hang up once we have the header
                yield from response.iter_bytes(CHUNK_BYTES) if start == 0 else ()
                return
            data = next(response.iter_bytes(CHUNK_BYTES), b"")
        yield data
        start += len(data)

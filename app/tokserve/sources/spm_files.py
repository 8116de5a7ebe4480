"""The sentencepiece source."""

from pathlib import Path
from typing import Any, Literal

from tokserve.engines.spm import SentencePieceModel
from tokserve.sources.base import LoadedSource, Source, SourceConfig, SourceFiles
from tokserve.sources.fetcher import Fetcher
from tokserve.sources.files import file_error, read_bytes
from tokserve.sources.keys import File
from tokserve.sources.steps import normalizer


class SentencePieceSource(Source):
    type: Literal["sentencepiece"]
    model: File

    file_keys = ("model",)

    @classmethod
    def recognize(cls, path: Path, head: bytes) -> dict[str, Any] | None:
        return {"type": "sentencepiece", "model": str(path)} if path.suffix.lower() == ".model" else None

    def open(self, config: SourceConfig, fetcher: Fetcher) -> LoadedSource:
        return open_sentencepiece(fetcher.file(self.model), config)


def open_sentencepiece(file: Path, config: SourceConfig) -> LoadedSource:
    try:
        model = SentencePieceModel(read_bytes(file), normalizer(config))
    except (RuntimeError, ValueError):
        raise file_error(file, None, "this is no SentencePiece model. Name the binary .model file.") from None
    name = "files/tokenizer.model"
    return LoadedSource(model, SourceFiles({"type": "sentencepiece", "model": name}, {name: file}), model.roles())

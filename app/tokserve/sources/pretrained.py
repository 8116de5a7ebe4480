"""The pretrained source: a repository on the Hub, a folder like one, or a lone tokenizer.json."""

import hashlib
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import tokenizers
from pydantic import ValidationInfo, field_validator

from tokserve.engines.huggingface import HuggingFaceModel
from tokserve.errors import LoadError
from tokserve.sources.base import LoadedSource, Source, SourceConfig, SourceFiles
from tokserve.sources.fetcher import HUB_ID, Fetched, Fetcher
from tokserve.sources.files import file_error, read_bytes, read_text
from tokserve.sources.jobs import cached_job
from tokserve.sources.keys import Token, locate
from tokserve.sources.layout import (
    CONFIG_FILES,
    SENTENCEPIECE_FILES,
    TOKENIZER_FILE,
    WANTED,
    folder_files,
    matching,
    subfolder_hint,
)
from tokserve.sources.spm_files import open_sentencepiece
from tokserve.sources.steps import apply_steps
from tokserve.sources.vocab_files import merge_lines, read_vocab


class PretrainedSource(Source):
    type: Literal["pretrained"]
    name: Token
    """A Hub id, or else an absolute path or an hf:// file."""
    revision: Token = "main"
    subfolder: Token | None = None
    loader: Literal["tokenizers", "transformers"] = "tokenizers"

    file_keys = ("name",)
    takes_pre_tokenizer = True

    @field_validator("name")
    @classmethod
    def _path_or_hub_id(cls, value: str, info: ValidationInfo) -> str:
        location = locate(value, info)
        return value if HUB_ID.fullmatch(value) and not Path(location).exists() else location

    @field_validator("subfolder")
    @classmethod
    def _inside(cls, value: str) -> str:
        if value.startswith("/") or ".." in value.split("/"):
            raise ValueError("This is a folder inside the repository, such as `tokenizer`. Remove the / or the `..`.")
        return value

    def open(self, config: SourceConfig, fetcher: Fetcher) -> LoadedSource:
        return open_pretrained(self, config, fetcher)

    def local_files(self) -> list[Path]:
        paths = super().local_files()
        return list(folder_files(paths[0] / (self.subfolder or "")).values()) if paths and paths[0].is_dir() else paths


def open_pretrained(source: PretrainedSource, config: SourceConfig, fetcher: Fetcher) -> LoadedSource:
    files, warnings = _find_files(source, fetcher)
    exported = SourceFiles(
        {"type": "pretrained", "name": "./files", "loader": source.loader},
        {f"files/{name}": path for name, path in files.items()},
    )
    has_config = any(name in files for name in CONFIG_FILES)
    models = matching(files, SENTENCEPIECE_FILES)
    if models and not has_config:
        return replace(open_sentencepiece(files[models[0]], config), files=exported)

    if TOKENIZER_FILE not in files or source.loader == "transformers":
        facts = _describe(files, fetcher, convert=True)
        tokenizer = _converted(facts["document"])
    elif len(files) == 1:
        tokenizer = _published(files[TOKENIZER_FILE])
        facts = _stored_facts(tokenizer)
    else:
        with ThreadPoolExecutor(1) as pool:  # the child process and this one work side by side
            description = pool.submit(_describe, files, fetcher, convert=False)
            tokenizer = _published(files[TOKENIZER_FILE])
            facts = description.result()

    apply_steps(tokenizer, config, config.pre_tokenizer)
    facts.pop("document", None)
    # transformers fills in its class's usual tokens, which the published file need not have.
    roles = {role: token for role, token in facts.pop("roles").items() if tokenizer.token_to_id(token) is not None}
    model = HuggingFaceModel(tokenizer)
    if model.unknown_id is not None:
        roles.setdefault("unk", tokenizer.id_to_token(model.unknown_id))
    return LoadedSource(model, exported, roles, warnings=warnings, **facts)


def _find_files(source: PretrainedSource, fetcher: Fetcher) -> Fetched:
    if HUB_ID.fullmatch(source.name):
        return fetcher.repository(source.name, source.revision, source.subfolder)
    path = fetcher.file(source.name)
    if not path.is_dir() and not source.subfolder:
        return Fetched({TOKENIZER_FILE: path})
    folder = path / (source.subfolder or "")
    if not (files := folder_files(folder)):
        hint = subfolder_hint(file.relative_to(path).as_posix() for file in path.glob("*/*"))
        raise LoadError(f"The folder {folder.name} has no {WANTED}. {hint}", folder)
    return Fetched(files)


def _published(path: Path) -> tokenizers.Tokenizer:
    text = read_text(path)
    try:
        return tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # the library has no class of its own
        raise file_error(path, None, f"this is no valid tokenizer.json ({error!s:.200}). Replace it.") from None


def _converted(document: str) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer.from_str(document)
    if isinstance(tokenizer.model, tokenizers.models.Unigram):
        # The library reads scores from JSON a last digit off, which changes how ties break.
        model = json.loads(document)["model"]
        vocab = [tuple(entry) for entry in model["vocab"]]
        tokenizer.model = tokenizers.models.Unigram(vocab, model["unk_id"], model["byte_fallback"])
    return tokenizer


def _stored_facts(tokenizer: tokenizers.Tokenizer) -> dict[str, Any]:
    padding = tokenizer.padding
    if padding and tokenizer.token_to_id(padding["pad_token"]) == padding["pad_id"]:
        return {"roles": {"pad": padding["pad_token"]}, "padding_side": padding["direction"]}
    return {"roles": {}}


def _describe(files: dict[str, Path], fetcher: Fetcher, *, convert: bool) -> dict[str, Any]:
    """What transformers makes of clean copies of just these files."""
    contents = {name: _clean_copy(name, path) for name, path in files.items()}
    if TOKENIZER_FILE not in files and not _names_a_class(contents):
        settings = _class_for_format(files) | json.loads(contents.get("tokenizer_config.json", b"{}"))
        contents["tokenizer_config.json"] = json.dumps(settings).encode()
    key = [
        version("transformers"),
        convert,
        {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
    ]
    with tempfile.TemporaryDirectory(prefix="tokserve-") as folder:
        for name, data in contents.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(data)
        return dict(cached_job("describe", {"folder": folder, "convert": convert}, fetcher.timeout, key=key))


def _clean_copy(name: str, path: Path) -> bytes:
    if matching([name], SENTENCEPIECE_FILES):
        return read_bytes(path)
    if name == "merges.txt":
        return "".join(f"{line}\n" for _, line in merge_lines(path)).encode()
    text = read_text(path)
    if name == "vocab.txt":
        text = text.rstrip("\n") + "\n"
    return text.encode()


def _names_a_class(contents: dict[str, bytes]) -> bool:
    return any(
        key in contents.get(name, b"") for name in CONFIG_FILES for key in (b'"tokenizer_class"', b'"model_type"')
    )


def _class_for_format(files: dict[str, Path]) -> dict[str, Any]:
    """For a vocabulary whose repository names no class: the one that defines its file format."""
    if "vocab.json" in files and "merges.txt" in files and "Ġ" in read_vocab(files["vocab.json"]):
        return {"tokenizer_class": "GPT2Tokenizer"}
    if "vocab.txt" in files:
        words = (token for token in read_vocab(files["vocab.txt"]) if token.isascii() and token.isalpha())
        return {"tokenizer_class": "BertTokenizer", "do_lower_case": all(word.islower() for word in words)}
    raise LoadError("Its files do not say how text is split. Declare it with the source type bpe or sentencepiece.")

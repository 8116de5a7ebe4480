"""Which files of a repository or a folder make up its tokenizer. Weights and code never do."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
_SETTINGS = (
    *CONFIG_FILES,
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
)
# Not `*.model`, which some projects use for weights.
SENTENCEPIECE_FILES = ("tokenizer*.model", "*piece*.model", "sp.model", "spm*.model", "*bpe*.model", "*.spm")
WANTED = "tokenizer.json, vocab.json with merges.txt, vocab.txt or SentencePiece model"
_VOCABULARIES = ("vocab.json", "merges.txt", "vocab.txt", *SENTENCEPIECE_FILES)


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    patterns = list(patterns)
    return sorted(
        name
        for name in names
        if any(name.count("/") == pattern.count("/") and fnmatchcase(name, pattern) for pattern in patterns)
    )


def tokenizer_files(names: Iterable[str]) -> list[str]:
    """Those of `names` that a tokenizer needs; none if there is no vocabulary among them."""
    names = list(names)
    vocabulary = [TOKENIZER_FILE] if TOKENIZER_FILE in names else matching(names, _VOCABULARIES)
    return [*vocabulary, *matching(names, _SETTINGS)] if vocabulary else []


def folder_files(folder: Path) -> dict[str, Path]:
    """The files of a folder that make up its tokenizer, under the names that a repository would give them."""
    found = (file for pattern in ("*", "*/*.jinja") for file in folder.glob(pattern) if file.is_file())
    members = {file.relative_to(folder).as_posix(): file for file in found}
    if not tokenizer_files(members) and len(models := matching(members, ["*.model"])) == 1:
        members["tokenizer.model"] = members[models[0]]
    return {name: members[name] for name in tokenizer_files(members)}

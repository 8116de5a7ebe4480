"""The keys of one tokenizer's YAML."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tokenizers
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from tokserve.core.vocabulary import MAX_ID
from tokserve.engines.openai import encoding_names
from tokserve.errors import quote, suggest
from tokserve.schemas.base import Schema
from tokserve.schemas.catalog import OptionDefaults
from tokserve.schemas.options import Positive

HUB_PREFIX = "hf://"
HUB_FILE = re.compile(r"hf://(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")
HUB_ID = re.compile(r"(?!.*\.json$)\w[\w.-]*(/\w[\w.-]*)?")
NAME = re.compile(r"\w[\w.:@+/-]{0,199}")

_NORMALIZERS = ("nfc", "nfd", "nfkc", "nfkd", "lowercase", "strip_accents")


def is_template_text(value: str) -> bool:
    """Whether a `chat_template` is Jinja, rather than the name of a file."""
    return "{{" in value or "{%" in value


def _locate(value: str, info: ValidationInfo) -> str:
    if not value.startswith(HUB_PREFIX):
        # Not resolved: in a ConfigMap the links are what stays put.
        return str(Path((info.context or {}).get("folder", ""), Path(value).expanduser()).absolute())
    if not HUB_FILE.fullmatch(value):
        raise ValueError("Write a file on the Hub as hf://owner/repo/file, or hf://owner/repo@revision/file.")
    return value


def _locate_template(value: str, info: ValidationInfo) -> str:
    if not is_template_text(value):
        return _locate(value, info)
    from tokserve.chat.jinja.sandbox import Program

    try:
        Program(value)
    except ValueError as error:
        raise ValueError(f"This is not valid Jinja ({error}). Fix the template.") from None
    return value


def _check_name(value: str) -> str:
    if not NAME.fullmatch(value):
        raise ValueError("A name begins with a letter or a digit, and may also hold . : @ + / _ and -. Rename it.")
    return value


Token = Annotated[str, Field(min_length=1)]
File = Annotated[Token, AfterValidator(_locate)]
ChatTemplate = Annotated[Token, AfterValidator(_locate_template)]
Name = Annotated[str, AfterValidator(_check_name)]


class Section(Schema):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        optional = {name for name, field in cls.model_fields.items() if not field.is_required()}
        return {key: value for key, value in data.items() if value is not None or key not in optional}


class PretrainedSource(Section):
    type: Literal["pretrained"]
    name: Token
    """A Hub id, or else an absolute path or an hf:// file."""
    revision: Token = "main"
    loader: Literal["tokenizers", "transformers"] = "tokenizers"

    @field_validator("name")
    @classmethod
    def _path_or_hub_id(cls, value: str, info: ValidationInfo) -> str:
        location = _locate(value, info)
        return value if HUB_ID.fullmatch(value) and not Path(location).exists() else location


class BpeSource(Section):
    type: Literal["bpe"]
    vocab: File
    merges: File


class WordSource(Section):
    type: Literal["wordpiece", "word_level"]
    vocab: File


class SentencePieceSource(Section):
    type: Literal["sentencepiece"]
    model: File


class TiktokenSource(Section):
    type: Literal["tiktoken"]
    name: Token | None = None
    file: File | None = None
    pattern: Token | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.name not in encoding_names() and not (self.file and self.pattern):
            problem = f"tiktoken has no encoding {quote(self.name)}." if self.name else "There is no name."
            hint = suggest(self.name or "", encoding_names())
            raise ValueError(f"{problem}{hint} Name one of {', '.join(encoding_names())}; or give file and pattern.")
        return self


Source = PretrainedSource | BpeSource | WordSource | SentencePieceSource | TiktokenSource


class Replacement(Section):
    replace: Token
    with_: str = Field(alias="with")

    @field_validator("replace")
    @classmethod
    def _compiles(cls, value: str) -> str:
        try:
            tokenizers.Regex(value)
        except Exception as error:  # the library has no class of its own
            raise ValueError(f"This is no regular expression ({error}). Fix it, inside single quotes.") from None
        return value


def _normalizer_step(value: Any) -> Any:
    if isinstance(value, dict):
        return Replacement.model_validate(value)
    if value not in _NORMALIZERS:
        choices = f"{', '.join(_NORMALIZERS)} or {{replace: REGEX, with: TEXT}}"
        raise ValueError(f"Unknown step {quote(str(value))}.{suggest(str(value), _NORMALIZERS)} Choose from {choices}.")
    return value


class AddedTokenConfig(Section):
    text: Token
    id: Annotated[int, Field(ge=0, le=MAX_ID)] | None = None
    special: bool = False


class TemplateConfig(Section):
    prefix: list[Token] = []
    suffix: list[Token] = []
    separator: list[Token] | None = None
    """Between the texts of a pair. Default: the suffix."""


class DecoderConfig(Section):
    skip_tokens: list[Token] | None = None
    join: str | None = None
    replace: dict[Token, str] = {}
    strip: bool = False


class TokenizerConfig(Section):
    source: Annotated[Source, Field(discriminator="type")]
    normalizer: list[Annotated[str | Replacement, BeforeValidator(_normalizer_step)]] = []
    pre_tokenizer: Literal["byte_level", "metaspace", "whitespace", "bert"] | None = None
    special_tokens: dict[Token, Token | None] = {}
    added_tokens: list[AddedTokenConfig] = []
    template: TemplateConfig | None = None
    match_special: list[Token] | None = None
    whole_input_tokens: list[Token] = []
    force_last_token: Token | None = None
    decoder: DecoderConfig = DecoderConfig()
    chat_template: ChatTemplate | dict[Token, ChatTemplate] | None = None
    defaults: OptionDefaults = OptionDefaults()
    engine: Literal["auto", "reference"] = "auto"
    aliases: list[Name] = []
    description: str = ""
    model_max_length: Positive | None = None
    default: bool = False
    preload: bool = False

    @field_validator("pre_tokenizer")
    @classmethod
    def _source_can_be_split(cls, value: str, info: ValidationInfo) -> str:
        if isinstance(source := info.data.get("source"), TiktokenSource | SentencePieceSource):
            raise ValueError(f"A {source.type} source splits text by its own rules. Remove this key.")
        return value

    @field_validator("added_tokens")
    @classmethod
    def _added_once(cls, tokens: list[AddedTokenConfig]) -> list[AddedTokenConfig]:
        seen: dict[str | int, int] = {}
        for index, token in enumerate(tokens):
            for value in (token.text, token.id):
                if value is not None and seen.setdefault(value, index) != index:
                    raise ValueError(f"Entries {seen[value]} and {index} both have {value!r}. Change one.")
        return tokens

    def chat_templates(self) -> dict[str, str]:
        """By name: Jinja text, or where its file is."""
        return {"default": self.chat_template} if isinstance(self.chat_template, str) else self.chat_template or {}

    def local_paths(self) -> list[Path]:
        """The files and folders on this machine that the tokenizer is built from."""
        keys = ("name",) if isinstance(self.source, PretrainedSource) else ("vocab", "merges", "model", "file")
        locations = [getattr(self.source, key, None) for key in keys]
        locations += [value for value in self.chat_templates().values() if not is_template_text(value)]
        return [Path(location) for location in locations if location and Path(location).is_absolute()]

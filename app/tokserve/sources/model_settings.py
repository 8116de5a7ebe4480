"""What a folder's tokenizer_config.json says about a maker's file, which `transformers` cannot read for us."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tokserve.core.options import Side
from tokserve.core.vocabulary import MAX_ID
from tokserve.sources.files import file_error, read_json, read_text
from tokserve.sources.layout import PROCESSOR_FILES, TOKENIZER_CONFIG

TEMPLATE = "chat_template.jinja"
_NO_REAL_LENGTH = 10**15


class _Token(BaseModel):
    content: Annotated[str, Field(min_length=1)]
    special: bool = True


def _by_name(templates: Any) -> Any:
    if isinstance(templates, list) and all(isinstance(entry, dict) for entry in templates):
        return {entry.get("name"): entry.get("template") for entry in templates}
    return {"default": templates} if templates and isinstance(templates, str) else templates or {}


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    tokenizer_class: str | None = None
    added_tokens_decoder: dict[Annotated[int, Field(ge=0, le=MAX_ID)], _Token] = {}
    chat_template: Annotated[dict[str, str], BeforeValidator(_by_name)] = {}
    model_max_length: float | None = None
    padding_side: Side = "right"
    truncation_side: Side = "right"

    @classmethod
    def read(cls, files: Mapping[str, Path]) -> Self:
        settings = cls._of(files.get(TOKENIZER_CONFIG))
        if TEMPLATE in files:
            settings.chat_template["default"] = read_text(files[TEMPLATE])
        for name in PROCESSOR_FILES:
            settings.chat_template = settings.chat_template or cls._of(files.get(name)).chat_template
        return settings

    @classmethod
    def _of(cls, path: Path | None) -> Self:
        if path is None:
            return cls()
        try:
            return cls.model_validate(read_json(path))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"])) or "its top level"
            raise file_error(path, None, f"{key}: {problem['msg']}. Fix the file.") from None

    def roles(self) -> dict[str, str]:
        tokens = {key.removesuffix("_token"): value for key, value in self if key.endswith("_token")}
        texts = {role: token.get("content") if isinstance(token, dict) else token for role, token in tokens.items()}
        return {role: text for role, text in texts.items() if isinstance(text, str)}

    def facts(self) -> dict[str, Any]:
        """As fields of a LoadedSource."""
        length = self.model_max_length or 0
        return {
            "model_max_length": int(length) if 1 <= length < _NO_REAL_LENGTH else None,
            "padding_side": self.padding_side,
            "truncation_side": self.truncation_side,
            "chat_templates": self.chat_template,
        }

"""Reads the settings' variables, and checks each value, with pydantic-settings."""

from collections.abc import Mapping, Sequence
from dataclasses import Field as Setting
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, create_model
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode

from tokserve.errors import ConfigError

_PREFIX = "TOKSERVE_"


def read_settings(
    settings: Sequence[Setting[Any]], environ: Mapping[str, str], given: dict[str, Any]
) -> dict[str, Any]:
    """Each setting's value: the given one, else its variable's, else its default."""
    variables = {**environ, f"{_PREFIX}PORT": _port_variable(environ)}

    class FromEnviron(BaseSettings):
        @classmethod
        def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> tuple[Any, ...]:
            source = EnvSettingsSource(settings_cls, env_prefix=_PREFIX)
            source.env_vars = {name.lower(): text.strip() for name, text in variables.items() if text.strip()}
            return sources["init_settings"], source

    declared: dict[str, Any] = {setting.name: (_checked_type(setting), setting.default) for setting in settings}
    try:
        return dict(create_model("Settings", __base__=FromEnviron, **declared)(**given))
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        remedy = problem["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        raise ConfigError(f"--{name.replace('_', '-')} ({_PREFIX}{name.upper()}) is not valid. {remedy}.") from None


def _checked_type(setting: Setting[Any]) -> Any:
    rules = setting.metadata
    if setting.type in (int, float):
        return Annotated[setting.type, Field(ge=rules.get("least", 1), le=rules.get("most", 2**62))]
    if isinstance(setting.default, tuple):
        return Annotated[
            setting.type, NoDecode, BeforeValidator(lambda value: _items(value, rules.get("separator", ",")))
        ]
    return Annotated[setting.type, BeforeValidator(str)] if setting.type is str else setting.type


def _items(value: Any, separator: str) -> list[str]:
    if isinstance(value, str):
        value = [item.strip() for item in value.split(separator) if item.strip()] or [""]
    if not all(str(item).strip() for item in value):
        raise ValueError("It is empty. Give it a value, or leave it out")
    return [str(item) for item in value]


def _port_variable(environ: Mapping[str, str]) -> str:
    own = environ.get(f"{_PREFIX}PORT", "")
    # Kubernetes sets TOKSERVE_PORT=tcp://... in every pod beside a Service named tokserve.
    return own if own and not own.startswith("tcp://") else environ.get("PORT", "")

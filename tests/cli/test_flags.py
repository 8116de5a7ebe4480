"""An option is declared in its schema. The flags come from there, and the resolved options agree with it."""

import re
from typing import Annotated, get_args, get_origin, get_type_hints

import pytest
import typer

from tokserve.cli import app
from tokserve.core.options import DecodeOptions, EncodeOptions
from tokserve.schemas.encoding import BatchRequest
from tokserve.schemas.options import DecodeFields, EncodeFields
from tokserve.schemas.splitting import ChunkRequest


def members(kind):
    """The types that a union allows, without None and without bounds."""
    if get_origin(kind) is Annotated:
        return members(get_args(kind)[0])
    if type(None) in get_args(kind) or bool in get_args(kind):
        return {member for each in get_args(kind) if each is not type(None) for member in members(each)}
    return {kind}


@pytest.mark.parametrize(("schema", "options"), [(EncodeFields, EncodeOptions), (DecodeFields, DecodeOptions)])
def test_the_resolved_options_have_the_names_types_and_defaults_of_the_schema(schema, options):
    fields = schema.model_fields
    declared = {name: members(field.annotation) for name, field in fields.items()}
    assert declared == {name: members(kind) for name, kind in get_type_hints(options).items()}
    for name, default in options._field_defaults.items():
        word = str(default).lower()
        stated = rf"Default: {word}\.|else `{word}`|`{word}`[^`]*the default"
        assert default is None or re.search(stated, fields[name].description), name


@pytest.mark.parametrize(
    ("command", "schema", "others"),
    [
        ("encode", BatchRequest, {"text_pairs", "ids", "conversations", *DecodeFields.model_fields}),
        ("decode", DecodeFields, set()),
        ("chunk", ChunkRequest, {"text"}),
    ],
)
def test_each_option_has_a_flag(command, schema, others):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[command].params}
    assert schema.model_fields.keys() - flags == others

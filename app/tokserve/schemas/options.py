"""The options as a request or a YAML's `defaults` gives them. Absent and null both mean "not given"."""

from typing import Annotated, Any, TypeVar

from pydantic import Field

from tokserve.core.options import (
    DecodeOptions,
    EncodeOptions,
    OffsetUnit,
    Padding,
    Side,
    SpecialText,
    Truncation,
    UnknownIds,
)
from tokserve.schemas.base import Schema

Options = TypeVar("Options", EncodeOptions, DecodeOptions)

# Far above every limit, and low enough that sums over a batch cannot overflow.
Positive = Annotated[int, Field(ge=1, le=2**40)]
NonNegative = Annotated[int, Field(ge=0, le=2**40)]


class SpecialTextField(Schema):
    special_text: SpecialText | None = None
    """What special-token text in the input is: control ids (`parse`, the default), ordinary `text`, or an `error`.

    The default is `text` where the source sets `split_special_tokens`.
    """


class SpecialTokenFields(SpecialTextField):
    add_special_tokens: bool | None = None
    """Add the tokenizer's template, such as `[CLS]` and `[SEP]`. Default: true."""


class OffsetUnitField(Schema):
    offset_unit: OffsetUnit | None = None
    """What offsets count: `char` (code points, the default), `utf16` (as in JavaScript and Java) or `byte`."""


class EncodeFields(OffsetUnitField, SpecialTokenFields):
    padding: Padding | None = None
    """Pad to the `longest` row (or true), or to `max_length`. Default: false."""
    truncation: Truncation | None = None
    """Which text to cut; true is `longest_first`. Unset, it cuts when `max_length` is given and padding is off."""
    max_length: Positive | None = None
    """The length to cut or pad to, special tokens included. Default: the tokenizer's `model_max_length`."""
    pad_to_multiple_of: Positive | None = None
    """With padding on, round the padded length up to a multiple of this."""
    padding_side: Side | None = None
    """Default: the source's, else `right`."""
    truncation_side: Side | None = None
    """The end that is cut off. Default: the source's, else `right`."""
    pad_token: str | None = None
    """A token of the vocabulary to pad with, for tokenizers that have none."""
    return_overflowing_tokens: bool | None = None
    """On `/batch`, return what truncation cuts off as further rows. Default: false."""
    stride: NonNegative | None = None
    """How many tokens each of those rows repeats from the one before. Default: 0."""
    return_attention_mask: bool | None = None
    """Default: true."""
    return_tokens: bool | None = None
    """Add `tokens`. Default: false."""
    return_token_type_ids: bool | None = None
    """Add `token_type_ids`. Default: false."""
    return_special_tokens_mask: bool | None = None
    """Add `special_tokens_mask`. Default: false."""
    return_offsets_mapping: bool | None = None
    """Add `offset_mapping`. Default: false."""
    return_word_ids: bool | None = None
    """Add `word_ids`. Default: false."""
    return_sequence_ids: bool | None = None
    """Add `sequence_ids`. Default: false."""


class DecodeFields(Schema):
    skip_special_tokens: bool | None = None
    """Leave special tokens out of the text. Default: false."""
    clean_up_tokenization_spaces: bool | None = None
    """Remove the space before punctuation and English contractions. Default: the source's, else `false`."""
    unknown_ids: UnknownIds | None = None
    """An id outside the vocabulary is an `error` (the default), is left out (`skip`), or reads as the `unk` token."""


def resolve(given: Schema, defaults: Options) -> Options:
    """`defaults`, with each option that `given` sets."""
    positions, values = _POSITIONS[type(defaults)], given.__dict__
    options: list[Any] | None = None
    for name in given.__pydantic_fields_set__:
        if name in positions and values[name] is not None:
            options = options or list(defaults)
            options[positions[name]] = values[name]
    return defaults if options is None else tuple.__new__(type(defaults), options)


_POSITIONS = {kind: {name: at for at, name in enumerate(kind._fields)} for kind in (EncodeOptions, DecodeOptions)}

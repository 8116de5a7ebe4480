"""The facts about a template that decide how messages are prepared for it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

NoText: TypeAlias = Literal["absent", "empty", "null"]
"""The ways to give a message no `content`."""


class ContentForms(NamedTuple):
    """Those that a template writes out in full."""

    string: bool = True
    parts: bool = False


class Reads(NamedTuple):
    content: Mapping[str, ContentForms]
    """By role. That of `user` goes for the roles that are missing."""
    plain_roles: frozenset[str]
    """The roles whose messages it reads as they are, if their content is a string."""
    developer: bool
    """Whether it has a place for that role."""
    tool_data: bool
    """Whether it writes a tool's result that is not text."""
    string_arguments: bool
    object_arguments: bool
    beside_calls: tuple[NoText, ...]
    """The forms of no content with which it writes a message's calls."""
    only_reasoning_key: bool
    """Whether it reads `reasoning`, and neither of its other names."""
    vllm_parts: bool
    vllm_developer: bool
    sglang_parts: bool

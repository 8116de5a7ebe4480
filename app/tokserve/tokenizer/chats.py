"""A tokenizer's chat templates, compiled once."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from tokserve.chat.markers import Markers
from tokserve.core.vocabulary import Vocabulary
from tokserve.engines.base import any_of
from tokserve.errors import Code, LoadError, RequestError, quote, suggest
from tokserve.logs import log

if TYPE_CHECKING:
    from tokserve.chat.jinja.template import ChatTemplate


class Chat(NamedTuple):
    template: "ChatTemplate"
    markers: Markers


class Chats:
    """`declared` templates are the YAML's, and must compile. A source's broken one fails only the chats that use it."""

    def __init__(self, name: str, sources: Mapping[str, str], vocabulary: Vocabulary, *, declared: bool) -> None:
        self._name = name
        self._names = sorted(sources)
        self._chats: dict[str, Chat] = {}
        self._problems: dict[str, str] = {}
        for key, source in sources.items():
            try:
                self._chats[key] = _compile(source, vocabulary)
            except ValueError as error:
                problem = f"The chat template {key!r} is not valid Jinja ({error})."
                if declared:
                    raise LoadError(f"chat_template: {problem} Fix its file.") from None
                self._problems[key] = f"{problem} Give the tokenizer a chat_template in its YAML."
                log(logging.WARNING, self._problems[key], tokenizer=name)

    def choose(self, name: str | None, *, with_tools: bool) -> Chat:
        key = name if name is not None else "tool_use" if with_tools and "tool_use" in self._names else "default"
        if chat := self._chats.get(key):
            return chat
        param, names = "chat_template", ", ".join(self._names)
        if key in self._problems:
            message = self._problems[key]
        elif not self._names:
            param = "tokenizer"
            message = f"The tokenizer {self._name!r} has no chat template. Use one that has, or add one in its YAML."
        elif name is None:
            message = f"This tokenizer has no default chat template. Name one in chat_template: {names}."
        else:
            message = (
                f"There is no chat template {quote(name)}.{suggest(name, self._names)} This field takes no Jinja, "
                f"only the name of one of the tokenizer's templates: {names}."
            )
        raise RequestError(Code.CHAT_TEMPLATE, message, param)


def _compile(source: str, vocabulary: Vocabulary) -> Chat:
    from tokserve.chat.jinja.template import ChatTemplate

    template = ChatTemplate(source, vocabulary.role_tokens())
    special = {token.text: token.id for token in vocabulary.added if token.special and token.text}
    return Chat(template, Markers(special, any_of(special), template.sought, template.texts))

"""The chat format of a tokenizer that has Jinja templates."""

import logging
from typing import NamedTuple

from tokserve.chat.base import ChatOptions, ChatSource, Prompt, TextEncoder
from tokserve.chat.conversation import Conversation, has_parts
from tokserve.chat.guard import Guard
from tokserve.chat.jinja.template import ChatTemplate
from tokserve.chat.markers import Markers
from tokserve.chat.prepare import prepare
from tokserve.core.vocabulary import Vocabulary
from tokserve.cost import Budget, Cost
from tokserve.engines.base import any_of
from tokserve.errors import Code, LoadError, RequestError, quote, suggest
from tokserve.logs import log


class Chat(NamedTuple):
    template: ChatTemplate
    markers: Markers


class JinjaFormat:
    """`declared` templates are the YAML's, and must compile. A source's broken one fails only the chats that use it."""

    counts_only = False

    def __init__(self, given: ChatSource) -> None:
        name, vocabulary, sources, declared = given[:4]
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

    def cost(self, messages: int, size: int) -> Cost:
        return Cost(2000 * messages + 16 * size, 30e-6 * messages + 10e-9 * size)

    def encode(self, conversation: Conversation, options: ChatOptions, encoder: TextEncoder, budget: Budget) -> Prompt:
        given = prepare(conversation, options.prepare, budget)
        template, markers = self.choose(options.template, with_tools=given.tools is not None)
        conversation = template.fitted(given)
        if options.prepare == "sglang":
            rejoined = [
                {**new, "content": " ".join(part["text"] for part in old["content"])}
                if has_parts(old) and not has_parts(new)
                else new
                for old, new in zip(given.messages, conversation.messages, strict=True)
            ]
            conversation = conversation._replace(messages=rejoined)
        meter = template.meter(budget)
        text = template.render(conversation, meter)
        if options.prepare == "auto":
            template.refuse_ignored(conversation, text, meter)
        if options.wants == "text":
            return Prompt(0, None, text)
        ids = encoder.encode([text], "parse", budget).values
        if options.special_text in ("text", "error"):
            harmless = markers.defuse(conversation)
            defused = text if harmless == conversation else template.render(harmless, meter)
            guard = Guard(encoder, conversation, text, defused, markers.find(defused))
            ids = guard.ids(ids, options.special_text, budget)
        return Prompt(len(ids), ids, text)

    def choose(self, name: str | None, *, with_tools: bool) -> Chat:
        key = name if name is not None else "tool_use" if with_tools and "tool_use" in self._names else "default"
        if chat := self._chats.get(key):
            return chat
        param, names = "chat_template", ", ".join(self._names)
        if key in self._problems:
            message = self._problems[key]
        elif name is None:
            message = f"This tokenizer has no default chat template. Name one in chat_template: {names}."
        else:
            message = (
                f"There is no chat template {quote(name)}.{suggest(name, self._names)} This field takes no Jinja, "
                f"only the name of one of the tokenizer's templates: {names}."
            )
        raise RequestError(Code.CHAT_TEMPLATE, message, param)


def _compile(source: str, vocabulary: Vocabulary) -> Chat:
    template = ChatTemplate(source, vocabulary.role_tokens())
    special = {token.text: token.id for token in vocabulary.added if token.special and token.text}
    return Chat(template, Markers(special, any_of(special), template.sought, template.texts))

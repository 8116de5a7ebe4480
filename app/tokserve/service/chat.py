"""A conversation becomes a prompt and its ids."""

from collections import Counter

import numpy as np

from tokserve.chat.conversation import Conversation, Message, checked_messages
from tokserve.chat.markers import Marker, cut_at, lines_up
from tokserve.core.options import SpecialText
from tokserve.core.rows import Ids
from tokserve.cost import Budget, Cost
from tokserve.errors import Code, RequestError, quote
from tokserve.schemas.chat import ChatFields, ChatRequest
from tokserve.service import estimates
from tokserve.service.context import Context, Result
from tokserve.tokenizer import Tokenizer
from tokserve.tokenizer.loaded import special_text_error

_MESSAGE = Cost(2000, 30e-6)
_RENDERED_BYTE = Cost(16, 10e-9)


def chat_cost(request: ChatRequest, context: Context) -> Cost:
    return conversation_cost(context.tokenizer(request.tokenizer), request.messages, context.body_size)


def conversation_cost(tokenizer: Tokenizer, messages: list[Message], size: int) -> Cost:
    rendering = _MESSAGE.times(len(messages)).plus(_RENDERED_BYTE.times(size))
    return rendering.plus(estimates.encoding(tokenizer, size))


def chat(request: ChatRequest, context: Context) -> Result:
    tokenizer = context.tokenizer(request.tokenizer)
    text, ids = encode_chat(tokenizer, request.messages, request, context)
    context.check_output(len(ids))
    return {"tokenizer": tokenizer.name, "text": text, "input_ids": ids, "count": len(ids)}


def encode_chat(tokenizer: Tokenizer, messages: list[Message], fields: ChatFields, budget: Budget) -> tuple[str, Ids]:
    """The prompt and its ids. The template writes the special tokens, so none is added."""
    template, markers = tokenizer.chats.choose(fields.chat_template, with_tools=fields.tools is not None)
    conversation = template.fitted(_conversation(messages, fields))
    meter = template.meter(budget)
    text = template.render(conversation, meter)
    template.refuse_ignored(conversation, text, meter)

    ids = tokenizer.encode([text], "parse", budget).values
    special_text = fields.special_text or tokenizer.encode_defaults.special_text
    if special_text != "parse":
        harmless = markers.defuse(conversation)
        defused = text if harmless == conversation else template.render(harmless, meter)
        guard = _Guard(tokenizer, conversation, text, defused, markers.find(defused))
        ids = guard.ids(ids, special_text, budget)
    budget.tokens = len(ids)
    return text, ids


def _conversation(messages: list[Message], fields: ChatFields) -> Conversation:
    continued = "content" if fields.continue_final_message is True else fields.continue_final_message or None
    if continued and fields.add_generation_prompt:
        message = "continue_final_message leaves a turn open, and add_generation_prompt begins another. Choose one."
        raise RequestError(Code.INVALID_REQUEST, message, "continue_final_message")
    return Conversation(
        checked_messages(messages),
        fields.tools,
        fields.documents,
        fields.chat_template_kwargs,
        bool(fields.add_generation_prompt),
        continued,
    )


class _Guard:
    """Lets a prompt have no special tokens but `own`, the markers that the template writes into the `defused` one."""

    def __init__(
        self, tokenizer: Tokenizer, conversation: Conversation, text: str, defused: str, own: list[Marker]
    ) -> None:
        self._tokenizer = tokenizer
        self._conversation = conversation
        self._text = text
        self._defused = defused
        self._own = own
        self._allowed = Counter(marker.id for marker in own)

    def ids(self, parsed: Ids, special_text: SpecialText, budget: Budget) -> Ids:
        """`parsed` are the ids of the prompt with every special token's text as that token."""
        aligned = self._defused is self._text or lines_up(self._own, self._defused, self._text)
        token = self._surplus(parsed) or self._surplus_text() or (None if aligned else self._spelled(parsed))
        if token is None:
            return parsed
        if special_text == "error":
            raise special_text_error(token, special_text, self._place(token))
        if not aligned:
            message = (
                f"The chat template itself acts on special-token text in this conversation, so {quote(token)} cannot "
                "be kept as ordinary text. Remove such text, or set special_text to 'parse' to accept it."
            )
            raise RequestError(Code.SPECIAL_TEXT, message, self._place(token))
        ids = self._tokenizer.engine.encode_marked(cut_at(self._matched(budget), self._text), budget)
        if token := self._surplus(ids):
            raise special_text_error(token, special_text, self._place(token))
        return ids

    def _control_ids(self, ids: Ids) -> Counter[int]:
        return Counter(ids[self._tokenizer.control.take(ids)].tolist())

    def _surplus(self, ids: Ids) -> str | None:
        """A control token that the ids have more often than the template wrote it."""
        surplus = self._control_ids(ids) - self._allowed
        return self._tokenizer.vocabulary.token(next(iter(surplus))) if surplus else None

    def _surplus_text(self) -> str | None:
        """What the ids cannot show: the unknown token's text, or a marker's where one of the template's is no match."""
        vocabulary, unknown_id = self._tokenizer.vocabulary, self._tokenizer.unknown_id
        unknown = [unknown_id] if unknown_id is not None and vocabulary.special[unknown_id] else []
        tokens = vocabulary.tokens[[*self._allowed, *unknown]].tolist()
        return next((token for token in tokens if self._text.count(token) > self._defused.count(token)), None)

    def _spelled(self, ids: Ids) -> str | None:
        """A control token of the ids that is also in one of the caller's strings."""
        tokens = self._tokenizer.vocabulary.tokens[list(self._control_ids(ids))].tolist()
        return next((token for token in tokens if self._conversation.place_of(token)), None)

    def _matched(self, budget: Budget) -> list[Marker]:
        """The template's markers, less those that the tokenizer would not recognise where they stand."""
        tokens = [token for token in self._tokenizer.vocabulary.added if token.id in self._allowed]
        matched = {token.id for token in tokens if token.matched}
        own = [marker for marker in self._own if marker.id in matched]
        if not any(token.single_word or token.normalized for token in tokens):
            return own
        rows, spans = self._tokenizer.locate([self._text], "parse", budget)
        covering = np.searchsorted(spans[:, 0], [marker.start for marker in own], side="right") - 1
        return [marker for marker, found in zip(own, rows.values[covering].tolist(), strict=True) if marker.id == found]

    def _place(self, token: str) -> str:
        return self._conversation.place_of(token) or "messages"

"""Keeps the caller's strings from becoming control ids."""

from collections import Counter

import numpy as np

from tokserve.chat.base import TextEncoder
from tokserve.chat.conversation import Conversation
from tokserve.chat.markers import Marker, cut_at, lines_up
from tokserve.core.options import SpecialText
from tokserve.core.rows import Ids
from tokserve.cost import Budget
from tokserve.errors import Code, RequestError, quote


class Guard:
    """Lets a prompt have no special tokens but `own`, the markers that the template writes into the `defused` one."""

    def __init__(
        self, tokenizer: TextEncoder, conversation: Conversation, text: str, defused: str, own: list[Marker]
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


def special_text_error(token: str, special_text: SpecialText, param: str) -> RequestError:
    if special_text == "error":
        message = (
            f"The text holds the special token {quote(token)}. Remove it, or set special_text to 'text' or 'parse'."
        )
    else:
        message = (
            f"This tokenizer's model turns part of the text into the special token {quote(token)} even as ordinary "
            "text. Remove that part, or set special_text to 'parse' to accept it."
        )
    return RequestError(Code.SPECIAL_TEXT, message, param)

"""From a conversation to its ids with one template: prepare, check for losses, render, encode, guard."""

import numpy as np
from numpy.typing import NDArray

from tokserve.chat.base import ChatOptions, Prompt, TextEncoder
from tokserve.chat.conversation import Conversation
from tokserve.chat.guard import Guard
from tokserve.chat.jinja.losses import LossCheck
from tokserve.chat.jinja.meter import Meter
from tokserve.chat.jinja.probes import ROLES, Prober
from tokserve.chat.jinja.program import generated_spans
from tokserve.chat.jinja.template import ChatTemplate
from tokserve.chat.markers import Markers
from tokserve.chat.prepare import prepare
from tokserve.chat.prepare.auto import repair
from tokserve.chat.screen import Screen
from tokserve.core.rows import Ids, Spans
from tokserve.core.vocabulary import Vocabulary
from tokserve.cost import Budget
from tokserve.errors import Code, RequestError
from tokserve.settings import Limits


class TemplateEncoder:
    def __init__(self, template: ChatTemplate, vocabulary: Vocabulary, *, shortcuts: bool) -> None:
        self.template, syntax = template, template.syntax
        prober = Prober(template)
        self._reads = prober.reads()
        self.timing = prober.timing(self._reads)
        self._losses = LossCheck(template, self._reads, Meter(Budget(Limits())), remember=shortcuts)
        sought = syntax.literals.union(ROLES)
        self._markers = Markers(vocabulary, sought, [*syntax.texts, *set(prober.prompts)], syntax.rewrites)
        self._screen = Screen(self._markers, vocabulary, sought, syntax.rewrites) if shortcuts else None

    def encode(self, given: Conversation, options: ChatOptions, encoder: TextEncoder, budget: Budget) -> Prompt:
        conversation, meter = prepare(given, options.prepare, self._reads, budget), Meter(budget)
        if conversation.chat_template_kwargs:
            self.template.check_variables(conversation.chat_template_kwargs)
        if options.prepare == "auto":
            finding = self._losses.check(conversation, meter)
            if finding.repairs:
                conversation = conversation._replace(
                    messages=repair(conversation.messages, finding.repairs, self._reads)
                )
            if finding.lost:
                self.template.render(conversation, meter)  # its own refusal would say more
                raise finding.error()
        if options.wants == "text" and options.special_text != "error":
            return Prompt(0, None, self.template.render(conversation, meter) + conversation.appended)

        prompt = None
        if not (options.return_offsets or options.return_markers_mask or options.return_assistant_mask):
            screen = None if options.special_text == "parse" else self._screen
            if options.special_text == "parse" or (screen and screen.passes(conversation)):
                text = self.template.render(conversation, meter)
                ids = encoder.encode([text], "parse", budget).values
                prompt = Prompt(len(ids), ids, text) if not screen or screen.passes_ids(text, ids) else None
        prompt = prompt or self._encode_in_full(given, conversation, options, encoder, meter, budget)
        return _with_appended(prompt, conversation, options, encoder, budget) if conversation.appended else prompt

    def _encode_in_full(
        self,
        given: Conversation,
        conversation: Conversation,
        options: ChatOptions,
        encoder: TextEncoder,
        meter: Meter,
        budget: Budget,
    ) -> Prompt:
        """With the guard, spans and masks."""
        template, markers, special_text = self.template, self._markers, options.special_text or "parse"
        masks_assistant = options.return_assistant_mask and template.syntax.marks_generation
        if masks_assistant and given.continued_key:
            message = "A message that is left open has no end for its mask. Leave continue_final_message out."
            raise RequestError(Code.INVALID_REQUEST, message, "return_assistant_tokens_mask")
        hidden = conversation if special_text == "parse" else markers.hide(conversation)
        text = template.render(hidden, meter)
        generated = generated_spans(text, meter) if masks_assistant else []
        if hidden is not conversation:
            generated = _revealed(generated, text, markers)
            text = markers.reveal(text)

        ids: Ids
        spans: Spans | None = None
        if locate := options.return_offsets or options.return_markers_mask or masks_assistant:
            rows, spans = encoder.locate([text], "parse", budget)
            ids = rows.values
        else:
            ids = encoder.encode([text], "parse", budget).values

        markers_mask = None
        if special_text != "parse" or options.return_markers_mask:
            neutralized = markers.neutralize(conversation)
            neutral = text if neutralized == conversation else template.render(neutralized, meter)
            guard = Guard(encoder, markers, given, text, neutral)
            if special_text != "parse" and (token := guard.forged(ids)):
                ids, spans = guard.escape(ids, token, special_text, budget, locate=locate)
            if options.return_markers_mask and spans is not None:
                markers_mask = guard.own_mask(ids, spans)
        assistant_mask = _overlapping(spans, generated) if masks_assistant and spans is not None else None
        return Prompt(len(ids), ids, text, None, spans, markers_mask, assistant_mask)


def _revealed(spans: list[tuple[int, int]], text: str, markers: Markers) -> list[tuple[int, int]]:
    """Where these spans of `text` are once its placeholders are markers again."""
    moved, old, new = [], 0, 0
    for start, end in spans:
        first = new + len(markers.reveal(text[old:start]))
        old, new = end, first + len(markers.reveal(text[start:end]))
        moved.append((first, new))
    return moved


def _overlapping(tokens: Spans, spans: list[tuple[int, int]]) -> NDArray[np.int8]:
    """1 for each token that reaches into one of the spans, which are in order."""
    starts, ends = np.array([*spans, (2**31, 2**31)], np.int64).T
    reaches: NDArray[np.bool_] = tokens[:, 1] > starts[np.searchsorted(ends, tokens[:, 0], side="right")]
    return reaches.astype(np.int8)


def _with_appended(
    prompt: Prompt, conversation: Conversation, options: ChatOptions, encoder: TextEncoder, budget: Budget
) -> Prompt:
    assert prompt.ids is not None and prompt.text is not None
    param, spans, mask = f"messages[{len(conversation.messages)}].content", prompt.spans, prompt.markers_mask
    if spans is None:
        rows = encoder.encode([conversation.appended], options.special_text or "parse", budget, param)
    else:
        rows, own_spans = encoder.locate([conversation.appended], options.special_text or "parse", budget, param)
        spans = np.concatenate([spans, own_spans + len(prompt.text)])
    ids = np.concatenate([prompt.ids, rows.values])
    mask = None if mask is None else np.pad(mask, (0, len(rows.values)))
    return Prompt(len(ids), ids, prompt.text + conversation.appended, None, spans, mask)

"""One chat template: a prepared conversation becomes a prompt, as in `transformers`."""

import secrets
from collections.abc import Mapping
from typing import Any

from tokserve.chat.conversation import REASONING_KEYS, Conversation, Message, has_parts
from tokserve.chat.jinja.meter import Meter
from tokserve.chat.jinja.program import FUNCTIONS, Program
from tokserve.errors import Code, RequestError, quote

_FIELDS = ("messages", "tools", "documents", "add_generation_prompt", "continue_final_message", "chat_template")
_STANDARD_TOKENS = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
# Marks where a continued text ends. Digits survive every filter, and the space shows whether the template trims.
_OPEN_END = f"{secrets.randbelow(10**26):026} "


class ChatTemplate:
    """Compiling raises ValueError. `role_tokens` become the variables `bos_token` and so on."""

    def __init__(self, source: str, role_tokens: Mapping[str, str], *, shortcuts: bool = True) -> None:
        self.source = source
        self._program = Program(source, shortcuts=shortcuts)
        self.syntax = self._program.syntax
        self._constants = FUNCTIONS | {f"{role}_token": token for role, token in role_tokens.items()}
        self._reserved = {*_FIELDS, *_STANDARD_TOKENS, *self._constants}

    def check_variables(self, variables: dict[str, Any]) -> None:
        for name in variables:
            if name in self._reserved:
                remedy = "Send it as a field of the request." if name in _FIELDS else "Leave it out."
                message = f"chat_template_kwargs cannot set {name}, which is reserved. {remedy}"
                raise RequestError(Code.INVALID_REQUEST, message, f"chat_template_kwargs.{name}")

    def render(self, conversation: Conversation, meter: Meter) -> str:
        if conversation.continued_key is None:
            return self._run(conversation, meter)
        *earlier, last = conversation.messages
        last, continued = self._left_open(last, conversation.continued_key)
        text = self._run(conversation._replace(messages=[*earlier, last]), meter)
        end = text.rfind(_OPEN_END.strip())
        if end < 0 or continued.strip() not in text:
            raise _cannot_continue("The chat template leaves out or rewrites the text to be continued.")
        prompt = text[:end].replace(_OPEN_END, "").replace(_OPEN_END.strip(), "")  # it may write the text twice
        return prompt if text.startswith(_OPEN_END, end) else prompt.rstrip()

    def attempt(self, conversation: Conversation, meter: Meter) -> str | None:
        """The prompt, or None if the template fails."""
        try:
            return self._run(conversation, meter)
        except RequestError:
            return None

    def _run(self, conversation: Conversation, meter: Meter) -> str:
        variables = self._constants.copy()
        if conversation.chat_template_kwargs:
            variables.update(conversation.chat_template_kwargs)
        variables["messages"] = conversation.messages
        variables["tools"] = conversation.tools
        variables["documents"] = conversation.documents
        variables["add_generation_prompt"] = bool(conversation.add_generation_prompt)
        return self._program.render(variables, meter)

    def _left_open(self, message: Message, key: str) -> tuple[Message, str]:
        """The message with a mark at the end of the text to be continued, and that text."""
        value = message.get(key)
        keys = [name for name in REASONING_KEYS if message.get(name) == value] if key in REASONING_KEYS else [key]
        if key == "content" and value and has_parts(message):
            *earlier, last = value
            text, changes = last["text"], {key: [*earlier, {**last, "text": last["text"] + _OPEN_END}]}
        elif isinstance(value, str) and key != "role":
            text, changes = value, dict.fromkeys(keys, value + _OPEN_END)  # type: ignore[arg-type]
        else:
            raise _cannot_continue(f"The last message has no text in {quote(key)} to continue.")
        if not any(name in self.source for name in keys):
            raise _cannot_continue(f"The chat template does not read {quote(key)}.")
        return {**message, **changes}, text


def _cannot_continue(problem: str) -> RequestError:
    message = f"{problem} Change the last message, or leave continue_final_message out."
    return RequestError(Code.CHAT_TEMPLATE, message, "continue_final_message")

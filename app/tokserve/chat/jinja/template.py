"""One chat template: a conversation becomes a prompt, as in `transformers`, but with nothing silently left out."""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from tokserve.chat.conversation import REASONING_KEYS, Conversation, Message, has_parts
from tokserve.chat.jinja.sandbox import Meter, Program, is_global
from tokserve.cost import Budget
from tokserve.errors import Code, RequestError, quote
from tokserve.settings import Limits

PART_SEPARATOR = "\n"
"""Between text parts, for a template that wants one string. vLLM and llama.cpp do the same."""

_FIELDS = ("messages", "tools", "documents", "add_generation_prompt", "continue_final_message", "chat_template")
_STANDARD_TOKENS = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
# Marks where a continued text ends. Digits survive every filter, and the space shows whether the template trims.
_OPEN_END = f"{secrets.randbelow(10**26):026} "

_CALL = {"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {}}}
_USER = {"role": "user", "content": "a"}
_PROBES: dict[str, tuple[list[Message], Message, list[Message]]] = {
    "user": ([], {}, []),
    "system": ([], {}, [_USER]),
    "assistant": ([_USER], {}, []),
    "tool": ([_USER, {"role": "assistant", "content": "", "tool_calls": [_CALL]}], {"tool_call_id": _CALL["id"]}, []),
}
"""By role: the messages that a strict template wants before one, its other keys, and the messages after it."""


class _Reads(NamedTuple):
    """The forms of content that a template writes out in full."""

    string: bool
    parts: bool


class ChatTemplate:
    """Compiling raises ValueError. `role_tokens` become the variables `bos_token` and so on."""

    def __init__(self, source: str, role_tokens: Mapping[str, str]) -> None:
        self._source = source
        self._program = Program(source)
        self.sought = self._program.literals.union(_PROBES)
        """The strings that it may look for in a conversation."""
        self.texts = self._program.texts
        self._tokens = {f"{role}_token": token for role, token in role_tokens.items()}
        self._reserved = {*_FIELDS, *_STANDARD_TOKENS, *self._tokens}
        meter = self.meter(Budget(Limits()))
        probed = {role: self._probe(role, meter) for role in _PROBES}
        self._usual = probed["user"]
        self._reads = {role: reads for role, reads in probed.items() if any(reads)}

    @staticmethod
    def meter(budget: Budget) -> Meter:
        """One for all the renderings of a request."""
        return Meter(budget)

    def fitted(self, conversation: Conversation) -> Conversation:
        """With each content in a form that this template reads."""
        for name in conversation.chat_template_kwargs or ():
            if name in self._reserved or is_global(name):
                remedy = "Send it as a field of the request." if name in _FIELDS else "Leave it out."
                message = f"chat_template_kwargs cannot set {name}, which is reserved. {remedy}"
                raise RequestError(Code.INVALID_REQUEST, message, f"chat_template_kwargs.{name}")
        return conversation._replace(messages=[self._fitted(message) for message in conversation.messages])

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

    def refuse_ignored(self, conversation: Conversation, text: str, meter: Meter) -> None:
        """Tools, documents and calls must make a difference to `text`, or its count would mislead."""
        without: dict[str, dict[str, Any]] = {
            name: {name: None} for name in ("tools", "documents") if getattr(conversation, name)
        }
        messages = conversation.messages
        # A template that knows of calls may drop the earlier ones on purpose.
        if "tool_calls" not in self.sought and any(message.get("tool_calls") for message in messages):
            first = next(index for index, message in enumerate(messages) if message.get("tool_calls"))
            bare = [{key: value for key, value in message.items() if key != "tool_calls"} for message in messages]
            without[f"messages[{first}].tool_calls"] = {"messages": bare}
        for param, changes in without.items():
            if self._attempt(conversation._replace(**changes), meter) == text:
                message = (
                    f"The chat template ignores {param}, so the model would never see them. Leave them out, "
                    "write them into a message, or use a template that reads them."
                )
                raise RequestError(Code.CHAT_TEMPLATE, message, param)

    def _run(self, conversation: Conversation, meter: Meter) -> str:
        variables = {
            **(conversation.chat_template_kwargs or {}),
            **self._tokens,
            "messages": conversation.messages,
            "tools": conversation.tools,
            "documents": conversation.documents,
            "add_generation_prompt": conversation.add_generation_prompt,
        }
        return self._program.render(variables, meter)

    def _attempt(self, conversation: Conversation, meter: Meter) -> str | None:
        try:
            return self.render(conversation, meter)
        except RequestError:
            return None

    def _probe(self, role: str, meter: Meter) -> _Reads:
        before, keys, after = _PROBES[role]
        words = ["70318", "92647"]

        def written(content: Any) -> bool:
            messages = [*before, {"role": role, "content": content, **keys}, *after]
            text = self._attempt(Conversation(messages), meter) or ""
            # A template that prints the list itself shows Python's quotes around each text.
            return all(word in text and f"'text': '{word}'" not in text for word in words)

        return _Reads(written(" ".join(words)), written([_part(word) for word in words]))

    def _fitted(self, message: Message) -> Message:
        reads = self._reads.get(message["role"], self._usual)
        content = message.get("content")
        if isinstance(content, str):
            return {**message, "content": [_part(content)]} if reads.parts and not reads.string else message
        if has_parts(message) and not reads.parts:
            return {**message, "content": PART_SEPARATOR.join(part["text"] for part in message["content"])}
        return message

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
        if not any(name in self._source for name in keys):
            raise _cannot_continue(f"The chat template does not read {quote(key)}.")
        return {**message, **changes}, text


def _part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _cannot_continue(problem: str) -> RequestError:
    message = f"{problem} Change the last message, or leave continue_final_message out."
    return RequestError(Code.CHAT_TEMPLATE, message, "continue_final_message")

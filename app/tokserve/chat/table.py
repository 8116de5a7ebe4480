"""The chat formats, by their name in `chat_format`. A module is imported only for a tokenizer that uses it."""

from pkgutil import resolve_name

from tokserve.chat.base import ChatFormat, ChatSource

FORMATS = {
    "jinja": "tokserve.chat.jinja.format:JinjaFormat",
}


def build_format(name: str, source: ChatSource) -> ChatFormat:
    built: ChatFormat = resolve_name(FORMATS[name])(source)
    return built

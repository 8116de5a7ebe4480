"""What the counting routes share: a chat that was translated into OpenAI's form, and its count."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict

from tokserve.api.compat.dialect import CompatRequest
from tokserve.chat.base import ChatOptions
from tokserve.chat.conversation import Conversation, Message
from tokserve.errors import RequestError
from tokserve.schemas.base import Schema
from tokserve.service.chat import encode_chat
from tokserve.service.context import Context, Result
from tokserve.tokenizer import Tokenizer

_IN_MESSAGE = re.compile(r"messages\[(\d+)\][\w.\[\]]*(?<!\.)")


class Part(Schema):
    """An object inside a request. The makers add keys often, such as `cache_control`."""

    model_config = ConfigDict(extra="ignore")


class Translation:
    """Messages in OpenAI's form, each with the field of the request that it came from."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.origins: list[str] = []

    def add(self, origin: str, message: Message) -> None:
        self.messages.append(message)
        self.origins.append(origin)

    def renamed(self, error: RequestError) -> RequestError:
        """The error, about the caller's own fields."""

        def origin(match: re.Match[str]) -> str:
            return self.origins[index] if (index := int(match[1][:9])) < len(self.origins) else match[0]

        param = error.param and _IN_MESSAGE.sub(origin, error.param)
        return RequestError(error.code, _IN_MESSAGE.sub(origin, error.message), param)


def count(
    tokenizer: Tokenizer,
    request: CompatRequest,
    conversation: Conversation,
    context: Context,
    renamed: Callable[[RequestError], RequestError] | None = None,
) -> Result:
    model = request.model or context.chosen or tokenizer.name
    try:
        prompt = encode_chat(
            tokenizer, conversation, ChatOptions("vllm", compat=True, model=model, wants="count"), context
        )
    except RequestError as error:
        raise renamed(error) if renamed else error from None
    return {"input_tokens": prompt.count, "estimate": True} if prompt.estimate else {"input_tokens": prompt.count}


def function_tool(name: str, **fields: Any) -> dict[str, Any]:
    given = {key: value for key, value in fields.items() if value is not None}
    return {"type": "function", "function": {"name": name, **given}}


def function_call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}

"""The fields of a chat in OpenAI's form, which the inference servers share."""

from typing import Any

from tokserve.api.compat.dialect import CompatRequest
from tokserve.chat.conversation import Conversation, Message
from tokserve.schemas.chat import ObjectList


class ChatFields(CompatRequest):
    add_generation_prompt: bool | None = None
    """End with the opening of the assistant's turn. Default: true."""
    continue_final_message: bool | None = None
    """Leave the last message open, in place of the generation prompt. Default: false."""
    tools: ObjectList | None = None
    """The functions that the model may call."""
    reasoning_effort: str | None = None
    """A variable for the template."""
    chat_template_kwargs: dict[str, Any] | None = None
    """Further variables for the template."""
    response_format: dict[str, Any] | None = None
    """Some chat formats write a JSON schema into the prompt. A template never does."""

    def conversation(
        self,
        messages: list[Message],
        documents: list[dict[str, Any]] | None = None,
        tool_choice: str | dict[str, Any] | None = None,
    ) -> Conversation:
        return Conversation(
            messages,
            self.tools,
            documents,
            self.chat_template_kwargs,
            self.add_generation_prompt is not False,
            "content" if self.continue_final_message else None,
            self.reasoning_effort,
            tool_choice,
            response_format=self.response_format,
        )

"""Messages and tools exactly as vLLM, SGLang and llama.cpp prepare them, whatever the template then loses."""

from typing import Any

from tokserve.chat.conversation import (
    ONLY_TEXT,
    Conversation,
    Message,
    checked_messages,
    function_of,
    invalid,
    role_of,
)
from tokserve.chat.prepare.auto import fit_content
from tokserve.chat.prepare.reads import Reads
from tokserve.chat.prepare.steps import ArgumentParser, developer_as_system, merge_system_messages, text_part
from tokserve.cost import Budget
from tokserve.errors import quote

_BILLING_HEADER = "x-anthropic-billing-header"
# By the type of a part: the key of its text.
_VLLM_TEXTS = {
    "text": "text",
    "input_text": "text",
    "output_text": "text",
    "refusal": "refusal",
    "thinking": "thinking",
}
_SGLANG_TEXTS = {"text": "text", "input_text": "text", "thinking": "thinking", "reasoning": "text"}
_KNOWN_PART_KEYS = frozenset(("type", "text", "refusal", "thinking", "closed", "uuid"))
_SGLANG_KEYS = ("tool_call_id", "name", "phase", "reasoning_content", "tool_calls", "tools", "prefix")


def prepare_vllm(conversation: Conversation, reads: Reads, budget: Budget, *, chat_route: bool) -> Conversation:
    """Only the chat routes, and not `/tokenize`, read `reasoning_content` and take an empty `tools` for none."""
    messages: list[Message] = []
    as_parts, parser, developer = reads.vllm_parts, None, False
    for index, message in enumerate(conversation.messages):
        role, content = message.get("role"), message.get("content")
        is_plain = len(message) == 2 and role in ("user", "assistant", "system") and type(content) is str
        if is_plain and not (role == "system" and str(content).startswith(_BILLING_HEADER)):
            messages.append({"role": role, "content": [{"type": "text", "text": content}] if as_parts else content})
            continue
        parser = parser or ArgumentParser(budget)
        messages.append(_vllm_message(message, index, as_parts, parser, chat_route))
        developer = developer or role == "developer"
    if developer and not reads.vllm_developer:
        bare = [{key: value for key, value in message.items() if key != "tools"} for message in messages]
        messages = merge_system_messages(developer_as_system(bare))
    tools = conversation.tools
    if tools is not None:
        tools = [_tool(tool, index, ordered=True) for index, tool in enumerate(tools)] or (None if chat_route else [])
    return Conversation(messages, tools, *conversation[2:])


def prepare_sglang(conversation: Conversation, reads: Reads, budget: Budget, *, chat_route: bool) -> Conversation:
    """`/tokenize` with `add_generation_prompt` leaves a last message of the assistant's as it is."""
    parser = ArgumentParser(budget)
    messages = [_sglang_message(m, index, reads.sglang_parts, parser) for index, m in enumerate(conversation.messages)]
    tools = [_tool(tool, index, ordered=False) for index, tool in enumerate(conversation.tools or ())]
    if name := function_of(conversation.tool_choice).get("name"):
        tools = [tool for tool in tools if tool["function"]["name"] == name]
    chosen = tools if tools and conversation.tool_choice != "none" else None
    conversation = conversation._replace(messages=messages, tools=chosen)

    last = messages[-1]
    is_text = last["role"] == "assistant" and isinstance(last["content"], str)
    if conversation.continued_key:
        appended = messages.pop()["content"] if is_text else ""
        return conversation._replace(continued_key=None, add_generation_prompt=True, appended=appended)
    if is_text and chat_route and "reasoning_content" not in last:
        messages[-1] = {"role": "user", "content": last["content"]}
    return conversation


def prepare_llamacpp(conversation: Conversation, reads: Reads, budget: Budget) -> Conversation:
    parser = ArgumentParser(budget)
    messages = developer_as_system(checked_messages(conversation.messages))
    for index, message in enumerate(messages):
        message.setdefault("content", "")
        if message.get("tool_calls"):
            message["tool_calls"] = _calls(message, index, parser, strict=True)
    return conversation._replace(messages=[fit_content(message, reads) for message in messages])


def _vllm_message(given: Message, index: int, as_parts: bool, parser: ArgumentParser, chat_route: bool) -> Message:
    role, content = role_of(given, index), given.get("content")
    if role == "assistant" and not content and isinstance(given.get("refusal"), str):
        content = given["refusal"] or content
    if role == "system" or (as_parts and role != "tool") or not isinstance(content, str):
        parts = [_vllm_part(part, key) for part, key in _parts(content, index, _VLLM_TEXTS)]
        if role == "system":
            parts = _without_billing_header(parts)
        texts = [part["text"] for part in parts if part["text"] or as_parts]
        content = parts if as_parts and role != "tool" else "\n".join(texts)

    message = {"role": role, "content": content}
    if role == "assistant":
        if given.get("tool_calls"):
            message["tool_calls"] = _calls(given, index, parser, strict=False)
        reasoning = given.get("reasoning")
        if reasoning is None and chat_route:
            reasoning = given.get("reasoning_content")
        if reasoning is not None:
            message["reasoning"] = message["reasoning_content"] = reasoning
    elif role == "tool" and given.get("tool_call_id") is not None:
        message["tool_call_id"] = given["tool_call_id"]
    for key in ("name", "task"):
        if isinstance(given.get(key), str):
            message[key] = given[key]
    if role == "developer" and given.get("tools") is not None:
        message["tools"] = given["tools"]
    return message


def _vllm_part(part: dict[str, Any], key: str) -> dict[str, Any]:
    return text_part(part[key]) | {name: value for name, value in part.items() if name not in _KNOWN_PART_KEYS}


def _without_billing_header(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    kept = []
    for part in parts:
        if not part["text"].startswith(_BILLING_HEADER):
            kept.append(part)
        elif rest := part["text"].partition("\n")[2]:
            kept.append({**part, "text": rest})
    return kept


def _sglang_message(given: Message, index: int, as_parts: bool, parser: ArgumentParser) -> Message:
    role, content = role_of(given, index).lower(), given.get("content")
    values = {} if role == "user" else {key: given.get(key) for key in _SGLANG_KEYS}
    thoughts: list[str] = []
    if not isinstance(content, str):
        texts: list[str] = []
        for part, key in _parts(content, index, _SGLANG_TEXTS):
            (thoughts if part["type"] in ("thinking", "reasoning") else texts).append(part[key])
        content = (
            list(map(text_part, texts)) if as_parts and role != "tool" and content is not None else " ".join(texts)
        )
    if role == "assistant":
        if values["reasoning_content"] is None:
            values["reasoning_content"] = given.get("reasoning") or "".join(thoughts) or None
        if values["tool_calls"]:
            values["tool_calls"] = [
                {"id": call.get("id"), "index": call.get("index"), "type": "function", "function": call["function"]}
                for call in _calls(given, index, parser, strict=True)
            ]
    message = {"role": role, "content": content} | {key: value for key, value in values.items() if value is not None}
    return {"thinking": message["reasoning_content"], **message} if "reasoning_content" in message else message


def _parts(content: Any, index: int, text_keys: dict[str, str]) -> list[tuple[dict[str, Any], str]]:
    """Each part, and the key of its text."""
    if not isinstance(content, str | list | None):
        raise invalid(f"messages[{index}].content", "It should be a string, or a list of text parts.")
    parts = []
    for number, given in enumerate([content] if isinstance(content, str) else content or ()):
        part = text_part(given) if isinstance(given, str) else given
        kind = part.get("type") if isinstance(part, dict) else None
        if isinstance(kind, str) and kind not in text_keys:
            raise invalid(f"messages[{index}].content[{number}]", f"This part has the type {quote(kind)}. {ONLY_TEXT}")
        if not isinstance(kind, str) or not isinstance(part.get(text_keys[kind]), str):
            raise invalid(f"messages[{index}].content[{number}]", 'Write a part as {"type": "text", "text": "..."}.')
        parts.append((part, text_keys[kind]))
    return parts


def _calls(message: Message, index: int, parser: ArgumentParser, *, strict: bool) -> list[dict[str, Any]]:
    """With their arguments parsed. Those that are no JSON object are refused if `strict`, and else taken for none."""
    if not isinstance(message["tool_calls"], list):
        raise invalid(f"messages[{index}].tool_calls", "It should be a list of calls.")
    calls = []
    for number, call in enumerate(message["tool_calls"]):
        function = function_of(call)
        if not function or call.get("type", "function") != "function":
            problem = 'Write a call as {"type": "function", "function": {"name": "...", "arguments": "..."}}.'
            raise invalid(f"messages[{index}].tool_calls[{number}]", problem)
        arguments = function.get("arguments")
        if isinstance(arguments, str):
            try:
                arguments = parser.parse(arguments or "{}")
            except ValueError:
                arguments = False
        if not isinstance(arguments, dict):
            if strict and arguments is not None:
                param = f"messages[{index}].tool_calls[{number}].function.arguments"
                raise invalid(param, "This is not valid JSON for an object. Fix it.")
            arguments = {}
        calls.append({**call, "function": {**function, "arguments": arguments}})
    return calls


def _tool(tool: dict[str, Any], index: int, *, ordered: bool) -> dict[str, Any]:
    """With only the keys that the servers know: in vLLM's order, or else in the caller's."""
    given = function_of(tool)
    if not isinstance(given.get("name"), str):
        raise invalid(f"tools[{index}]", 'Write a tool as {"type": "function", "function": {"name": "...", ...}}.')
    function = {"name": given["name"], "description": given.get("description"), "parameters": given.get("parameters")}
    rebuilt = {"type": "function", "function": function}
    if given.get("strict") is not None:
        function["strict"] = given["strict"]
    for holder in (tool, given):
        if holder.get("defer_loading") is not None:
            function["defer_loading"] = holder["defer_loading"]
    if tool.get("defer_loading") is not None:
        rebuilt["defer_loading"] = tool["defer_loading"]
    if not ordered:
        rebuilt["function"] = {key: function[key] for key in given if key in function} | function
    return rebuilt

"""The manual's recipe for DeepSeek's models, against the encoders that vLLM runs for them."""

import copy

import pytest

import tokserve
from tests.chat.openai_form import FINE, HI, WEATHER, A, B, called, result, said
from tests.support import packages
from tests.support.library import write_config

SYSTEM = said("system", "Be brief.")
ANSWER = FINE | {"reasoning": "Old.", "reasoning_content": "Old."}
ONE, TWO = (called(*ids, content="", reasoning="New.", reasoning_content="New.") for ids in ([A], [A, B]))
CHATS = {
    "one turn": ([HI], None),
    "two turns": ([SYSTEM, HI, ANSWER, HI], None),
    "two questions": ([HI, HI], None),
    "late system": ([HI, ANSWER, SYSTEM, HI], None),
    "tools": ([SYSTEM, HI], [WEATHER]),
    "tools alone": ([HI], [WEATHER]),
    "call": ([SYSTEM, HI, ONE, result(A, "Cold")], [WEATHER]),
    "earlier call": ([SYSTEM, HI, ONE, result(A, "Cold"), ANSWER, HI], [WEATHER]),
    "two calls": ([SYSTEM, HI, TWO, result(A, "x"), result(B, "y")], [WEATHER]),
    "swapped results": ([SYSTEM, HI, TWO, result(B, "y"), result(A, "x")], [WEATHER]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "different"), [("v41", set()), ("v4", {"late system", "tools alone", "swapped results"})]
)
def test_the_jinja_version_differs_only_where_the_manual_says(tmp_path, version, different):
    if version == "v4":
        template = packages.llama_cpp() / "models/templates/deepseek-ai-DeepSeek-V4-Flash-0731.jinja"
    else:
        template = packages.templates()["deepseekv4_1_flash"]
    declaration = {
        "source": {"type": "pretrained", "name": str(packages.vocabulary("deepseek_v4"))},
        "chat_template": str(template),
        "defaults": {"chat_template_kwargs": {"enable_thinking": True, "reasoning_effort": "high"}},
        "engine": "reference",
    }
    tokenizer = tokserve.load("it", config=write_config(tmp_path, {"it": declaration}))
    encode = packages.deepseek_encoder(version).encode_messages

    def is_equal(messages, tools, mode):
        theirs = copy.deepcopy(messages)
        if tools:
            theirs = theirs if theirs[0]["role"] == "system" else [said("system", ""), *theirs]
            theirs[0]["tools"] = tools
        variables = {"enable_thinking": False} if mode == "chat" else None
        ours = tokenizer.chat(
            messages, tools=tools, prepare="vllm", add_generation_prompt=True, chat_template_kwargs=variables
        )
        return ours["text"] == encode(theirs, thinking_mode=mode, reasoning_effort="high")

    for mode in ("chat", "thinking"):
        assert {name for name, chat in CHATS.items() if not is_equal(*chat, mode)} == different

"""The protocols of vLLM and of SGLang, which is close to it."""

import pytest
from transformers import PreTrainedTokenizerFast

from tests.support.library import write_config
from tests.support.models import HUB_MODELS, hub_folder, published, reference_ids
from tests.support.server import Server
from tests.support.texts import MULTILINGUAL

USER, ASSISTANT = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "A tool", "parameters": {}}}
    for name in ("add", "halve")
]
TEMPLATE = (
    "{{ bos_token }}{{ reasoning_effort | default('') }}{{ mood | default('') }}"
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% for document in documents or [] %}{{ document.text }}{% endfor %}"
    "{% for m in messages %}{% if m.role == 'wizard' %}{{ raise_exception('No wizards') }}{% endif %}"
    "[{{ m.role }}] {{ m.content }}"
    "{% for call in m.tool_calls or [] %}{{ call.function.arguments | tojson }}{% endfor %}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)
both = pytest.mark.parametrize("dialect", ["vllm", "sglang"])


@pytest.fixture(scope="module")
def chatty(tmp_path_factory):
    """RoBERTa, which adds a BOS and an EOS to a text, with a chat template and defaults that must not apply."""
    declaration = {
        "source": {"type": "pretrained", "name": HUB_MODELS["roberta-base"]},
        "chat_template": TEMPLATE,
        "defaults": {"special_text": "error", "max_length": 4, "add_special_tokens": False},
    }
    with Server("--config", write_config(tmp_path_factory.mktemp("chatty"), {"chatty": declaration})) as running:
        yield running


@pytest.fixture(scope="module")
def rendered():
    """The ids of a chat, as `transformers` renders it."""
    file = str(hub_folder("roberta-base") / "tokenizer.json")
    library = PreTrainedTokenizerFast(tokenizer_file=file, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE)

    def ids(messages, add_generation_prompt=True, **options):
        options["add_generation_prompt"] = add_generation_prompt
        return library.apply_chat_template(messages, return_dict=False, **options)

    return ids


def called(arguments, content=None):
    function = {"name": "add", "arguments": arguments}
    return {"role": "assistant", "content": content, "tool_calls": [{"type": "function", "function": function}]}


def error_of(response, status=400):
    assert response.status_code == status, response.text
    return response.json().get("error", response.json())


@pytest.mark.parametrize("name", ["gpt2", "bert-base-cased", "t5-small"])
def test_vllm_tokenizes_and_detokenizes(server, name):
    for text in MULTILINGUAL:
        ids = reference_ids(name, text)
        answer = server.post("/compat/vllm/tokenize", model=name, prompt=text, return_token_strs=True)
        assert (answer["tokens"], answer["count"]) == (ids, len(ids))
        assert answer["token_strs"] == [published(name).id_to_token(token_id) for token_id in ids]
        text = published(name).decode(ids, skip_special_tokens=False)
        assert server.post("/compat/vllm/detokenize", model=name, tokens=[*ids, 2**63 - 1]) == {"prompt": text}


def test_vllm_answer_and_its_lenient_types(server):
    answer = server.post("/compat/vllm/t/bert/tokenize", prompt="Hello", add_special_tokens="false")
    assert answer == {"count": 1, "max_model_len": 512, "tokens": [7592], "token_strs": None}
    assert server.post("/compat/vllm/detokenize", tokens=[15496.0]) == {"prompt": "Hello"}


def test_a_tokenizer_without_a_length(server):
    limit = server.get("/info")["limits"]["max_output_positions"]
    assert server.post("/compat/vllm/t/gpt-4/tokenize", prompt="")["max_model_len"] == limit
    assert server.post("/compat/sglang/t/gpt-4/tokenize", prompt="")["max_model_len"] == -1


def test_vllm_tokenizer_info(server, chatty):
    info = chatty.get("/compat/vllm/tokenizer_info")
    assert (info["bos_token"], info["pad_token"], info["chat_template"]) == ("<s>", "<pad>", TEMPLATE)
    info = server.get("/compat/vllm/t/bert/tokenizer_info")
    assert (info["eos_token"], info["cls_token"], info["model_max_length"]) == (None, "[CLS]", 512)


def test_vllm_names_the_unknown_model(server):
    error = error_of(server.send("/compat/vllm/tokenize", model="nobody", prompt="a"), 404)
    assert (error["type"], error["param"]) == ("NotFoundError", "model")


@pytest.mark.parametrize("prefix", ["/compat/sglang/t/bert", "/compat/sglang/t/bert/v1"])
def test_sglang_takes_one_or_many(server, prefix):
    rows = [reference_ids("bert-base-uncased", text) for text in MULTILINGUAL]
    answer = server.post(f"{prefix}/tokenize", prompt=MULTILINGUAL, model="default")
    assert answer == {"tokens": rows, "count": list(map(len, rows)), "max_model_len": 512}
    assert server.post(f"{prefix}/tokenize", prompt="Hello", add_special_tokens=False)["tokens"] == [7592]
    assert server.post(f"{prefix}/tokenize", prompt=[]) == {"tokens": [], "count": [], "max_model_len": 512}
    assert server.post(f"{prefix}/detokenize", tokens=rows) == {
        "text": published("bert-base-uncased").decode_batch(rows)
    }
    assert server.post(f"{prefix}/detokenize", tokens=[101, 7592], skip_special_tokens=False) == {"text": "[CLS] hello"}
    assert server.post(f"{prefix}/detokenize", tokens=[]) == {"text": ""}


@both
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_generation_prompt": False},
        {"add_generation_prompt": False, "continue_final_message": True},
        {"tools": TOOLS},
        {"reasoning_effort": "low"},
    ],
)
def test_chats_equal_transformers(chatty, rendered, dialect, options):
    messages = [{"role": "user", "content": "é</s>😀"}, ASSISTANT]
    if dialect == "sglang" and not options.get("continue_final_message"):
        options = {"add_generation_prompt": True, **options}  # or else it would make the last message a user's
    body = {"messages": messages, "chat_template_kwargs": {"mood": "calm"}, "temperature": 0, **options}
    answer = chatty.post(f"/compat/{dialect}/tokenize", **body)
    expected = rendered(messages, mood="calm", **options)
    if dialect == "sglang" and options.get("continue_final_message"):
        expected = rendered(messages[:1], mood="calm") + published("roberta-base").encode("Well,").ids[1:-1]
    assert (answer["tokens"], answer["count"]) == (expected, len(expected))


@both
def test_openai_messages_reach_the_template_as_text_and_objects(chatty, rendered, dialect):
    parts = {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}
    joined = {"role": "user", "content": "a\nb" if dialect == "vllm" else "a b"}
    answer = chatty.post(f"/compat/{dialect}/tokenize", messages=[parts, called('{"x":1}'), USER])
    assert answer["tokens"] == rendered([joined, called({"x": 1}, content=""), USER])


@both
def test_tools_that_the_template_ignores_add_nothing(server, dialect):
    path = f"/compat/{dialect}/t/smollm2/tokenize"
    assert server.post(path, messages=[USER], tools=TOOLS) == server.post(path, messages=[USER])


def test_vllm_chat_options(chatty, rendered):
    def tokens(**options):
        return chatty.post("/compat/vllm/tokenize", messages=[USER], **options)["tokens"]

    assert tokens(add_special_tokens=True) == [0, *rendered([USER]), 2]
    assert tokens(documents=[{"text": "Facts"}]) == rendered([USER], documents=[{"text": "Facts"}])
    answer = chatty.post("/compat/vllm/tokenize", messages=[USER], return_token_strs=True)
    assert answer["token_strs"] == list(map(published("roberta-base").id_to_token, rendered([USER])))


def test_sglang_chat_options(chatty, rendered):
    def tokens(**options):
        return chatty.post("/compat/sglang/tokenize", messages=[USER], **options)["tokens"]

    assert tokens(add_special_tokens=True) == tokens(add_generation_prompt=True) == rendered([USER])
    assert tokens(add_special_tokens=True, add_generation_prompt=True) == [0, *rendered([USER]), 2]
    assert tokens(continue_final_message=True) == rendered([USER])  # only an assistant's message is continued
    last = chatty.post("/compat/sglang/tokenize", messages=[USER, ASSISTANT])["tokens"]
    assert last == rendered([USER, {**ASSISTANT, "role": "user"}])
    assert tokens(tools=TOOLS, tool_choice="none") == rendered([USER])
    choice = {"type": "function", "function": {"name": "halve"}}
    assert tokens(tools=TOOLS, tool_choice=choice) == rendered([USER], tools=TOOLS[1:])


@pytest.mark.parametrize("arguments", ["{", "[" * 5000 + "]" * 5000, r'"\ud800"', "[1]"], ids=range(4))
def test_arguments_that_are_no_object_are_refused_by_sglang_and_dropped_by_vllm(chatty, rendered, arguments):
    assert error_of(chatty.send("/compat/sglang/tokenize", messages=[called(arguments)]))["type"] == "BadRequestError"
    assert chatty.post("/compat/vllm/tokenize", messages=[called(arguments)])["tokens"] == rendered([called({}, "")])


IMAGE = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}


@both
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({}, "Bad Request"),
        ({"prompt": "a", "messages": [USER]}, "Bad Request"),
        ({"prompt": [1]}, "Bad Request"),
        ({"messages": [{"content": "a"}]}, "BadRequestError"),
        ({"messages": [USER], "add_generation_prompt": True, "continue_final_message": True}, "BadRequestError"),
        ({"messages": [{"role": "wizard", "content": "a"}]}, "BadRequestError"),
        ({"messages": [IMAGE]}, "BadRequestError"),
        ({"messages": []}, "Bad Request"),
    ],
)
def test_refused_bodies(chatty, dialect, body, kind):
    assert error_of(chatty.send(f"/compat/{dialect}/tokenize", **body))["type"] == kind


@pytest.mark.parametrize(
    ("path", "body", "kind", "param"),
    [
        ("vllm/tokenize", {"prompt": ["a"]}, "Bad Request", "prompt"),
        ("vllm/t/smollm2/tokenize", {"messages": [USER], "chat_template": "x"}, "BadRequestError", "chat_template"),
        ("vllm/detokenize", {"tokens": [1, -1]}, "Bad Request", "tokens[1]"),
        ("vllm/detokenize", {"tokens": [2**63]}, "Bad Request", "tokens[0]"),
        ("sglang/tokenize", {"prompt": ["a", 1]}, "Bad Request", "prompt[1]"),
        ("sglang/detokenize", {"tokens": [[1], [2, "a"]]}, "Bad Request", "tokens[1][1]"),
        ("sglang/detokenize", {"tokens": [1, 50257]}, "BadRequestError", "tokens[1]"),
        ("sglang/detokenize", {"tokens": [[1], [-1]]}, "BadRequestError", "tokens[1][0]"),
        ("sglang/detokenize", {"tokens": [10**30]}, "BadRequestError", "tokens[0]"),
    ],
)
def test_refusals_name_the_field(server, path, body, kind, param):
    error = error_of(server.send(f"/compat/{path}", **body))
    assert (error["type"], error["param"]) == (kind, param)

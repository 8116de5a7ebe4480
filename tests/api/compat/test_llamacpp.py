"""The llama.cpp routes, against the answers of a real llama-server (b9222) that record_llamacpp.py saved."""

import json

import pytest

from tests.support.library import write_config
from tests.support.models import HUB_MODELS, published, reference_ids
from tests.support.server import ROOT, Server
from tests.support.texts import MULTILINGUAL, english

RECORDED = ROOT / "tests" / "data" / "llamacpp.jsonl"
TEMPLATE = (
    "{{ bos_token }}{{ mood | default('') }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}[assistant] {% endif %}"
)


@pytest.fixture(scope="module")
def chatty_roberta(tmp_path_factory):
    """It adds a BOS to a text, and so does its chat template."""
    source = {"type": "pretrained", "name": HUB_MODELS["roberta-base"]}
    config = write_config(
        tmp_path_factory.mktemp("llama"), {"roberta-base": {"source": source, "chat_template": TEMPLATE}}
    )
    with Server("--config", config) as running:
        yield running


def without_message(answer):
    return {"error": answer["error"] | {"message": "..."}} if "error" in answer else answer


def is_known_difference(case, answer):
    """llama.cpp takes `<|endoftext|>` for a control token by its name. In RoBERTa it is none, and the file decides."""
    content = case["body"].get("content", "")
    if case["tokenizer"] != "roberta-base" or "<|endoftext|>" not in content:
        return False
    expected = published("roberta-base").encode(content, add_special_tokens="add_special" in case["body"])
    return [token["id"] if isinstance(token, dict) else token for token in answer["tokens"]] == expected.ids


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "roberta-base", "bert-base-uncased", "t5-small"])
def test_answers_equal_the_real_server(server, chatty_roberta, name):
    cases = [case for case in map(json.loads, RECORDED.read_text().splitlines()) if case["tokenizer"] == name]
    assert cases
    host = chatty_roberta if name == "roberta-base" else server
    differences = []
    for case in cases:
        response = host.send(f"/compat/llamacpp/t/{name}{case['path']}", **case["body"])
        if (response.status_code, without_message(response.json())) != (
            case["status"],
            without_message(case["answer"]),
        ):
            differences.append((case, response.json()))
    assert [(case, answer) for case, answer in differences if not is_known_difference(case, answer)] == []


@pytest.mark.parametrize("name", ["spm-bpe", "byte-fallback"])
def test_sentencepiece_keeps_its_leading_space_and_its_bytes(server, name):
    answer = server.post("/compat/llamacpp/tokenize", model=name, content="the 😀", with_pieces=True)["tokens"]
    assert [token["piece"] for token in answer] == [" the", " ", *([byte] for byte in "😀".encode())]
    tokens = [token["id"] for token in answer]
    assert server.post("/compat/llamacpp/detokenize", model=name, tokens=tokens) == {"content": " the 😀"}


@pytest.mark.parametrize("name", ["gpt2", "cl100k_base"])
def test_the_pieces_of_a_long_text_join_to_it(server, name):
    text = english()[:100_000] + "".join(MULTILINGUAL)
    tokens = server.post("/compat/llamacpp/tokenize", model=name, content=text, with_pieces=True)["tokens"]
    assert [token["id"] for token in tokens] == reference_ids(name, text)
    pieces = [token["piece"] for token in tokens]
    assert b"".join(piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces) == text.encode()


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/detokenize", {"tokens": [1, 999999]}, "tokens[1]"),
        ("/detokenize", {"tokens": [-1]}, "tokens[0]"),
        ("/detokenize", {"tokens": ["a"]}, "tokens[0]"),
        ("/tokenize", {"content": ["one two", 999999], "with_pieces": True}, "content[1]"),
        ("/tokenize", {"content": [2**70]}, "content"),
        ("/tokenize", {"content": None}, "content"),
        ("/tokenize", {"content": [["a"]]}, "content"),
        ("/apply-template", {"messages": [{"role": "user", "content": "Hi"}]}, "chat template"),
    ],
)
def test_bad_input_is_a_400_that_names_the_cause(server, path, body, named):
    response = server.send(f"/compat/llamacpp{path}", **body)
    assert response.status_code == 400
    assert response.json()["error"]["type"] == "invalid_request_error"
    assert named in response.json()["error"]["message"]

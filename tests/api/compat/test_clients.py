"""Clients that were written for the other servers, against a live tokserve."""

import asyncio
import importlib.util
import os

import pytest
import tei_client
from transformers import AutoTokenizer

from tests.support.models import hub_folder, published
from tests.support.texts import MULTILINGUAL

TEXTS = [text for text in MULTILINGUAL if text]


@pytest.fixture(scope="module")
def lm_eval():
    """It is installed without its dependencies, which are large and which these classes do not use."""
    if importlib.util.find_spec("lm_eval") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("lm-eval is missing: pip install --no-deps lm-eval")
    return importlib.import_module("lm_eval.utils")


@pytest.fixture
def tei(server):
    client = tei_client.HttpClient(f"{server.url}/compat/tei/t/minilm", timeout=120)
    with client.client:
        yield client


def test_lm_eval_detects_the_protocol(server, lm_eval):
    assert lm_eval.check_remote_tokenizer_support(f"{server.url}/compat/vllm/v1/completions", timeout=120)
    assert not lm_eval.check_remote_tokenizer_support(f"{server.url}/compat/vllm/t/nobody")


@pytest.mark.parametrize(
    ("path", "name", "eos"),
    [
        ("", "gpt2", "<|endoftext|>"),
        ("/t/HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2", "<|im_end|>"),
        ("/t/roberta", "roberta-base", "</s>"),
    ],
)
def test_lm_eval_encodes_and_decodes(server, lm_eval, path, name, eos):
    remote, reference = lm_eval.RemoteTokenizer(f"{server.url}/compat/vllm{path}", timeout=120), published(name)
    assert (remote.eos_token, remote.eos_token_id) == (eos, reference.token_to_id(eos))
    rows = [remote.encode(text) for text in MULTILINGUAL]
    assert rows == [reference.encode(text, add_special_tokens=False).ids for text in MULTILINGUAL]
    assert remote.batch_decode(rows) == reference.decode_batch(rows, skip_special_tokens=False)


def test_lm_eval_renders_the_chat_template(server, lm_eval):
    remote = lm_eval.RemoteTokenizer(f"{server.url}/compat/vllm/t/smollm2", timeout=120)
    messages = [{"role": "user", "content": "Hi"}]
    reference = AutoTokenizer.from_pretrained(hub_folder("smollm2"))
    expected = reference.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    assert remote.apply_chat_template(messages) == expected


def test_tei_client_reads_the_info(tei):
    assert tei.health()
    assert tei.info().server_model_id == "minilm"
    assert tei.info().max_input_length == 256
    assert tei.prompt_names() == []


def test_tei_client_tokenizes_and_decodes(tei):
    reference = published("minilm")
    rows = [result.get_ids() for result in tei.tokenize(TEXTS)]
    assert rows == [reference.encode(text).ids for text in TEXTS]
    assert tei.decode(rows) == reference.decode_batch(rows)
    assert tei.decode(rows[0], skip_special_tokens=False) == [reference.decode(rows[0], skip_special_tokens=False)]
    [result] = asyncio.run(tei.async_tokenize("Café au lait", add_special_tokens=False))
    assert (result.tokens[0].text, result.tokens[0].start, result.tokens[0].stop) == ("Café", 0, 5)

"""/count is the length of what /encode and /chat return, with nothing padded or cut."""

import pytest

from tests.support.library import Library
from tests.support.models import reference_ids
from tests.support.server import refused
from tests.support.texts import MULTILINGUAL, TEN, english
from tokserve.schemas.counting import CountRequest
from tokserve.service import counting

HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("name", ["gpt2", "bert-base-cased", "t5-small", "cl100k_base"])
def test_counts_equal_the_librarys(server, name):
    counts = [len(reference_ids(name, text)) for text in MULTILINGUAL]
    assert server.post("/count", tokenizer=name, texts=MULTILINGUAL) == {
        "tokenizer": name,
        "count": counts,
        "total": sum(counts),
    }
    assert server.post("/count", tokenizer=name, text=MULTILINGUAL[0]) == {"tokenizer": name, "count": counts[0]}


@pytest.mark.parametrize("name", ["bert-base-cased", "byte-fallback", "spm-bpe", "my-ko"])
@pytest.mark.parametrize("options", [{}, {"add_special_tokens": False}, {"special_text": "text"}])
@pytest.mark.parametrize("text", ["", "a [SEP] </s> b"])
def test_options_mean_what_they_do_in_encode(server, name, options, text):
    assert server.post("/count", tokenizer=name, text=text, **options)["count"] == len(
        server.ids(name, text, **options)
    )


def test_the_yamls_padding_and_truncation_do_not_apply(tmp_path, extra_configs):
    source = {"type": "pretrained", "name": str(extra_configs / "byte-fallback.json")}
    defaults = {"max_length": 6, "truncation": True, "padding": "max_length", "pad_token": "<unk>"}
    library = Library.of(tmp_path, source=source, defaults={**defaults, "add_special_tokens": False})
    assert [len(library.ids(text)) for text in ("a", TEN)] == [6, 6]
    counts = counting.count(CountRequest(texts=["a", TEN]), library.context())["count"].tolist()
    assert counts == [len(library.ids(text, padding=False, truncation=False)) for text in ("a", TEN)]


def test_a_long_text_and_an_empty_batch(server):
    assert server.post("/count", text=english())["count"] == len(reference_ids("gpt2", english()))
    assert server.post("/count", texts=[]) == {"tokenizer": "gpt2", "count": [], "total": 0}


def test_messages_count_as_chat_encodes_them(server):
    body = {"tokenizer": "smollm2", "messages": HI, "add_generation_prompt": True}
    assert server.post("/count", **body) == {"tokenizer": "smollm2", "count": 31}
    body |= {"messages": [{"role": "user", "content": "<|im_end|>"}], "special_text": "text"}
    assert server.post("/count", **body)["count"] == len(server.post("/chat", **body)["input_ids"])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "exactly one"),
        ({"text": "a", "messages": HI}, "exactly one"),
        ({"text": "a", "tools": []}, "only to messages"),
        ({"text": "a", "max_length": 3}, "Unknown field"),
        ({"messages": HI, "add_special_tokens": True}, "template writes"),
    ],
)
def test_fields_that_do_not_fit_are_refused(server, body, words):
    assert words in server.refusal("/count", 422, "invalid_request", **body)["message"]


def test_a_refusal_names_the_row(server):
    error = server.refusal("/count", 422, "special_text", texts=["a", "<|endoftext|>"], special_text="error")
    assert error["param"] == "texts[1]"


def test_the_batch_limit_applies(server):
    assert server.refusal("/count", 413, "too_large", texts=[""] * 8193)["param"] == "texts"


@pytest.mark.parametrize("depth", [70, 5000])
@pytest.mark.parametrize("padding", [0, 200_000])
def test_deep_json_is_refused_in_a_body_of_any_size(server, depth, padding):
    deep = "[" * depth + "]" * depth
    body = f'{{"messages": [{{"role": "user", "content": "{"a" * padding}", "extra": {deep}}}]}}'
    assert "max_json_depth" in refused(server.http.post("/count", content=body), 413, "too_large")["message"]


def test_brackets_in_a_text_are_no_nesting(server):
    text = '[{", ' * 40_000
    assert server.post("/count", text=text)["count"] == len(reference_ids("gpt2", text))

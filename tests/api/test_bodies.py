"""Odd and bad bodies get an exact answer or a short error, never a 500."""

import pytest

from tests.support.server import refused

BERT = "bert-base-cased"


@pytest.mark.parametrize("name", ["gpt2", "cl100k_base", BERT, "t5-small", "spm-bpe"])
def test_half_a_surrogate_pair_is_the_replacement_character(server, name):
    assert server.ids(name, "ab\ud83d", text_pair="\ude00\\ud83d") == server.ids(name, "ab�", text_pair="�\\ud83d")
    assert server.ids(name, "\ud83d\ud83d\ude00\\\ud800") == server.ids(name, "�😀\\�")


def test_half_a_surrogate_pair_in_any_field(server):
    assert server.ids("cl100k_base", "ab\ud83d") == [370, 5809]
    assert server.post("/vocab/lookup", tokens=["\ud83d"])["ids"] == [None]
    server.refusal("/encode", 404, "unknown_tokenizer", tokenizer="\ud83d", text="a")
    server.refusal("/encode", 422, "invalid_request", **{"text": "a", "\ud83d": 1})


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"text":"a","max_length":NaN}', 422),
        (b'{"text":"a","max_length":1e999}', 422),
        (b'{"text":"a","max_length":' + b"9" * 5000 + b"}", 400),
        (b"\xff\xfe\x01", 400),
        (b'{"text":"\xff"}', 400),
        (b"", 400),
        (b'{"text":"a"', 400),
        (b"text=a", 400),
        (b'["a"]', 422),
        (b"null", 422),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_body_gets_a_short_json_error(server, body, status):
    response = server.http.post("/encode", content=body, headers={"Content-Type": "text/plain"})
    refused(response, status, "invalid_json" if status == 400 else "invalid_request")
    assert len(response.content) < 400


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/decode", {"ids": ["x"] * 50_000}),
        ("/encode", {"text": "a", "tokenizer": "x" * 10**6}),
        ("/encode", {"text": "a", "padding": "x" * 10**6}),
        ("/encode", {"text": "a", "padding": True, "pad_token": "x" * 10**6}),
        ("/encode", {"text": "a", "x" * 10**6: 1}),
        ("/encode", {f"key{number}": 1 for number in range(20_000)}),
    ],
    ids=range(6),
)
def test_an_error_does_not_repeat_the_input_at_length(server, path, body):
    response = server.send(path, **body)
    assert response.status_code in (404, 422)
    assert len(response.content) < 1500


def test_parsing_is_strict_but_ignores_the_content_type(server):
    for bad in (True, "995", 2.0):
        assert server.refusal("/decode", 422, "invalid_request", ids=[1, bad])["param"] == "ids[1]"
    error = server.refusal("/encode", 422, "invalid_request", text="a", max_len=3)
    assert error["param"] == "max_len"
    assert "Did you mean 'max_length'?" in error["message"]
    error = server.refusal("/encode", 422, "invalid_request", text="a", padding=1)
    assert error["param"] == "padding"
    assert "boolean, or 'longest', 'max_length'" in error["message"]
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.http.post("/encode", content='{"text":"Hello"}', headers=form).json()["input_ids"] == [15496]


def test_a_tokenizer_in_the_url_is_not_silently_ignored(server):
    refused(server.http.post("/encode?tokenizer=t5", json={"text": "a"}), 422, "invalid_request")

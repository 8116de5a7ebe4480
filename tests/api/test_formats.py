"""MessagePack, safetensors and sliced JSON say the same as plain JSON."""

import json

import msgpack
import pytest
import safetensors.numpy
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.models import reference_ids
from tests.support.server import refused
from tests.support.texts import MULTILINGUAL, english
from tokserve.core.rows import Rows, as_ids
from tokserve.service.formats import to_json

ALL = {"return_token_type_ids": True, "return_special_tokens_mask": True, "return_offsets_mapping": True}
REQUESTS = [
    ("/encode", {"text": "Hello é😀 " * 30, **ALL}),
    ("/encode", {"text": "", "truncation": True, **ALL}),
    ("/encode", {"tokenizer": "o200k_base", "text": " ".join(MULTILINGUAL)}),
    (
        "/batch",
        {"tokenizer": "bert", "texts": MULTILINGUAL, "padding": True, "truncation": True, "max_length": 16, **ALL},
    ),
    ("/batch", {"texts": ["a b c d"], "max_length": 2, "return_overflowing_tokens": True}),
    ("/batch", {"texts": [], **ALL}),
]
NOT_TENSORS = [
    ("/batch", {"texts": MULTILINGUAL, **ALL}),
    ("/batch", {"texts": ["a", "b"], "return_tokens": True}),
    ("/encode", {"text": "a", "return_tokens": True}),
    ("/batch", {"ids": [[1], [2, 3]]}),
]


def ask(server, path, body, accept):
    return server.http.post(path, json=body, headers={"Accept": accept})


@pytest.mark.parametrize(("path", "body"), REQUESTS + NOT_TENSORS, ids=lambda value: str(value)[:20])
def test_msgpack(server, path, body):
    response = ask(server, path, body, "application/msgpack")
    assert response.headers["content-type"] == "application/msgpack"
    assert msgpack.unpackb(response.content) == server.post(path, **body)


@pytest.mark.parametrize(("path", "body"), REQUESTS, ids=lambda value: str(value)[:20])
def test_safetensors(server, path, body):
    tensors = safetensors.numpy.load(ask(server, path, body, "application/x-safetensors").content)
    expected = server.post(path, **body)
    assert {"tokenizer": expected["tokenizer"], **{key: value.tolist() for key, value in tensors.items()}} == expected
    assert tensors["input_ids"].dtype == tensors["attention_mask"].dtype == "int64"


@pytest.mark.parametrize(("path", "body"), NOT_TENSORS, ids=lambda value: str(value)[:20])
def test_what_is_no_tensor_is_refused_in_json(server, path, body):
    refused(ask(server, path, body, "application/x-safetensors"), 422, "invalid_request")


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("text/html,*/*;q=0.8", "json"),
        ("application/x-msgpack", "msgpack"),
        ("application/json, application/msgpack", "json"),
        ("application/json;q=0.5, Application/Vnd.Msgpack", "msgpack"),
        ("application/msgpack;q=0", "json"),
        ("application/safetensors, */*", "x-safetensors"),
    ],
)
def test_accept(server, accept, expected):
    assert ask(server, "/encode", {"text": "a"}, accept).headers["content-type"] == f"application/{expected}"


def test_a_large_answer_is_whole(server):
    texts = ["", english(), *english()[:300_000].split("\n\n"), english()[::-1], ""]
    answer = server.post("/batch", tokenizer="cl100k_base", texts=texts, return_tokens=True, **ALL)
    assert answer["input_ids"] == [reference_ids("cl100k_base", text) for text in texts]
    for field in ("attention_mask", "tokens", "offset_mapping"):
        assert [len(row) for row in answer[field]] == answer["count"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_body_as_people_save_it(server, encoding):
    body = {"text": "é😀\r\n[[{", "tokenizer": None, "text_pair": None, "padding": None, "max_length": None}
    saved = f"\r\n{json.dumps(body, ensure_ascii=False, indent=2)}\n\n".replace("\n", "\r\n").encode(encoding)
    assert server.http.post("/encode", content=saved).json()["input_ids"] == reference_ids("gpt2", body["text"])


@given(st.lists(st.lists(st.integers(0, 2**24), max_size=5), max_size=6))
@example([[7], [10, 200], [3000]])
def test_ragged_rows_are_written_as_their_lists(rows):
    assert json.loads(to_json(Rows.of([as_ids(row) for row in rows]))) == rows

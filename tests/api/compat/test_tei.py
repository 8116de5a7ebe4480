"""TEI's protocol."""

import pytest

from tests.support.models import published
from tests.support.texts import MULTILINGUAL, english

TEXTS = [text for text in MULTILINGUAL if text]


def expected_tokens(name, text, add_special_tokens=True):
    encoding = published(name).encode(text, add_special_tokens=add_special_tokens)
    sizes = [0]
    for character in text:
        sizes.append(sizes[-1] + len(character.encode()))
    columns = (encoding.ids, encoding.tokens, encoding.special_tokens_mask, encoding.offsets)
    return [
        {"id": token_id, "text": token, "special": True, "start": None, "stop": None}
        if special
        else {"id": token_id, "text": text[start:stop], "special": False, "start": sizes[start], "stop": sizes[stop]}
        for token_id, token, special, (start, stop) in zip(*columns, strict=True)
    ]


@pytest.mark.parametrize("name", ["gpt2", "bert-base-uncased", "roberta-base", "t5-small"])
@pytest.mark.parametrize("options", [{}, {"add_special_tokens": False}])
def test_tokens_have_the_library_ids_and_byte_offsets(server, name, options):
    answer = server.post(f"/compat/tei/t/{name}/tokenize", inputs=TEXTS, **options)
    assert answer == [expected_tokens(name, text, **options) for text in TEXTS]


def test_a_single_string_is_nested_and_typed_special_text_is_not_special(server):
    assert server.post("/compat/tei/t/bert/tokenize", inputs="é [SEP]", prompt_name=None, truncate=True) == [
        [
            {"id": 101, "text": "[CLS]", "special": True, "start": None, "stop": None},
            {"id": 1041, "text": "é", "special": False, "start": 0, "stop": 2},
            {"id": 102, "text": "[SEP]", "special": False, "start": 3, "stop": 8},
            {"id": 102, "text": "[SEP]", "special": True, "start": None, "stop": None},
        ]
    ]


def test_long_and_tokenless_rows(server):
    texts = ["Hi", " ", english()[:60_000] + "é", "there"]
    answer = server.post("/compat/tei/t/minilm/tokenize", inputs=texts, add_special_tokens=False)
    assert answer == [expected_tokens("minilm", text, add_special_tokens=False) for text in texts]


def test_decode_answers_with_a_list_and_drops_unknown_ids(server):
    path = "/compat/tei/t/bert/decode"
    assert server.post(path, ids=[101, 7592, 2**32 - 1, 102]) == ["hello"]
    assert server.post(path, ids=[[101, 7592], [102]], skip_special_tokens=False) == ["[CLS] hello", "[SEP]"]


def test_info_names_the_default_tokenizer_and_the_limits(server):
    info = server.get("/compat/tei/info")
    assert (info["model_id"], info["max_input_length"]) == ("gpt2", 1024)
    assert info["max_client_batch_size"] == server.get("/info")["limits"]["max_batch_size"]


@pytest.mark.parametrize(
    ("path", "body", "status", "kind"),
    [
        *(("tokenize", {"inputs": inputs}, 400, "Empty") for inputs in ("", [], ["a", ""])),
        *(("decode", {"ids": ids}, 400, "Empty") for ids in ([], [[]], [[1], []])),
        *(("tokenize", {"inputs": inputs}, 422, "Validation") for inputs in (None, 1, [1], ["a"] * 8193)),
        *(("decode", {"ids": ids}, 422, "Validation") for ids in ([-1], [2**32], ["1"], [1, [1]], [[1]] * 8193)),
        ("tokenize", {"inputs": "a", "prompt_name": "query"}, 422, "Validation"),
    ],
)
def test_refusals(server, path, body, status, kind):
    response = server.send(f"/compat/tei/{path}", **body)
    assert (response.status_code, response.json()["error_type"]) == (status, kind)
    assert len(response.json()["error"]) < 300

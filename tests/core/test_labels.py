"""Word ids and sequence ids equal those of `transformers`, for texts and for lists of words."""

import msgpack
import pytest
import safetensors.numpy

from tests.core.test_shaping import FIELDS, PAD_TOKENS, PAIRS, RETURNS, TEXTS, grid, transformers_answer
from tests.support.models import published, reference_ids
from tests.support.texts import MULTILINGUAL, english

LABELS = {"return_word_ids": True, "return_sequence_ids": True}
WORDS = [["Oban's", "misunderstandings", "", "New York", "é😀", ",", "</s>"], ["Hi"], MULTILINGUAL[1].split()[:7]]
WORD_PAIRS = [["yes"], MULTILINGUAL[0].split()[:9], [" a", "b "]]

NAMES = [
    pytest.param(name, marks=() if "bert-base" in name or name == "gpt2" else pytest.mark.slow) for name in PAD_TOKENS
]
CUTS = grid(
    add_special_tokens=[True, False],
    padding=[False, "max_length"],
    truncation=[False, True, "only_second"],
    max_length=[30],
    padding_side=["right", "left"],
)
WINDOWS = grid(
    add_special_tokens=[True, False],
    return_overflowing_tokens=[True],
    padding=[True],
    padding_side=["left"],
    truncation=[True],
    truncation_side=["right", "left"],
    max_length=[11],
    stride=[0, 2],
)


@pytest.mark.parametrize("paired", [False, True], ids=["single", "pair"])
@pytest.mark.parametrize("split", [False, True], ids=["texts", "words"])
@pytest.mark.parametrize("name", NAMES)
def test_the_grid(server, name, split, paired):
    texts, pairs = (WORDS, WORD_PAIRS) if split else (TEXTS, PAIRS)
    pairs = pairs if paired else None
    compared = 0
    for options in [*CUTS, *WINDOWS]:
        options = options | {"is_split_into_words": split}
        if (expected := transformers_answer(name, texts, pairs, **options)) is None:
            continue
        body = {"tokenizer": name, "texts": texts, "text_pairs": pairs, "pad_token": PAD_TOKENS[name]}
        answer = server.post("/batch", **body, **options, **RETURNS, **LABELS)
        for field in FIELDS:
            assert answer[field] == expected[field], (field, options)
        rows = range(len(answer["input_ids"]))
        assert answer["word_ids"] == [expected.word_ids(row) for row in rows], options
        assert answer["sequence_ids"] == [expected.sequence_ids(row) for row in rows], options
        compared += 1
    assert compared >= 20


@pytest.mark.parametrize("name", ["gpt2", "bert-base-cased", "t5-small"])
def test_long_and_odd_texts(server, name):
    texts = [*MULTILINGUAL, english()[:70_000]]
    answer = server.post("/batch", tokenizer=name, texts=texts, **LABELS)
    assert answer["word_ids"] == [row.word_ids for row in published(name).encode_batch(texts)]


def test_a_tokenizer_with_no_words_says_so_and_takes_yours(server):
    error = server.refusal("/encode", 422, "invalid_request", tokenizer="cl100k_base", text="a b", **LABELS)
    assert (error["param"], "is_split_into_words" in error["message"]) == ("return_word_ids", True)
    words = ["Oban", " misunderstandings"]
    answer = server.post("/encode", tokenizer="cl100k_base", text=words, is_split_into_words=True, **LABELS)
    rows = [reference_ids("cl100k_base", word) for word in words]
    assert answer["input_ids"] == rows[0] + rows[1]
    assert answer["word_ids"] == [0] * len(rows[0]) + [1] * len(rows[1])


def test_a_forced_last_token_is_of_no_word(server):
    answer = server.post("/encode", tokenizer="hfpt-gpt2", text="a b c d", max_length=3, **LABELS)
    assert (answer["word_ids"], answer["sequence_ids"]) == ([0, 1, None], [0, 0, None])


def test_binary_answers(server):
    body = {"tokenizer": "bert-base-cased", "texts": ["Hi there", "Hi"], "padding": True, **LABELS}
    packed, tensors = (
        server.http.post("/batch", json=body, headers={"Accept": f"application/{kind}"}).content
        for kind in ("msgpack", "x-safetensors")
    )
    assert msgpack.unpackb(packed)["word_ids"] == [[None, 0, 1, None], [None, 0, None, None]]
    assert safetensors.numpy.load(tensors)["word_ids"].tolist() == [[-1, 0, 1, -1], [-1, 0, -1, -1]]


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/encode", {"text": ["a"]}, "text"),
        ("/encode", {"text": ["a"], "text_pair": "b", "is_split_into_words": True}, "text_pair"),
        ("/batch", {"texts": ["a", ["b"]]}, "texts[1]"),
        ("/batch", {"texts": ["a", "b"], "is_split_into_words": True}, "texts[0]"),
    ],
)
def test_words_and_texts_are_not_confused(server, path, body, param):
    error = server.refusal(path, 422, "invalid_request", **body)
    assert (error["param"], "is_split_into_words" in error["message"]) == (param, True)


def test_a_refused_word_is_named(server):
    body = {"texts": [["a"], [], ["b", "<|endoftext|>"]], "is_split_into_words": True, "special_text": "error"}
    assert server.refusal("/batch", 422, "special_text", **body)["param"] == "texts[2][1]"

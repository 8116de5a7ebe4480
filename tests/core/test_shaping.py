"""Truncation, templates, padding and windows equal `transformers` over the grid of options."""

import itertools
from functools import cache

import pytest
from transformers import PreTrainedTokenizerFast

from tests.support.models import hub_folder
from tests.support.texts import TEN

FIELDS = ("input_ids", "attention_mask", "token_type_ids", "special_tokens_mask", "offset_mapping")
RETURNS = {"return_token_type_ids": True, "return_special_tokens_mask": True, "return_offsets_mapping": True}
PAD_TOKENS = {
    "bert-base-cased": "[PAD]",
    "roberta-base": "<pad>",
    "xlm-roberta-base": "<pad>",
    "t5-small": "<pad>",
    "gpt2": "<|endoftext|>",
    "smollm2": "<|im_end|>",
}
TEXTS = [TEN, "Hi", f"é😀 {TEN} and more"]
PAIRS = ["yes", TEN, TEN]


@cache
def oracle(name):
    return PreTrainedTokenizerFast(tokenizer_file=str(hub_folder(name) / "tokenizer.json"), pad_token=PAD_TOKENS[name])


def transformers_answer(name, texts, pairs, truncation_side="right", **options):
    """None where the library refuses."""
    oracle(name).truncation_side = truncation_side
    try:
        answer = oracle(name)(texts, pairs, return_attention_mask=True, verbose=False, **RETURNS, **options)
    except BaseException as error:
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            return None
        raise
    answer["offset_mapping"] = [[list(span) for span in row] for row in answer["offset_mapping"]]
    return answer


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def compare(server, name, texts, pairs, options, fields=FIELDS):
    """Whether both gave an answer."""
    expected = transformers_answer(name, texts, pairs, **options)
    body = {"tokenizer": name, "texts": texts, "text_pairs": pairs, "pad_token": PAD_TOKENS[name], **RETURNS, **options}
    if expected is None:
        server.refusal("/batch", 422, "impossible_length", **body)
        return False
    answer = server.post("/batch", **body)
    for field in fields:
        assert answer[field] == expected[field], (field, options)
    return True


@pytest.mark.parametrize("pairs", [None, PAIRS], ids=["single", "pair"])
@pytest.mark.parametrize("name", PAD_TOKENS)
def test_padding_and_truncation(server, name, pairs):
    combinations = grid(
        add_special_tokens=[True, False],
        padding=[False, True, "max_length"],
        truncation=[None, False, True, "only_first", "only_second"],
        max_length=[9, 20],
        pad_to_multiple_of=[None, 4],
        padding_side=["right", "left"],
        truncation_side=["right", "left"],
    )
    answered = sum(compare(server, name, TEXTS, pairs, options) for options in combinations)
    assert answered > len(combinations) / 2


@pytest.mark.parametrize("name", ["bert-base-cased", "gpt2"])
def test_every_split_of_a_pair(server, name):
    sizes = list(itertools.product(range(1, 9), repeat=2))
    texts, pairs = ([" a" * size[side] for size in sizes] for side in (0, 1))
    for options in grid(max_length=range(4, 14), truncation=[True], truncation_side=["right", "left"]):
        assert compare(server, name, texts, pairs, options)


@pytest.mark.parametrize("pairs", [None, PAIRS], ids=["single", "pair"])
@pytest.mark.parametrize("name", PAD_TOKENS)
def test_windows(server, name, pairs):
    combinations = grid(
        return_overflowing_tokens=[True],
        add_special_tokens=[True, False],
        padding=[False, "max_length"],
        truncation=[True, "only_first", "only_second"],
        max_length=[8, 11, 20],
        stride=[0, 1, 3],
        truncation_side=["right", "left"],
    )
    fields = [*FIELDS, "overflow_to_sample_mapping"]
    answered = sum(compare(server, name, TEXTS, pairs, options, fields) for options in combinations)
    assert answered > len(combinations) / 4


@pytest.mark.parametrize("name", ["bert-base-cased", "gpt2", "steerling-core", "hfpt-gpt2", "my-ko"])
def test_a_batch_row_equals_the_single_call(server, name):
    texts = [*TEXTS, "", "<eos>"]
    pad = {"pad_token": "a", "return_tokens": True, **RETURNS}
    for options in grid(
        padding=[False, "max_length"], max_length=[12], truncation=[False, True], offset_unit=["utf16"]
    ):
        for pairs in (None, [*PAIRS, "", ""]):
            batch = server.post("/batch", tokenizer=name, texts=texts, text_pairs=pairs, **pad, **options)
            for row, text in enumerate(texts):
                single = server.post(
                    "/encode", tokenizer=name, text=text, text_pair=pairs and pairs[row], **pad, **options
                )
                assert single == {key: value if key == "tokenizer" else value[row] for key, value in batch.items()}


@pytest.mark.parametrize("name", ["bert-base-cased", "gpt2", "t5-small", "steerling-core", "hfpt-gpt2", "my-ko"])
def test_a_plain_text_equals_its_row_in_a_batch(server, name):
    for options in grid(add_special_tokens=[None, False], return_attention_mask=[None, False], padding=[None, False]):
        for text in (TEN, "", "<eos>"):
            batch = server.post("/batch", tokenizer=name, texts=[text], **options)
            row = [(key, value if key == "tokenizer" else value[0]) for key, value in batch.items()]
            assert list(server.post("/encode", tokenizer=name, text=text, **options).items()) == row


def test_pairs_and_windows_on_tiktoken(server):
    options = {"max_length": 7, "truncation": "only_second", "stride": 1, "return_overflowing_tokens": True}
    answer = server.post(
        "/batch", tokenizer="steerling-core", texts=["a"], text_pairs=["b c d e f"], **RETURNS, **options
    )
    assert answer["input_ids"] == [
        [100278, 64, 100257, 65, 272, 294, 100257],
        [100278, 64, 100257, 294, 384, 282, 100257],
    ]
    assert answer["token_type_ids"] == [[0, 0, 0, 1, 1, 1, 1]] * 2
    assert answer["offset_mapping"][1] == [[0, 0], [0, 1], [0, 0], [3, 5], [5, 7], [7, 9], [0, 0]]
    assert answer["overflow_to_sample_mapping"] == [0, 0]

"""Ids, offsets and text equal the libraries' own, with the fast engines on and off."""

import random

import pytest
import sentencepiece
import tiktoken
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.support.library import write_config
from tests.support.models import ENCODINGS, HUB_MODELS, published, reference_ids, reference_text
from tests.support.server import Server
from tests.support.texts import MULTILINGUAL, english, odd_text

FAST_ENGINES = {
    "gpt2": "fastokens",
    "roberta-base": "fastokens",
    "smollm2": "fastokens",
    "cl100k_base": "fastokens",
    "o200k_base": "fastokens",
    "bert-base-cased": "nanotoken",
    "bert-base-uncased": "nanotoken",
    "minilm": "nanotoken",
    "xlm-roberta-base": "word-cache",
    "t5-small": "word-cache",
}
NAMES = [*HUB_MODELS, *ENCODINGS]


@pytest.fixture(scope="module", params=["auto", "reference"])
def either(request, server, tmp_path_factory):
    if request.param == "auto":
        yield server
        return
    sources = {name: {"type": "pretrained", "name": repo} for name, repo in HUB_MODELS.items()}
    sources |= {name: {"type": "tiktoken", "name": name} for name in ENCODINGS}
    config = {name: {"source": source, "engine": "reference"} for name, source in sources.items()}
    with Server("--config", write_config(tmp_path_factory.mktemp("reference"), config)) as running:
        yield running


def check(server, name, texts):
    expected = [reference_ids(name, text) for text in texts]
    assert server.post("/batch", tokenizer=name, texts=texts)["input_ids"] == expected
    decoded = server.post("/batch", tokenizer=name, ids=expected)["texts"]
    assert decoded == [reference_text(name, ids) for ids in expected]


@pytest.mark.parametrize("name", NAMES)
def test_the_expected_engine_serves(server, either, name):
    reference = "tiktoken" if name in ENCODINGS else "tokenizers"
    expected = FAST_ENGINES.get(name, reference) if either is server else reference
    assert either.get(f"/tokenizers/{name}")["engine"] == expected


@pytest.mark.parametrize("name", NAMES)
def test_multilingual_text(either, name):
    check(either, name, [*MULTILINGUAL, " ".join(MULTILINGUAL)])


@pytest.mark.parametrize("name", NAMES)
@given(texts=st.lists(odd_text, min_size=5, max_size=10))
def test_odd_text(either, name, texts):
    check(either, name, texts)


@pytest.mark.parametrize("name", NAMES)
def test_any_ids_decode_as_in_the_reference(either, name):
    rng = random.Random(1)
    size = either.get(f"/tokenizers/{name}")["base_size"]
    rows = [[rng.randrange(rng.choice([300, size])) for _ in range(20)] for _ in range(200)]
    raw = {"tokenizer": name, "ids": rows, "clean_up_tokenization_spaces": False}  # T5's repository turns it on
    assert either.post("/batch", tokenizer=name, ids=rows)["texts"] == [reference_text(name, ids) for ids in rows]
    if name in HUB_MODELS:
        skipped = either.post("/batch", **raw, skip_special_tokens=True)["texts"]
        assert skipped == published(name).decode_batch(rows, skip_special_tokens=True)


@pytest.mark.parametrize("name", HUB_MODELS)
@given(texts=st.lists(odd_text | st.sampled_from(MULTILINGUAL), min_size=1, max_size=3))
def test_offsets_and_tokens(either, name, texts):
    answer = either.post("/batch", tokenizer=name, texts=texts, return_offsets_mapping=True, return_tokens=True)
    expected = published(name).encode_batch(texts)
    assert answer["offset_mapping"] == [[list(span) for span in row.offsets] for row in expected]
    assert answer["tokens"] == [[published(name).id_to_token(i) for i in row.ids] for row in expected]


@pytest.mark.parametrize("name", HUB_MODELS)
def test_a_long_text_encodes_as_in_one_piece(either, name):
    text = english()[:70_000] + " ".join(MULTILINGUAL[:16]) * 70
    expected = published(name).encode(text)
    assert either.ids(name, text) == expected.ids
    answer = either.post("/encode", tokenizer=name, text=text, return_offsets_mapping=True)
    assert answer["offset_mapping"] == [list(span) for span in expected.offsets]


@pytest.mark.parametrize("name", ENCODINGS)
@given(texts=st.lists(odd_text, min_size=1, max_size=3), unit=st.sampled_from(["char", "utf16", "byte"]))
def test_tiktoken_offsets_cover_each_tokens_characters(either, name, texts, unit):
    answer = either.post("/batch", tokenizer=name, texts=texts, return_offsets_mapping=True, offset_unit=unit)
    size = {"char": len, "utf16": lambda t: len(t.encode("utf-16-le")) // 2, "byte": lambda t: len(t.encode())}[unit]
    for text, ids, spans in zip(texts, answer["input_ids"], answer["offset_mapping"], strict=True):
        owner = [index for index, character in enumerate(text) for _ in character.encode()]
        expected, position = [], 0
        for piece in tiktoken.get_encoding(name).decode_tokens_bytes(ids):
            expected.append([size(text[: owner[position]]), size(text[: owner[position + len(piece) - 1] + 1])])
            position += len(piece)
        assert spans == expected


@pytest.mark.parametrize("name", ["gpt2", "smollm2", "roberta-base", "bert-base-uncased", *ENCODINGS])
def test_special_text_as_text(either, name):
    if name in ENCODINGS:
        expected = [tiktoken.get_encoding(name).encode_ordinary(text) for text in MULTILINGUAL]
    else:
        splitting = tokenizers.Tokenizer.from_str(published(name).to_str())
        splitting.encode_special_tokens = True
        expected = [row.ids for row in splitting.encode_batch(MULTILINGUAL)]
    assert either.post("/batch", tokenizer=name, texts=MULTILINGUAL, special_text="text")["input_ids"] == expected


@pytest.mark.parametrize("name", ["nfc-split", "byte-fallback"])
@given(texts=st.lists(odd_text | st.sampled_from(MULTILINGUAL), min_size=1, max_size=4))
def test_trained_shapes(server, extra_configs, name, texts):
    oracle = tokenizers.Tokenizer.from_file(str(extra_configs / f"{name}.json"))
    expected = oracle.encode_batch(texts)
    ids = server.post("/batch", tokenizer=name, texts=texts)["input_ids"]
    assert ids == [row.ids for row in expected]
    spans = server.post("/batch", tokenizer=name, texts=texts, return_offsets_mapping=True)["offset_mapping"]
    assert spans == [[list(span) for span in row.offsets] for row in expected]
    assert server.post("/batch", tokenizer=name, ids=ids)["texts"] == oracle.decode_batch(ids, False)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@given(text=odd_text | st.sampled_from(MULTILINGUAL))
def test_sentencepiece_models(server, extra_configs, kind, text):
    oracle = sentencepiece.SentencePieceProcessor(model_file=str(extra_configs / f"{kind}.model"))
    ids = server.ids(f"spm-{kind}", text, special_text="text")
    assert ids == oracle.encode(text)
    if oracle.unk_id() not in ids:
        assert server.text(f"spm-{kind}", ids) == oracle.decode(ids)
    located = server.post(
        "/encode", tokenizer=f"spm-{kind}", text=text, special_text="text", return_offsets_mapping=True
    )
    assert located["input_ids"] == ids
    assert all(0 <= start <= end <= len(text) for start, end in located["offset_mapping"])


def test_sentencepiece_prints_its_control_tokens(server):
    ids = server.ids("spm-bpe", "<s>the end</s>")
    assert (ids[0], ids[-1]) == (1, 2)
    assert server.text("spm-bpe", ids) == "<s> the end</s>"
    assert server.text("spm-bpe", ids, skip_special_tokens=True) == "the end"

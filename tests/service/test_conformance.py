"""The answers of the five classes that tokserve replaces, from YAML alone."""

import json

import pytest

from tests.support.server import ROOT, Server

FOLDER = ROOT / "tests/data/conformance"
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))
PACKAGED = {
    "minisun-files",
    "obi",
    "hfpt-bert-cased",
    "hfpt-gpt2",
    "steerling-core",
    "steerling-hf",
    "my-ko",
    "my-ko-2020",
}


@pytest.fixture(scope="module")
def families():
    with Server("--config", FOLDER / "tokenizers.yaml") as running:
        yield running


def only_keys_of(expected, actual):
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: only_keys_of(value, actual[key]) for key, value in expected.items() if key in actual}
    return actual


def check(server, case):
    response = server.send(case["path"], **case["body"]) if "body" in case else server.http.get(case["path"])
    assert response.status_code == case["status"], response.text
    assert only_keys_of(case["expect"], response.json()) == case["expect"]


def tokenizer_of(case):
    return case["body"]["tokenizer"] if "body" in case else case["path"].rpartition("/")[2]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(families, case):
    check(families, case)


@pytest.mark.parametrize("case", [c for c in CASES if tokenizer_of(c) in PACKAGED], ids=lambda case: case["id"])
def test_case_on_the_packaged_config(server, case):
    check(server, case)


def test_a_pair_has_no_separator_when_the_template_has_no_suffix(families):
    assert families.ids("minisun-opt", "Hi", text_pair="Hi", padding=False) == [2, 30086, 30086]


def test_a_character_split_by_a_skipped_token_still_decodes(families):
    assert families.text("steerling-core", [76460, 100277, 222]) == "😀"


def test_forcing_the_last_token_leaves_the_mask(families):
    answer = families.post("/encode", tokenizer="hfpt-gpt2", text="Hello world", max_length=4, padding_side="left")
    assert (answer["input_ids"], answer["attention_mask"]) == ([50256, 50256, 15496, 50256], [0, 0, 1, 1])
    assert families.ids("hfpt-gpt2", "", padding=False) == []


def test_a_whole_input_token_obeys_special_text(families):
    assert families.ids("my-ko", "<eos>", special_text="text") == families.ids("my-ko", "<eos> ")[:-1]
    families.refusal("/encode", 422, "special_text", tokenizer="my-ko", text="<eos>", special_text="error")
    answer = families.post("/batch", tokenizer="my-ko", texts=["a", "<sos>"], return_offsets_mapping=True)
    assert (answer["input_ids"], answer["offset_mapping"]) == ([[135], [3]], [[[0, 1]], [[0, 5]]])


def test_sizes_and_engines(families):
    steerling = families.get("/tokenizers/steerling-core")
    assert (steerling["total_size"], steerling["id_space"], steerling["engine"]) == (100265, 100281, "fastokens")
    assert families.get("/tokenizers/steerling-hf")["engine"] == "fastokens"
    assert families.get("/tokenizers/minisun-opt")["engine"] == "fastokens"
    added = families.get("/tokenizers/my-ko-added")
    assert (added["base_size"], added["total_size"]) == (197, 200)


def test_padding_by_default_without_a_pad_token_is_a_warning_at_load(families):
    families.get("/tokenizers/minisun-files")
    assert "rely on its defaults will fail" in families.log

"""/compare measures one text with several tokenizers, and keeps one's failure in its own row."""

import pytest

from tests.support.library import Library, write_config
from tests.support.models import published, reference_ids
from tokserve.schemas.counting import CompareRequest
from tokserve.service import counting

NO_FIGURES = dict.fromkeys(["count", "bytes_per_token", "unknown_tokens", "round_trips"])


@pytest.mark.parametrize("text", ["Hello world", "Größe  語 😀\n", ""])
def test_figures_equal_the_librarys(server, text):
    unknown_tokens = {"gpt2": None, "bert-base-cased": "[UNK]", "t5-small": "<unk>"}
    results = server.post("/compare", text=text, tokenizers=list(unknown_tokens))["results"]
    for row, (name, unknown) in zip(results, unknown_tokens.items(), strict=True):
        count, bare = len(reference_ids(name, text)), published(name).encode(text, add_special_tokens=False).ids
        assert row == {
            "tokenizer": name,
            "count": count,
            "bytes_per_token": len(text.encode()) / count if count else 0,
            "unknown_tokens": bare.count(published(name).token_to_id(unknown)) if unknown else 0,
            "round_trips": published(name).decode(bare, skip_special_tokens=False) == text,
            "error": None,
        }


def test_rows_follow_the_request_under_their_own_names(server):
    names = ["HuggingFaceTB/SmolLM2-135M-Instruct", "bert-base-cased", "smollm2"]
    results = server.post("/compare", text="Hi", tokenizers=names, add_special_tokens=False)["results"]
    assert [(row["tokenizer"], row["count"]) for row in results] == [("smollm2", 1), (names[1], 1), ("smollm2", 1)]


def test_an_unavailable_tokenizer_has_the_error_in_its_row(tmp_path, extra_configs):
    (tmp_path / "broken.json").write_text("{")
    config = write_config(tmp_path, {"broken": {"source": {"type": "pretrained", "name": "broken.json"}}})
    request = CompareRequest(text="Hi", tokenizers=["broken", "nfc-split"])
    broken, working = counting.compare(request, Library(config, extra_configs).context())["results"]
    assert broken.pop("error")["code"] == "tokenizer_unavailable"
    assert broken == {"tokenizer": "broken", **NO_FIGURES}
    assert working["round_trips"] and working["error"] is None


def test_a_refusal_of_the_text_stays_in_its_row(server):
    body = {"text": "a [SEP]", "tokenizers": ["bert-base-cased", "gpt2"], "special_text": "error"}
    bert, gpt2 = server.post("/compare", **body)["results"]
    assert (bert["error"]["code"], bert["error"]["param"], bert["count"]) == ("special_text", "text", None)
    assert gpt2["count"] == len(reference_ids("gpt2", "a [SEP]"))


def test_bad_lists_fail_the_request(server):
    error = server.refusal("/compare", 404, "unknown_tokenizer", text="a", tokenizers=["gpt2", "gtp2"])
    assert error["param"] == "tokenizers[1]" and "'gpt2'" in error["message"]
    server.refusal("/compare", 422, "invalid_request", text="a", tokenizers=[])
    server.refusal("/compare", 413, "too_large", text="a", tokenizers=["gpt2"] * 8193)

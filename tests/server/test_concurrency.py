"""Requests that run together do not disturb each other."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.models import hub_folder
from tests.support.server import ROOT, Server

BERT = "bert-base-cased"


@pytest.mark.parametrize("words", [200, 40_000], ids=["on the loop", "in the pool"])
def test_options_do_not_leak_between_concurrent_requests(server, words):
    def call(number):
        if number % 4 < 2:
            cut = number % 2
            ids = server.ids(BERT, "word " * words, max_length=16 if cut else None)
            return ids == [101, *[1937] * (14 if cut else words), 102]
        parse = number % 2
        ids = server.ids("gpt2", " word" * words + "<|endoftext|>", special_text="parse" if parse else "text")
        return ids == [1573] * words + ([50256] if parse else [27, 91, 437, 1659, 5239, 91, 29])

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(800 if words == 200 else 64)))


def test_simultaneous_first_requests_load_once():
    hub_folder("t5-small")
    with Server("--config", ROOT / "configs/t5.yaml") as fresh, ThreadPoolExecutor(8) as pool:
        assert fresh.get("/tokenizers")["tokenizers"][0]["state"] == "unloaded"
        assert list(pool.map(lambda _: fresh.ids(None, "Hello"), range(8))) == [[8774, 1]] * 8
        assert fresh.log.count('"Loaded"') == 1
        assert fresh.get("/tokenizers")["tokenizers"][0]["state"] == "loaded"


def test_workers_do_not_hang_with_parallelism_forced_on():
    env = {"TOKENIZERS_PARALLELISM": "true", "RAYON_NUM_THREADS": 2}
    with Server("--config", ROOT / "configs/korean-bpe.yaml", "--workers", 2, env=env) as forced:
        assert forced.post("/batch", tokenizer="my-ko", texts=["a"] * 500)["input_ids"] == [[135]] * 500

"""/truncate keeps a slice that fits when the library encodes it again, and wastes little."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.slicing import FAMILY, NAMES, counter, mixed_text, sliced
from tests.support.library import Library
from tests.support.server import ROOT
from tests.support.texts import MULTILINGUAL, TEN, english
from tokserve.schemas.splitting import TruncateRequest
from tokserve.service import splitting

SIDES = ["right", "left"]


def checked(server, count, name, text, max_tokens, side):
    answer = server.post("/truncate", tokenizer=name, text=text, max_tokens=max_tokens, side=side)
    kept = answer["text"]
    assert kept == text[answer["start"] : answer["end"]]
    assert answer["start"] == 0 if side == "right" else answer["end"] == len(text)
    assert answer["count"] == count(kept) <= max_tokens
    assert answer["truncated"] == (kept != text) == (count(text) > max_tokens)
    return answer


def kept(server, text, max_tokens, tokenizer="gpt2", **options):
    return server.post("/truncate", tokenizer=tokenizer, text=text, max_tokens=max_tokens, **options)["text"]


@pytest.mark.parametrize("name", NAMES)
@given(text=mixed_text, room=st.integers(1, 40), side=st.sampled_from(SIDES))
def test_any_text(server, extra_configs, name, text, room, side):
    count = counter(name, extra_configs)
    max_tokens = room + count("")
    answer = checked(server, count, name, text, max_tokens, side)
    if answer["truncated"] and answer["count"] < max_tokens - 8:
        size = len(answer["text"]) + 1
        assert count(text[:size] if side == "right" else text[-size:]) > max_tokens


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", NAMES)
def test_prose_fills_the_budget(server, extra_configs, name, side):
    for max_tokens in (7, 64, 513, 9000):
        answer = checked(server, counter(name, extra_configs), name, english()[:70_000], max_tokens, side)
        assert answer["count"] >= max_tokens - 1 or not answer["truncated"]


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", ["gpt2", "smollm2", "bert-base-cased", "spm-bpe"])
@pytest.mark.parametrize(
    "text",
    ["a" * 40_000, "a" + "\u0301" * 20_000, " " * 40_000 + TEN * 20 + " " * 40_000, "\x04" * 9000 + "!?" * 4000],
    ids=["letter", "marks", "spaces", "dropped"],
)
def test_long_runs(server, extra_configs, name, text, side):
    answer = checked(server, counter(name, extra_configs), name, text, 100, side)
    assert answer["count"] >= 98 or not answer["truncated"]


def test_side_is_the_end_that_is_cut_off(server):
    assert kept(server, TEN, 3) == kept(server, TEN, 3, side="right") == "one two three"
    assert kept(server, TEN, 3, side="left") == " eight nine ten"
    assert kept(server, TEN, 4, "bert-base-cased") == "one two"
    assert kept(server, TEN, 4, "bert-base-cased", side="left") == "nine ten"


def test_defaults_give_the_side_but_no_length_or_padding(tmp_path):
    defaults = {"truncation_side": "left", "max_length": 2, "truncation": True, "padding": "max_length"}
    source = {"type": "word_level", "vocab": str(ROOT / "configs" / "samples" / "obi" / "vocab.json")}
    library = Library.of(
        tmp_path,
        source=source,
        pre_tokenizer="whitespace",
        defaults=defaults,
        special_tokens={"pad": "[PAD]", "unk": "[UNK]"},
    )
    answer = splitting.truncate(TruncateRequest(text=TEN, max_tokens=3), library.context())
    assert (answer["text"], answer["count"]) == ("eight nine ten", 3)


def test_the_end_of_a_word_grows_when_it_is_encoded_alone(server, extra_configs):
    count = counter("bert-base-cased", extra_configs)
    assert count("misunderstandings") == 5 < count("sunderstandings")
    assert checked(server, count, "bert-base-cased", "misunderstandings", 4, "left")["count"] == 4


def test_characters_and_graphemes_stay_whole(server):
    assert kept(server, "東京タワー", 3) == "東"
    assert kept(server, "one\r\ntwo", 2) == "one"
    assert kept(server, "Cafe\u0301 au lait", 4) == "Cafe\u0301"
    assert kept(server, f"ab{FAMILY}", 7) == "ab"
    assert kept(server, f"{FAMILY}ab", 7, side="left") == "ab"


@pytest.mark.parametrize("side", SIDES)
def test_a_long_run_of_flags_is_cut_between_two(server, side):
    for max_tokens in range(1000, 1006):
        assert set(kept(server, "🇰🇷" * 400, max_tokens, side=side).split("🇰🇷")) == {""}


def test_nothing_is_kept_if_the_first_character_is_too_large(server):
    answer = server.post("/truncate", tokenizer="gpt2", text="東京", max_tokens=1)
    assert answer == {"tokenizer": "gpt2", "text": "", "start": 0, "end": 0, "count": 0, "truncated": True}


@pytest.mark.parametrize("text", ["", " \n "])
def test_text_without_tokens_comes_back_whole(server, text):
    answer = server.post("/truncate", tokenizer="bert-base-cased", text=text, max_tokens=3)
    assert (answer["text"], answer["count"], answer["truncated"]) == (text, 2, False)


@pytest.mark.parametrize("unit", ["char", "utf16", "byte"])
@pytest.mark.parametrize("side", SIDES)
def test_offset_units(server, unit, side):
    text = "😀é" + MULTILINGUAL[9] + "😀é"
    answer = server.post("/truncate", tokenizer="gpt2", text=text, max_tokens=12, side=side, offset_unit=unit)
    assert "😀" in answer["text"] == sliced(text, answer, unit)


def test_the_template_takes_room_unless_it_is_left_out(server):
    error = server.refusal("/truncate", 422, "impossible_length", tokenizer="bert-base-cased", text=TEN, max_tokens=2)
    assert error["param"] == "max_tokens"
    assert kept(server, TEN, 2, "bert-base-cased", add_special_tokens=False) == "one two"


def test_special_text(server):
    text = "a<|endoftext|>b c"
    assert kept(server, text, 2) == "a<|endoftext|>"
    assert kept(server, text, 2, special_text="text") == "a<"
    server.refusal("/truncate", 422, "special_text", tokenizer="gpt2", text=text, max_tokens=1, special_text="error")


@pytest.mark.parametrize("fields", [{}, {"max_tokens": 0}, {"max_tokens": "3"}, {"max_tokens": 3, "side": "top"}])
def test_bad_fields(server, fields):
    server.refusal("/truncate", 422, "invalid_request", text=TEN, **fields)

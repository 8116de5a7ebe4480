"""/chunk covers a text with slices that fit when the library encodes them again, cut at the best boundaries."""

import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.slicing import FAMILY, NAMES, counter, grapheme_ends, mixed_text, sliced
from tests.support.library import Library
from tests.support.server import ROOT, refused
from tests.support.texts import MULTILINGUAL, TEN, english
from tokserve.core.splitting.boundaries import Boundaries, Level
from tokserve.errors import TooLarge
from tokserve.schemas.splitting import ChunkRequest
from tokserve.service import splitting
from tokserve.service.context import Context
from tokserve.settings import Limits
from tokserve.tokenizer import Tokenizer


def chunks_of(server, text, max_tokens, tokenizer="gpt2", **options):
    return server.post("/chunk", tokenizer=tokenizer, text=text, max_tokens=max_tokens, **options)["chunks"]


def texts_of(*arguments, **options):
    return [chunk["text"] for chunk in chunks_of(*arguments, **options)]


def check(chunks, count, text, max_tokens, overlap=0):
    for chunk in chunks:
        assert chunk["text"] == text[chunk["start"] : chunk["end"]] != ""
        assert chunk["count"] == count(chunk["text"]) <= max_tokens
    for one, following in pairwise(chunks):
        assert one["start"] < following["start"] <= one["end"] < following["end"]
        assert count(text[following["start"] : one["end"]]) - count("") <= overlap
    assert (chunks[0]["start"], chunks[-1]["end"]) == (0, len(text)) if text else chunks == []
    if not overlap:
        assert "".join(chunk["text"] for chunk in chunks) == text


@pytest.mark.parametrize("name", NAMES)
@given(text=mixed_text, room=st.integers(1, 40), share=st.sampled_from([0, 0, 0.25, 0.99]))
def test_any_text(server, extra_configs, name, text, room, share):
    count = counter(name, extra_configs)
    max_tokens, overlap = room + count(""), int(room * share)
    response = server.send("/chunk", tokenizer=name, text=text, max_tokens=max_tokens, overlap=overlap)
    if response.status_code != 200:
        assert refused(response, 422, "impossible_length")["param"] == "max_tokens"
        assert max(map(count, text)) > max_tokens
        return
    chunks = response.json()["chunks"]
    check(chunks, count, text, max_tokens, overlap)
    if count(text) <= max_tokens:
        assert len(chunks) <= 1
    cuts = {chunk["end"] for chunk in chunks}
    for start, end in pairwise([0, *grapheme_ends(text)]):
        assert cuts.isdisjoint(range(start + 1, end)) or count(text[start:end]) > max_tokens


@pytest.mark.parametrize("overlap", [0, 32])
@pytest.mark.parametrize("name", NAMES)
def test_prose_is_cut_between_words_into_full_chunks(server, extra_configs, name, overlap):
    count, text = counter(name, extra_configs), english()[:70_000]
    chunks = chunks_of(server, text, 256, name, overlap=overlap)
    check(chunks, count, text, 256, overlap)
    counts = [chunk["count"] for chunk in chunks[:-1]]
    assert sum(counts) / len(counts) > 0.7 * 256
    assert min(counts) > 256 / 10
    assert all(text[chunk["end"] - 1].isspace() or text[chunk["end"]].isspace() for chunk in chunks[:-1])
    shared = [count(text[b["start"] : a["end"]]) - count("") for a, b in pairwise(chunks)]
    assert sum(shared) / len(shared) >= 0.85 * overlap


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", ["gpt2", "cl100k_base", "bert-base-cased", "t5-small"])
def test_paragraphs_that_fit_stay_whole(server, name, newline):
    rng = random.Random(0)
    paragraphs = [" ".join(["The boat was late again."] * rng.randint(2, 9)) for _ in range(40)]
    text = (2 * newline).join(paragraphs)
    found = [part for chunk in texts_of(server, text, 64, name) for part in chunk.strip().split(2 * newline)]
    assert found == paragraphs


@pytest.mark.parametrize(
    ("max_tokens", "expected"),
    [
        (12, ["One two three. Four five.\n\n", "Six seven. Eight nine ten."]),
        (8, ["One two three four.", " Five six seven eight nine."]),
        (8, ['He said "go home."', " Then he left for good."]),
        (10, ["One two three\nfour five.", " Six seven\neight nine ten."]),
        (10, ["We were very late.", " So was Dr. No and his cat."]),
        (12, ["We were all very late.", " Ask one, e.g. the old cook."]),
        (7, ["one two three four\n", "  five six seven eight"]),
        (3, ["one two three", " four five six", " seven"]),
        (1, ["one", " two", " three"]),
        (3, ["one two", " misunderstandings"]),
        (5, ["alpha,beta,", "gamma,delta"]),
    ],
)
def test_where_cuts_fall(server, max_tokens, expected):
    assert texts_of(server, "".join(expected), max_tokens) == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["港口在一月结冰了。", "渡轮直到三月才开航。"],
        ["他说「一月结冰了！」", "渡轮直到三月才开航。"],
        ["港口在一月结冰了，", "渡轮直到三月才开航"],
    ],
)
def test_punctuation_without_spaces(server, expected):
    assert texts_of(server, "".join(expected), 16, "bert-base-cased") == expected


def test_a_short_heading_does_not_become_a_chunk(server):
    first, *_ = texts_of(server, "Title\n\n" + "The boat was late again. " * 10 + "Yes.", 64)
    assert first.count("boat") == 10


def test_characters_stay_whole(server):
    spans = [(chunk["text"], chunk["start"], chunk["end"]) for chunk in chunks_of(server, "東京タワー", 3)]
    assert spans == [("東", 0, 1), ("京タ", 1, 3), ("ワー", 3, 5)]


def test_a_grapheme_is_split_only_if_it_cannot_fit(server):
    assert texts_of(server, FAMILY * 3, 16) == [FAMILY] * 3
    assert texts_of(server, "🇰🇷" * 300, 11) == ["🇰🇷"] * 300
    assert len(texts_of(server, FAMILY, 6)) > 1


@given(
    st.lists(st.sampled_from([*"a .\r\n\u0301\u200d👩🇰\u0600\u1100\u1161\u11a8가क्ि\U000e0067", "🇰" * 301, "्" * 300]))
)
def test_graphemes_are_those_of_the_regex_library(pieces):
    text = "".join(pieces)
    levels = Boundaries(text).levels
    assert [end for end in range(1, len(text) + 1) if levels[end] != Level.CODE_POINT] == grapheme_ends(text)


def test_boundaries_do_not_depend_on_the_position_in_a_long_text():
    unit = "Dr. No left.\r\n\r\n  He said “go.” 港。口 e\u0301\n"
    assert Boundaries(unit * 9000).levels[len(unit) : -1] == Boundaries(unit * 2).levels[len(unit) : -1] * 8999


def test_a_character_that_cannot_fit_is_refused(server):
    error = server.refusal("/chunk", 422, "impossible_length", tokenizer="gpt2", text="one 東", max_tokens=1)
    assert "U+6771, at code point 4" in error["message"]


@pytest.mark.parametrize(("max_tokens", "overlap", "param"), [(2, 0, "max_tokens"), (5, 3, "overlap")])
def test_no_room(server, max_tokens, overlap, param):
    body = {"tokenizer": "bert-base-cased", "text": TEN, "max_tokens": max_tokens, "overlap": overlap}
    assert server.refusal("/chunk", 422, "impossible_length", **body)["param"] == param
    assert chunks_of(server, **body, add_special_tokens=False)[0]["count"] == max_tokens


def test_text_without_tokens(server):
    assert chunks_of(server, "", 3, "bert-base-cased", offset_unit="byte") == []
    assert chunks_of(server, " \n\n ", 3, "bert-base-cased") == [{"text": " \n\n ", "start": 0, "end": 4, "count": 2}]


def test_overlap(server):
    assert texts_of(server, "one two three four five", 3, overlap=1) == ["one two three", " three four five"]
    assert texts_of(server, "one two three four", 2, overlap=1) == ["one two", " two three", " three four"]


def test_overlap_gives_way_to_a_grapheme(server):
    assert any(FAMILY in text for text in texts_of(server, f"{TEN} {TEN}{FAMILY}", 14, overlap=10))


@pytest.mark.parametrize("unit", ["char", "utf16", "byte"])
def test_offset_units(server, unit):
    text = " ".join(MULTILINGUAL)
    for chunk in chunks_of(server, text, 20, overlap=4, offset_unit=unit):
        assert chunk["text"] == sliced(text, chunk, unit)


def test_padding_and_truncation_defaults_do_not_apply(server):
    text = " ".join([TEN] * 20)
    assert chunks_of(server, text, 150, "hfpt-gpt2") == chunks_of(server, text, 150, "gpt2")


def test_special_text(server):
    token = "<|endoftext|>"
    assert texts_of(server, token * 6000, 1000) == [token * 1000] * 6
    assert chunks_of(server, token, 9, special_text="text")[0]["count"] == 7
    for before in ("", "a" * 32_760):
        body = {"tokenizer": "gpt2", "text": before + token + TEN, "max_tokens": 3, "special_text": "error"}
        server.refusal("/chunk", 422, "special_text", **body)


def test_a_whole_input_token_counts_as_it_would_alone(server):
    assert chunks_of(server, "<pad>", 1, "my-ko") == [{"text": "<pad>", "start": 0, "end": 5, "count": 1}]


def test_no_cut_makes_a_refused_token(server):
    text = "<pad>\n\nabcd"
    assert "<pad>" in texts_of(server, text, 6, "my-ko")
    texts = texts_of(server, text, 6, "my-ko", special_text="error")
    assert "".join(texts) == text
    assert "<pad>" not in texts


@pytest.fixture(scope="module")
def library():
    return Library(ROOT / "configs")


@pytest.fixture
def encoded(monkeypatch):
    """The size of each call that encodes slices: a measure of time that does not depend on the machine."""
    sizes, encode = [], Tokenizer.encode

    def recording(self, texts, *arguments):
        sizes.append(sum(map(len, texts)))
        return encode(self, texts, *arguments)

    monkeypatch.setattr(Tokenizer, "encode", recording)
    return sizes


HOSTILE = {
    "letter": "a" * 34_000,
    "spaces": " " * 40_000,
    "marks": "a" + "\u0301" * 20_000,
    "gaps": (" " * 2000 + "word") * 20,
    "long words": ("ab" * 150 + " ") * 130,
    "shifted offsets": "\x04" * 20_000 + "!?" * 2000,
}


@pytest.mark.parametrize("max_tokens", [32, 512])
@pytest.mark.parametrize("kind", HOSTILE)
@pytest.mark.parametrize("name", ["gpt2", "smollm2", "bert-base-cased"])
def test_hostile_text_takes_linear_work(library, extra_configs, encoded, name, kind, max_tokens):
    text = HOSTILE[kind]
    request = ChunkRequest(tokenizer=name, text=text, max_tokens=max_tokens)
    chunks = splitting.chunk(request, library.context())["chunks"]
    count = counter(name, extra_configs)
    check(chunks, count, text, max_tokens)
    assert sum(encoded) < 30 * len(text)
    assert len(chunks) <= 2 + 2 * count(text) / max_tokens


def test_prose_is_encoded_again_once_in_a_few_calls(library, encoded):
    splitting.chunk(ChunkRequest(tokenizer="gpt2", text=english(), max_tokens=512), library.context())
    assert sum(encoded) < 1.5 * len(english())
    assert len(encoded) < 12


@pytest.mark.parametrize(
    ("max_tokens", "overlap", "limit"), [(1, 0, "max_output_rows"), (4096, 4095, "max_output_positions")]
)
def test_too_much_output_is_refused_before_any_chunk_is_made(library, encoded, max_tokens, overlap, limit):
    request = ChunkRequest(tokenizer="gpt2", text="word " * 300_000, max_tokens=max_tokens, overlap=overlap)
    with pytest.raises(TooLarge, match=limit):
        splitting.chunk(request, library.context())
    assert encoded == []


def test_repeated_text_without_tokens_counts_as_output(library):
    text = "a " * 60 + " " * 20_000 + "a " * 60
    request = ChunkRequest(tokenizer="bert-base-cased", text=text, max_tokens=52, overlap=49)
    with pytest.raises(TooLarge, match="max_output_positions"):
        splitting.chunk(request, Context(library.registry, Limits(max_output_positions=50_000)))


@pytest.mark.parametrize("form", ["text", "texts"])
def test_output_that_only_whole_words_make_too_large_is_refused_first(server, library, encoded, form):
    """Two tokens to a chunk would be within the limit, but no word of two tokens can follow one of one."""
    part, copies = " one misunderstandings" * 1500, 100
    body = {"tokenizer": "gpt2", "max_tokens": 2, form: part * copies if form == "text" else [part] * copies}
    with pytest.raises(TooLarge, match="max_output_rows") as refusal:
        splitting.chunk(ChunkRequest(**body), library.context())
    assert refusal.value.value == pytest.approx(300_000, rel=0.02)
    assert sum(encoded) < len(part) * copies / 8
    server.refusal("/chunk", 413, "too_large", **body)

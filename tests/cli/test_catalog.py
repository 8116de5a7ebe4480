"""`serve MODEL`, `list`, `export`, `download` and `check`."""

import json
import shutil
import zipfile

import pytest
import tokenizers
from transformers import AutoTokenizer

from tests.support.command import spawned, tokserve
from tests.support.hub import Hub
from tests.support.library import Library, write_config
from tests.support.models import hub_folder, rank_file, reference_ids
from tests.support.server import Server
from tests.support.texts import MULTILINGUAL, TEN

STEPS = "Steps:\n\n1. Go"
GONE = {"source": {"type": "word_level", "vocab": "gone.json"}}


@pytest.fixture
def words(tmp_path):
    """The YAML of a word table that is in `tmp_path`."""
    (tmp_path / "vocab.json").write_text(json.dumps({"[UNK]": 0, "[PAD]": 1, "one": 2, "two": 3}))
    return {"source": {"type": "word_level", "vocab": "vocab.json"}, "special_tokens": {"pad": "[PAD]"}}


@pytest.fixture
def check_cases(tmp_path, words):
    config = write_config(tmp_path, {"words": {**words, "aliases": ["w"], "default": True}, "gone": GONE})

    def check(cases, *arguments):
        text = cases if isinstance(cases, str) else "".join(json.dumps(case) + "\n" for case in cases)
        return tokserve("check", "--config", config, "--cases", "-", *arguments, stdin=text)

    return check


def test_serve_takes_models_with_no_yaml(extra_configs, tmp_path):
    folder = tmp_path / "My model (2)"
    folder.mkdir()
    shutil.copy(extra_configs / "nfc-split.json", folder / "tokenizer.json")
    hub_id = "google-bert/bert-base-cased"
    with Server(hub_id, "cl100k_base", folder, extra_configs / "bpe.model") as server:
        listed = server.get("/tokenizers")["tokenizers"]
        assert [entry["name"] for entry in listed] == [hub_id, "cl100k_base", "My-model-2", "bpe"]
        assert {entry["state"] for entry in listed} == {"loaded"}
        text = MULTILINGUAL[1]
        assert server.ids(None, text) == reference_ids("bert-base-cased", text)
        assert server.ids("cl100k_base", text) == reference_ids("cl100k_base", text)
        own = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        assert server.ids("My-model-2", text) == own.encode(text).ids
        assert server.ids("bpe", text) == Library(extra_configs).ids(text, tokenizer="spm-bpe")


@pytest.mark.parametrize("command", [["serve"], ["count", "-t"]], ids=["serve", "count"])
def test_a_mistaken_model_is_a_usage_error(command, tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {})  # `serve` sizes thread pools through it
    assert "Put --config before it" in tokserve(*command, write_config(tmp_path, "")).failed(2)
    for missing in (tmp_path / "missing", "tokenizer.json", "~nobody-here/model"):
        assert "no file or folder" in tokserve(*command, missing).failed(2)


def test_a_rank_file_is_known_by_its_name(tmp_path):
    path = shutil.copy(rank_file("cl100k_base"), tmp_path / "cl100k_base.tiktoken")
    assert tokserve("encode", "-t", path, TEN).record["input_ids"] == reference_ids("cl100k_base", TEN)


def test_choosing_a_tokenizer(tmp_path, words, monkeypatch):
    monkeypatch.setenv("TOKSERVE_CONFIG", str(write_config(tmp_path, {"words": words, "gone": GONE})))
    assert "--tokenizer" in tokserve("count", "one").failed(2)
    assert tokserve("encode", "-t", "words", "two one").record["input_ids"] == [3, 2]
    assert str(tmp_path / "gone.json") in tokserve("count", "-t", "gone", "one").failed(1)
    assert "Did you mean 'words'" in spawned("count", "-t", "wrods", "one", env={"HF_HUB_OFFLINE": 1}).failed(1)


def test_list(tmp_path):
    config = write_config(tmp_path, {"gone": {**GONE, "aliases": ["g"], "description": "[red]a\x1b[2J"}})
    entry = {"name": "gone", "aliases": ["g"], "description": "[red]a\x1b[2J", "default": True}
    assert tokserve("list", "--config", config).record == {"tokenizers": [entry]}
    row = tokserve("list", "--config", config, "--format", "text").text.splitlines()[1]
    assert row.split() == ["gone", "(default)", "[red]a\\x1b[2J", "g"]


def test_export(extra_configs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = extra_configs / "nfc-split.json"
    assert tokserve("export", model).text == "nfc-split.zip\n"
    assert "exists" in tokserve("export", model).failed(1)
    assert tokserve("export", "-t", model, "-o", "-").output == (tmp_path / "nfc-split.zip").read_bytes()
    assert "cannot be written" in tokserve("export", model, "-o", "no/such/folder.zip").failed(1)
    with zipfile.ZipFile("nfc-split.zip") as archive:
        archive.extractall("unpacked")
    expected = tokenizers.Tokenizer.from_file(str(model)).encode(TEN).ids
    assert tokserve("encode", "--config", "unpacked", TEN).record["input_ids"] == expected


def test_after_download_the_service_needs_no_network(extra_configs, tmp_path):
    model = extra_configs / "nfc-split.json"
    files = {"tokenizer.json": model.read_bytes(), "tokenizer_config.json": b'{"model_max_length": 99}'}
    config = write_config(tmp_path, {"it": {"source": {"type": "pretrained", "name": "acme/words"}, "preload": True}})
    with Hub(files) as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / "hf", "HF_HUB_CACHE": tmp_path / "hf/hub"}
        assert spawned("download", "--config", config, env=env | {"HF_HUB_OFFLINE": 0}).text == "it is ready\n"
        hub.asked.clear()
        with Server("--config", config, env=env | {"HF_HUB_OFFLINE": 1}) as server:
            assert server.ids("it", TEN) == tokenizers.Tokenizer.from_file(str(model)).encode(TEN).ids
            assert server.get("/tokenizers/it")["model_max_length"] == 99
        assert not hub.asked


def test_download_fails_only_for_what_is_needed(tmp_path, words):
    config = write_config(tmp_path, {"gone": GONE, "words": words})
    outcome = tokserve("download", "--config", config)
    assert outcome.text == "words is ready\n"
    assert "'gone' is unavailable" in outcome.errors
    for arguments in (["--strict"], ["gone"], ["-t", "gone"]):
        assert "could not be fetched: gone" in tokserve("download", "--config", config, *arguments).failed(1)
    write_config(tmp_path, {"gone": {**GONE, "preload": True}, "words": words})
    assert tokserve("download", "--config", config).code == 1
    assert tokserve("download", "--config", config, "words").code == 0


def test_check_warns_where_autotokenizer_differs():
    assert AutoTokenizer.from_pretrained(hub_folder("smollm2")).encode(STEPS) != reference_ids("smollm2", STEPS)
    report = tokserve("check", "smollm2", "t5", "bert-base-cased").text.splitlines()
    warned = [line.split(":")[0] for line in report if "AutoTokenizer gives" in line or line[0] != " "]
    assert warned == ["smollm2", "  warning", "t5-small", "  warning", "bert-base-cased", "The check passed"]


def test_check_reports_engines_defaults_and_failures(tmp_path, words):
    config = write_config(
        tmp_path,
        {
            "gone": GONE,
            "plain": {**words, "engine": "reference"},
            "padded": {**words, "defaults": {"truncation": True}},
        },
    )
    outcome = tokserve("check", "--config", config)
    assert "3 tokenizers, 1 failure, 1 warning" in outcome.failed(1)
    for expected in (b"gone: FAILED", b"plain: ok, engine tokenizers", b"`engine: reference`", b"needs a length"):
        assert expected in outcome.output
    assert tokserve("check", "--config", config, "padded").code == 0
    assert tokserve("check", "--config", config, "padded", "--strict").code == 1


def test_cases_prove_a_migration(tmp_path):
    theirs = AutoTokenizer.from_pretrained(hub_folder("smollm2"))
    cases = tmp_path / "cases.jsonl"
    cases.write_text("".join(json.dumps({"text": text, **theirs(text)}) + "\n" for text in (TEN, STEPS)))
    outcome = tokserve("check", "-t", "smollm2", "--cases", cases)
    assert outcome.code == 1
    assert f"{cases}, line 2: For {STEPS!r}, input_ids differs from position 2".encode() in outcome.output
    source = {"type": "pretrained", "name": str(hub_folder("smollm2")), "loader": "transformers"}
    config = write_config(tmp_path, {"it": {"source": source}})
    assert "2 of 2 cases match" in tokserve("check", "--config", config, "--cases", cases, "--strict").text


def test_cases_take_options_and_further_fields(check_cases):
    padded = {"text": "one", "input_ids": [2, 1], "attention_mask": [1, 0], "padding": "max_length", "max_length": 2}
    decoded = {"tokenizer": "w", "text": "two x", "ids": [3, 0], "tokens": ["two", "[UNK]"], "decoded": "two [UNK]"}
    as_list = json.dumps([padded, decoded], indent=2)
    for cases in ([padded, decoded], as_list, "\ufeff" + as_list.replace("\n", "\r\n")):
        assert "2 of 2 cases match\nThe check passed: 1 tokenizer, 0 failures, 0 warnings" in check_cases(cases).text
    assert "ignored: 'atention_mask'" in check_cases([{**padded, "atention_mask": []}]).text


@pytest.mark.parametrize(
    ("change", "words_shown"),
    [
        ({"input_ids": [2, 3]}, "position 1: the case has [3] ['two'], and tokserve nothing more"),
        ({"input_ids": [-7]}, "the case has [-7] [None]"),
        ({"attention_mask": [0]}, "attention_mask differs"),
        ({"decoded": "once"}, "the case has 'ce', and tokserve 'e'"),
        ({"count": "1"}, "count differs"),
        ({"max_length": "1"}, "max_length"),
        ({"tokenizer": "gone"}, "unavailable"),
        ({"tokenizer": "acme/words"}, "No tokenizer 'acme/words' is declared"),
    ],
)
def test_a_case_that_does_not_match_fails_the_check(check_cases, change, words_shown):
    good = {"text": "one", "input_ids": [2]}
    outcome = check_cases([good, good | change, good])
    assert outcome.code == 1
    assert words_shown in outcome.output.decode().partition("standard input, line 2: ")[2]
    assert b"2 of 3 cases match" in outcome.output


@pytest.mark.parametrize(
    ("text", "words_shown"),
    [
        ("\n", "no cases"),
        ("[]", "no cases"),
        ('{"text": "one"}', "line 1: There is no field 'input_ids'"),
        ('{"text": "one", "ids": [[2]]}', "one list"),
        ('[\n\n{"text": "one", "ids": [2]},\n{oops}]', "line 4: This is not valid JSON"),
        ('[{"text": "one", "ids": [2]}, 7]', "case 2: This is a number"),
    ],
)
def test_a_bad_file_of_cases(check_cases, text, words_shown):
    assert words_shown in check_cases(text).failed(1)

"""Each type of source, and the YAML keys that add to it."""

import json
import shutil

import pytest
import sentencepiece
import tiktoken
import tokenizers
from transformers import AutoTokenizer

from tests.support.library import Library
from tests.support.models import HUB_MODELS, hub_folder, published, rank_file, reference_ids
from tests.support.server import ROOT
from tests.support.texts import MULTILINGUAL
from tokserve.errors import RequestError

ORDINARY = MULTILINGUAL[:16]
KOREAN = ROOT / "configs/samples/korean-bpe"
KOREAN_SOURCE = {"type": "bpe", "vocab": str(KOREAN / "vocab.json"), "merges": str(KOREAN / "merges.txt")}
GPT2 = {"type": "pretrained", "name": HUB_MODELS["gpt2"]}


def folder_with(tmp_path, name, *files):
    (tmp_path / "model").mkdir()
    for file in files:
        shutil.copyfile(hub_folder(name) / file, tmp_path / "model" / file)
    return Library.of(tmp_path, source={"type": "pretrained", "name": "model"})


def load_error(tmp_path, **keys):
    with pytest.raises(RequestError) as caught:
        Library.of(tmp_path, **keys).tokenizer()
    assert caught.value.code == "tokenizer_unavailable"
    assert str(tmp_path) not in caught.value.message
    return caught.value.message


@pytest.mark.parametrize("name", HUB_MODELS)
def test_roles_and_sizes_equal_transformers(server, name):
    details, auto = server.get(f"/tokenizers/{name}"), AutoTokenizer.from_pretrained(hub_folder(name))
    for role in ("bos", "eos", "unk", "pad", "sep", "cls", "mask"):
        token, token_id = getattr(auto, f"{role}_token"), getattr(auto, f"{role}_token_id")
        assert details["special_tokens"][role] == (token and {"token": token, "id": token_id})
    assert (details["base_size"], details["total_size"]) == (auto.vocab_size, len(auto))
    # MiniLM's sentence_bert_config.json has a shorter length than its tokenizer.
    assert details["model_max_length"] == (256 if name == "minilm" else auto.model_max_length)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("gpt2", ["vocab.json", "merges.txt"]),
        ("roberta-base", ["vocab.json", "merges.txt", "config.json"]),
        ("bert-base-cased", ["vocab.txt"]),
        ("bert-base-uncased", ["vocab.txt", "tokenizer_config.json", "config.json"]),
        ("t5-small", ["spiece.model", "tokenizer_config.json", "config.json"]),
        ("roberta-base", ["tokenizer.json"]),
    ],
    ids=str,
)
def test_a_folder_with_some_of_the_files(tmp_path, name, files):
    library = folder_with(tmp_path, name, *files)
    for text in ORDINARY[:12]:
        assert library.ids(text) == reference_ids(name, text)


def test_a_folder_with_only_a_sentencepiece_model(tmp_path):
    library = folder_with(tmp_path, "t5-small", "spiece.model")
    oracle = sentencepiece.SentencePieceProcessor(model_file=str(hub_folder("t5-small") / "spiece.model"))
    assert [library.ids(text) for text in ORDINARY] == oracle.encode(list(ORDINARY))


def test_an_opt_style_repository_under_the_packaged_minisun_config(tmp_path):
    folder_with(tmp_path, "roberta-base", "vocab.json", "merges.txt")
    roles = {"bos_token": "</s>", "eos_token": "</s>", "unk_token": "</s>", "pad_token": "<pad>"}
    settings = {"tokenizer_class": "GPT2Tokenizer", "add_bos_token": True, **roles}
    (tmp_path / "model/tokenizer_config.json").write_text(json.dumps(settings))
    plain = Library(tmp_path / "tokenizers.yaml")
    assert plain.ids("A photo of a cat") == [2, 250, 1345, 9, 10, 4758]
    packaged = (ROOT / "configs/minisun.yaml").read_text().replace("finnstrom3693/opt-125m-lss-en", "./model")
    (tmp_path / "minisun.yaml").write_text(packaged)
    ids = Library(tmp_path / "minisun.yaml").ids("a</s>b <pad> <s>", tokenizer="minisun", max_length=10)
    assert ids == [2, 102, 2, 428, 1437, 1, 28696, 29, 15698, 1]


def test_a_repositorys_code_never_runs(tmp_path):
    library = folder_with(tmp_path, "gpt2", "tokenizer.json")
    (tmp_path / "model/custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    settings = {"tokenizer_class": "Mine", "auto_map": {"AutoTokenizer": ["custom.Mine", None]}, "eos_token": "!"}
    (tmp_path / "model/tokenizer_config.json").write_text(json.dumps(settings))
    assert library.describe()["special_tokens"]["eos"]["id"] == 0
    assert library.ids("a!!") == reference_ids("gpt2", "a!!")
    assert not (tmp_path / "ran").exists()


def test_a_pinned_revision(tmp_path):
    assert Library.of(tmp_path, source={**GPT2, "revision": hub_folder("gpt2").name}).ids("Hello") == [15496]


@pytest.mark.parametrize(
    ("name", "steps"), [("bert-base-cased", []), ("bert-base-uncased", ["strip_accents", "lowercase"])]
)
def test_wordpiece(tmp_path, name, steps):
    source = {"type": "wordpiece", "vocab": str(hub_folder(name) / "vocab.txt")}
    library = Library.of(tmp_path, source=source, normalizer=steps, template={"prefix": ["[CLS]"], "suffix": ["[SEP]"]})
    for text in ORDINARY:
        expected = published(name).encode(text, "b")
        answer = library.encode(text, text_pair="b", return_token_type_ids=True)
        assert (answer["input_ids"], answer["token_type_ids"]) == (expected.ids, expected.type_ids)
        assert library.text(expected.ids) == published(name).decode(expected.ids, False)
    assert library.describe()["engine"] == "nanotoken"


def test_tiktoken_from_a_file(tmp_path):
    source = {"type": "tiktoken", "name": "cl100k_base", "file": "ranks"}
    lines = rank_file("cl100k_base").read_bytes().splitlines()
    (tmp_path / "ranks").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines) + b"\r\n\r\n")
    assert Library.of(tmp_path, source=source).ids("hi<|endoftext|>") == [6151, 100257]

    (tmp_path / "ranks").write_bytes(b"\n".join(lines[:2000]))
    assert "not the published ranks" in load_error(tmp_path, source=source)
    ranks = dict(list(tiktoken.get_encoding("cl100k_base")._mergeable_ranks.items())[:2000])
    oracle = tiktoken.Encoding("own", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={"<x>": 2000})
    source = {"type": "tiktoken", "file": "ranks", "pattern": r"\S+|\s+"}
    library = Library.of(tmp_path, source=source, added_tokens=[{"text": "<x>"}, {"text": "<y>", "special": True}])
    for text in ORDINARY:
        expected = oracle.encode(f"{text}<x><y>", allowed_special="all")
        assert library.ids(f"{text}<x><y>", special_text="text") == expected
    assert library.ids("<y>") == [2001]

    normalizing = Library.of(tmp_path, source=source, normalizer=["nfkc", "lowercase"])
    answer = normalizing.encode("ﬁ THE", return_offsets_mapping=True)
    assert answer["input_ids"] == oracle.encode("fi the")
    assert (answer["offset_mapping"][0], answer["offset_mapping"][-1][1]) == ([0, 1], 5)


def test_added_tokens_on_a_byte_level_model(tmp_path):
    added = [{"text": "café"}, {"text": "<x>", "id": 60_000, "special": True}, {"text": "New York"}, {"text": "Hello"}]
    for engine in ("auto", "reference"):
        library = Library.of(tmp_path, source=GPT2, added_tokens=added, engine=engine)
        text = "café<x>New YorkHello"
        assert library.ids(text) == [50257, 60_000, 60_001, 15496]
        assert library.text(library.ids(text)) == text
        assert library.text(library.ids(text), skip_special_tokens=True) == "caféNew YorkHello"
        assert library.ids("café<x>", special_text="text") == [50257, 27, 87, 29]
        assert library.encode(text, return_offsets_mapping=True)["offset_mapping"] == [
            [0, 4],
            [4, 7],
            [7, 15],
            [15, 20],
        ]
    assert (library.describe()["total_size"], library.describe()["id_space"]) == (50260, 60_002)


def test_added_tokens_on_a_vocabulary_with_holes(tmp_path):
    (tmp_path / "vocab.json").write_text('{"<unk>": 0, "a": 3, "b": 7}')
    library = Library.of(tmp_path, source={"type": "word_level", "vocab": "vocab.json"}, added_tokens=[{"text": "c"}])
    assert library.ids("a b c d") == [3, 7, 8, 0]
    assert library.text([3, 7, 8, 0]) == "a b c <unk>"
    (tmp_path / "vocab.json").write_text('{"<unk>": 0, "a": 3, "b": 4}')
    library = Library.of(tmp_path, source={"type": "word_level", "vocab": "vocab.json"}, added_tokens=[{"text": "c"}])
    assert library.text(library.ids("a b c")) == "a b c"


def test_match_special_and_roles_on_a_pretrained_source(tmp_path):
    source = {"type": "pretrained", "name": HUB_MODELS["roberta-base"]}
    library = Library.of(tmp_path, source=source, match_special=["</s>"], special_tokens={"mask": None}, template={})
    assert library.ids("a</s>b <s>") == [102, 2, 428, 28696, 29, 15698]
    assert library.text([0, 102], skip_special_tokens=True) == "a"
    assert library.describe()["special_tokens"]["mask"] is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_vocabulary_files_as_people_save_them(tmp_path, encoding):
    def resave(path, name, separator="\r\n"):
        (tmp_path / name).write_bytes((path.read_text().replace("\n", separator) + "\r\n\r\n").encode(encoding))
        return name

    source = {
        "type": "bpe",
        "vocab": resave(KOREAN / "vocab.json", "v"),
        "merges": resave(KOREAN / "merges.txt", "m", " \r\n\r\n"),
    }
    expected = Library.of(tmp_path, source=KOREAN_SOURCE).describe()["fingerprint"]
    assert Library.of(tmp_path, source=source).describe()["fingerprint"] == expected
    source = {"type": "wordpiece", "vocab": resave(hub_folder("bert-base-cased") / "vocab.txt", "w")}
    library = Library.of(tmp_path, source=source)
    assert (library.ids("Hello"), library.text([0]), library.describe()["total_size"]) == ([8667], "[PAD]", 28996)
    source = {"type": "pretrained", "name": resave(hub_folder("gpt2") / "tokenizer.json", "t.json")}
    assert Library.of(tmp_path, source=source).ids("Hello") == [15496]


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("word_level", b'{"<unk>": 0, "a": 0}', "both have the id 0"),
        ("word_level", b'{"<unk>": 0, "a": "1"}', "the id of 'a' must be a whole number"),
        ("word_level", b'{"<unk>": 0, "a": 99999999999}', "the id of 'a' must be a whole number"),
        ("word_level", b'{"<unk>": 0,\n"a": ', "line 2: this is not valid JSON"),
        ("word_level", b"a\nb\n", "special_tokens.unk"),
        ("wordpiece", b"[UNK]\n\na\n", "line 2: a blank line"),
        ("wordpiece", b"[UNK]\ncaf\xe9\n", "line 2 is not valid UTF-8"),
        ("wordpiece", b"", "empty"),
        ("sentencepiece", b"text", "no SentencePiece model"),
        ("sentencepiece", b"", "no SentencePiece model"),
        ("pretrained", b"{}", "no valid tokenizer.json"),
    ],
)
def test_a_damaged_file_is_explained(tmp_path, kind, content, expected):
    (tmp_path / "file").write_bytes(content)
    key = {"sentencepiece": "model", "pretrained": "name"}.get(kind, "vocab")
    assert expected in load_error(tmp_path, source={"type": kind, key: "file"})


def test_empty_merges_are_refused(tmp_path):
    shutil.copyfile(hub_folder("gpt2") / "vocab.json", tmp_path / "vocab.json")
    (tmp_path / "merges.txt").write_text("\n")
    for source in ({"type": "bpe", "vocab": "vocab.json", "merges": "merges.txt"}, {"type": "pretrained", "name": "."}):
        assert "merges.txt: the file is empty" in load_error(tmp_path, source=source)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"special_tokens": {"pad": "<nope>"}}, "special_tokens.pad: '<nope>' is not in the vocabulary"),
        ({"template": {"suffix": ["<nope>"]}}, "template: '<nope>'"),
        ({"added_tokens": [{"text": "new", "id": 5}]}, "added_tokens[0]: the id 5 is taken"),
        ({"added_tokens": [{"text": "a", "id": 500}]}, "already has the id 25"),
        ({"source": {**KOREAN_SOURCE, "merges": "missing.txt"}}, "missing.txt cannot be read"),
        ({"source": {**KOREAN_SOURCE, "merges": str(KOREAN / "vocab.json")}}, "line 1:"),
    ],
)
def test_yaml_that_does_not_fit_its_files_is_explained(tmp_path, keys, expected):
    assert expected in load_error(tmp_path, **{"source": KOREAN_SOURCE, **keys})


def test_the_fingerprint_changes_exactly_when_ids_could(tmp_path):
    def fingerprint(**keys):
        return Library.of(tmp_path, source=KOREAN_SOURCE, **keys).describe()["fingerprint"]

    same = [
        {"description": "x"},
        {"engine": "reference"},
        {"decoder": {"strip": True}},
        {"defaults": {"return_tokens": True}},
    ]
    assert {fingerprint(**keys) for keys in same} == {fingerprint()}
    other = [
        {},
        {"normalizer": ["nfkc"]},
        {"pre_tokenizer": "whitespace"},
        {"added_tokens": [{"text": "new"}]},
        {"template": {"prefix": ["<sos>"]}},
        {"special_tokens": {"pad": "<pad>"}},
        {"whole_input_tokens": ["<eos>"]},
        {"force_last_token": "<eos>"},
        {"defaults": {"max_length": 5}},
        {"chat_template": "{{ messages }}"},
    ]
    assert len({fingerprint(**keys) for keys in other}) == len(other)


def test_bpe_dropout_does_not_make_ids_random(tmp_path):
    model = tokenizers.models.BPE({"a": 0, "aa": 1}, [("a", "a")], dropout=0.9)
    tokenizers.Tokenizer(model).save(str(tmp_path / "t.json"))
    assert Library.of(tmp_path, source={"type": "pretrained", "name": "t.json"}).ids("aa" * 20) == [1] * 20

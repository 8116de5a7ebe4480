"""BPE vocabularies that mark the end of a word, or its continuation."""

import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from tests.support.folders import SAMPLES
from tests.support.library import Library
from tests.support.texts import english
from tokserve.errors import RequestError

SOURCE = {"type": "bpe", "vocab": "vocab.json", "merges": "merges.txt"}
SPLITTERS = {
    "whitespace": pre_tokenizers.WhitespaceSplit(),
    "byte_level": pre_tokenizers.ByteLevel(add_prefix_space=False),
}
CORPUS = english()[:6000]


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize(
    "marks",
    [
        {"end_of_word_suffix": "</w>"},
        {"end_of_word_suffix": "§"},
        {"continuing_subword_prefix": "##"},
        {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"},
        {},
    ],
    ids=str,
)
def test_the_marks_are_found_in_the_files(tmp_path, splitter, marks):
    oracle = tokenizers.Tokenizer(models.BPE(unk_token="<unk>", **marks))
    oracle.pre_tokenizer, oracle.decoder = SPLITTERS[splitter], decoders.Fuse()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>"], show_progress=False, **marks)
    oracle.train_from_iterator([CORPUS], trainer)
    oracle.model.save(str(tmp_path))
    library = Library.of(tmp_path, source=SOURCE, pre_tokenizer=splitter)
    text = " ".join(CORPUS.split()[:40]) if splitter == "whitespace" else CORPUS[:300]
    assert library.ids(f"{text} 語") == oracle.encode(f"{text} 語").ids
    if marks:
        assert library.text(library.ids(text)) == text


def test_the_yaml_has_the_last_word(tmp_path):
    files = {key: str(SAMPLES / "word_suffix" / name) for key, name in SOURCE.items() if key != "type"}
    library = Library.of(tmp_path, source=SOURCE | files | {"end_of_word_suffix": ""}, pre_tokenizer="bert")
    assert "</w>" not in "".join(library.encode("the small ferry", return_tokens=True)["tokens"])
    with pytest.raises(RequestError, match="source type pretrained"):
        Library.of(tmp_path, source=SOURCE | files, pre_tokenizer="byte_level").tokenizer()


def test_a_suffix_that_is_a_token_of_its_own_is_refused(tmp_path):
    (tmp_path / "vocab.json").write_text('{"<unk>": 0, "a": 1, "</w>": 2, "a</w>": 3}')
    (tmp_path / "merges.txt").write_text("a </w>\n")
    with pytest.raises(RequestError, match="a token of its own"):
        Library.of(tmp_path, source=SOURCE, pre_tokenizer="whitespace").tokenizer()

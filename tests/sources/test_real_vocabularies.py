"""Today's large vocabularies give the ids, offsets and text of `tokenizers`, on the fast engine."""

import pytest
import tokenizers
from hypothesis import given

from tests.support import packages
from tests.support.library import Library
from tests.support.texts import MULTILINGUAL, english, odd_text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama3", "qwen3", "deepseek_v3", "gemma3", "gptoss"])
def test_a_published_vocabulary(tmp_path, name):
    folder = packages.vocabulary(name)
    oracle = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    library = Library.of(tmp_path, source={"type": "pretrained", "name": str(folder)})
    assert library.describe()["engine"] == "fastokens"

    def check(text):
        expected = oracle.encode(text)
        assert library.ids(text) == expected.ids
        offsets = library.encode(text, return_offsets_mapping=True)["offset_mapping"]
        assert offsets == list(map(list, expected.offsets))
        assert library.text(expected.ids) == oracle.decode(expected.ids, skip_special_tokens=False)

    added = " a".join(token.content for token in oracle.get_added_tokens_decoder().values())
    for text in (*MULTILINGUAL, added, english()[:50_000]):
        check(text)
    given(odd_text)(check)()

"""What the tests of /truncate and /chunk share: each kind of tokenizer, with its library's own count."""

from functools import cache

import regex
import sentencepiece
import tokenizers
from hypothesis import strategies as st

from tests.support.models import reference_ids
from tests.support.server import ROOT
from tests.support.texts import MULTILINGUAL, odd_text

NAMES = [
    "gpt2",
    "roberta-base",
    "smollm2",
    "cl100k_base",
    "bert-base-cased",
    "t5-small",
    "byte-fallback",
    "spm-bpe",
    "spm-unigram",
    "my-ko",
    "obi",
]

FAMILY = "👩‍👩‍👧"

_PIECES = [*MULTILINGUAL, "misunderstandings", "\r\n\r\n", ". ", "。", FAMILY, "🇰🇷🇯🇵", "\x04" * 9, "x" * 120, "<pad>"]
mixed_text = st.lists(odd_text | st.sampled_from(_PIECES), min_size=1, max_size=8).map("".join)


@cache
def counter(name, extra_configs):
    """A function from a text to its number of tokens, the template's included."""
    if name == "obi":
        return lambda text: len(text.split())
    if name == "my-ko":
        return _korean_counter()
    if name == "byte-fallback":
        tokenizer = tokenizers.Tokenizer.from_file(str(extra_configs / "byte-fallback.json"))
        return lambda text: len(tokenizer.encode(text))
    if name.startswith("spm-"):
        model = sentencepiece.SentencePieceProcessor(model_file=str(extra_configs / f"{name[4:]}.model"))
        special = regex.compile("(<unk>|</?s>)")
        return lambda text: sum(1 if special.match(part) else len(model.encode(part)) for part in special.split(text))
    return lambda text: len(reference_ids(name, text))


def _korean_counter():
    folder = ROOT / "configs" / "samples" / "korean-bpe"
    model = tokenizers.models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"), unk_token="<unk>")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer = tokenizers.normalizers.NFKC()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["<unk>"])
    return lambda text: 1 if text in ("<pad>", "<unk>", "<eos>", "<sos>") else len(tokenizer.encode(text))


def grapheme_ends(text):
    return [match.end() for match in regex.finditer(r"\X", text)]


def sliced(text, span, unit):
    """The text of a span, as a language that counts in this unit would take it."""
    codec, width = {"char": ("utf-32-le", 4), "utf16": ("utf-16-le", 2), "byte": ("utf-8", 1)}[unit]
    return text.encode(codec)[width * span["start"] : width * span["end"]].decode(codec)

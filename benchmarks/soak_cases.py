"""The soak's requests, each with the answer that the reference libraries give."""

import json
import random
import string
from bisect import bisect_left
from dataclasses import dataclass, field

from transformers import AutoTokenizer, PreTrainedTokenizerFast

from benchmarks.corpus import prose, texts
from tests.support import packages
from tests.support.models import ENCODINGS, HUB_MODELS, hub_folder, reference_ids, reference_text
from tests.support.production import metric

PAD_TOKENS = {"gpt2": "<|endoftext|>", "bert-base-cased": "[PAD]", "roberta-base": "<pad>", "t5-small": "<pad>"}
NAMES = [*PAD_TOKENS, "cl100k_base"]
EVICTED = ["bert-base-uncased", "smollm2", "minilm"]
BROKEN = "broken"
SHARES = {"small": 0.45, "chats": 0.08, "hostile": 0.07, "medium": 0.25, "large": 0.05, "bad": 0.1}

# Each is slow for some engine: one endless word, or a token for every character.
_HOSTILE_ALPHABETS = ["a", string.ascii_lowercase, string.digits, " ", " \n", "!?", "語言文字", "\u0301\u0323", "😀🧪"]


def declarations():
    def pretrained(name, **more):
        return {"source": {"type": "pretrained", "name": str(name)}, **more}

    return {
        **{name: pretrained(HUB_MODELS[name], preload=True, default=name == "gpt2") for name in PAD_TOKENS},
        **{name: pretrained(HUB_MODELS[name]) for name in EVICTED},
        "cl100k_base": {"source": {"type": "tiktoken", "name": "cl100k_base"}, "preload": True},
        "qwen3": pretrained(packages.vocabulary("qwen3"), preload=True),
        # It fails only once the large vocabulary has been read.
        BROKEN: pretrained(HUB_MODELS["xlm-roberta-base"], special_tokens={"pad": "<no such token>"}),
    }


@dataclass(eq=False)
class Case:
    path: str
    body: bytes
    status: int
    expected: dict = field(default_factory=dict)
    verified: int | None = None
    """The checksum of an answer that was found right, so that equal ones need not be parsed."""

    def varied(self, rng):
        return self


@dataclass
class Hostile:
    name: str
    text: str

    def __post_init__(self):
        ids = reference_ids(self.name, self.text)
        self._checked = _case("/encode", {"tokenizer": self.name, "text": self.text}, input_ids=ids)

    def varied(self, rng):
        """Half are turned about so that no cache knows them, and then only the status is checked."""
        if rng.random() < 0.5:
            return self._checked
        cut = rng.randrange(len(self.text))
        return _case("/encode", {"tokenizer": self.name, "text": self.text[cut:] + self.text[:cut]})


def _case(path, body, status=200, **expected):
    return Case(path, json.dumps(body, ensure_ascii=False).encode(), status, expected)


def _shaped(rng, name, oracle, rows):
    options = {
        "padding": rng.choice([False, True, "max_length"]),
        "truncation": rng.choice([False, True]),
        "max_length": rng.choice([16, 128, 202]),
        "padding_side": rng.choice(["left", "right"]),
        "add_special_tokens": rng.random() < 0.8,
        "return_offsets_mapping": rng.random() < 0.3,
        "return_attention_mask": True,
    }
    oracle.truncation_side = side = rng.choice(["left", "right"])
    # Short ones, because the oracle cuts a pair in memory that grows with the product of its lengths.
    pairs = [row[:60] for row in rows[::-1]] if rng.random() < 0.3 else None
    expected = json.loads(json.dumps(dict(oracle(rows, pairs, return_token_type_ids=False, verbose=False, **options))))
    body = {"tokenizer": name, "truncation_side": side, "pad_token": PAD_TOKENS[name], **options}
    if len(rows) > 1:
        return _case("/batch", {"texts": rows, "text_pairs": pairs, **body}, **expected)
    first = {key: value[0] for key, value in expected.items()}
    return _case("/encode", {"text": rows[0], "text_pair": pairs and pairs[0], **body}, **first)


def _plain(name, text):
    ids = reference_ids(name, text)
    yield _case("/encode", {"tokenizer": name, "text": text}, input_ids=ids)
    yield _case("/count", {"tokenizer": name, "text": text}, count=len(ids))
    yield _case("/decode", {"tokenizer": name, "ids": ids}, text=reference_text(name, ids))


def _bad():
    yield Case("/encode", b'{"text": "a', 400)
    yield Case("/encode", b"\xff\xfe\x01", 400)
    yield Case("/encode", b'{"text":' + b"[" * 5000, 413)
    yield Case("/encode", b'{"text": "ab\\ud83d"}', 200, {"input_ids": reference_ids("gpt2", "ab\ufffd")})
    yield _case("/encode", {"text": "a", "max_len": 3}, 422)
    yield _case("/encode", {"text": "a", "tokenizer": "nope"}, 404)
    yield _case("/encode", {"text": "a", "tokenizer": "t5-small", "padding": "max_length", "max_length": 10**9}, 413)
    yield _case("/decode", {"ids": [1, 2**40]}, 422)
    yield _case("/decode", {"ids": ["x"] * 50_000}, 422)
    yield _case("/batch", {"texts": ["a"] * 9000}, 413)
    yield _case("/encode", {"text": "a", "tokenizer": BROKEN}, 503)


def _hostile(server, rng):
    for name in NAMES:
        for alphabet in _HOSTILE_ALPHABETS:
            yield Hostile(name, _longest_inline(server, name, "".join(rng.choices(alphabet, k=2**18))))


def _longest_inline(server, name, text):
    """Nearly the longest start of the text that the server encodes on its event loop, as its metrics show."""

    def queued(size):
        before = metric(server, "queue_seconds_count")
        server.ids(name, text[:size])
        return metric(server, "queue_seconds_count") > before

    sizes = [int(len(text) / 1.05**step) for step in range(160, -1, -1)]
    return text[: sizes[max(0, bisect_left(sizes, True, key=queued) - 1)]]


def _chats():
    oracle = AutoTokenizer.from_pretrained(packages.vocabulary("qwen3"))
    messages = []
    for turn, text in enumerate(texts(2048, 60)):
        messages = [*messages[: turn % 20], {"role": "assistant" if turn % 2 else "user", "content": text}]
        ids = oracle.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        body = {"tokenizer": "qwen3", "messages": messages, "add_generation_prompt": True}
        yield _case("/chat", body, input_ids=ids)
        yield _case("/v1/chat/completions/render", {"model": "qwen3", "messages": messages}, token_ids=ids)


def cases(server):
    """Lists of cases by the name of their group."""
    rng = random.Random(0)
    oracles = {
        name: PreTrainedTokenizerFast(tokenizer_file=str(hub_folder(name) / "tokenizer.json"), pad_token=pad)
        for name, pad in PAD_TOKENS.items()
    }

    def mixed(size, count, rows):
        for text in texts(size, count):
            name = rng.choice(NAMES)
            yield from _plain(name, text)
            if name not in ENCODINGS:
                pieces = [text[start::rows] if rows > 1 else text for start in range(rows)]
                yield _shaped(rng, name, oracles[name], pieces[:1])
                yield _shaped(rng, name, oracles[name], pieces)

    large = [case for name in NAMES for case in _plain(name, prose(2_000_000))]
    large += [*_plain("gpt2", "a" * 500_000), *_plain("bert-base-cased", "!" * 500_000)]
    large.append(_case("/encode", {"text": " " * 17_000_000}, 413))
    return {
        "small": [*mixed(100, 100, 2), *mixed(4096, 100, 8)],
        "chats": list(_chats()),
        "hostile": list(_hostile(server, rng)),
        "medium": list(mixed(131_072, 30, 64)),
        "large": large,
        "bad": list(_bad()),
        "evicted": [next(_plain(name, prose(1000))) for name in EVICTED],
    }

"""Short seeded strings over the characters at which tokenizers branch."""

import random

from tokserve.cost import Budget
from tokserve.settings import Limits

BUDGET = Budget(Limits())
ALPHABET = [
    *"   \n\n\r\t''sSſtKkedlLaA1/.->▁é語한😀\u0301\u0323\u00a0\u200b\u0600\u0e33\u3000\ufffd\u00a8\uff9e\ufb05ßİ\x00",
    *("'s", "'re", "'LL", " the", "123", "  "),
]


def fuzz_texts(tokenizer, count, seed=0):
    rng = random.Random(seed)
    added = [token.text for token in tokenizer.vocabulary.added]
    alphabet = ALPHABET + rng.sample(added, min(len(added), 6))
    # A few characters at a time, so that each meets the others often.
    return ["".join(rng.choices(rng.sample(alphabet, 6), k=rng.randint(1, 10))) for _ in range(count)]


def differences(tokenizer, count):
    """The texts on which the engine and its reference disagree, alone or in a batch."""
    engine, texts, wrong = tokenizer.engine, fuzz_texts(tokenizer, count), []
    engine.warm_up()
    for parse_special in (True, False):
        expected = engine.reference.encode(texts, parse_special)
        in_batch = engine.encode(texts, parse_special, BUDGET)
        for text, want, got in zip(texts, expected, in_batch, strict=True):
            if not want.tolist() == got.tolist() == engine.encode([text], parse_special, BUDGET).values.tolist():
                wrong.append(text)
    return wrong


def marked_differences(tokenizer, count):
    engine, rng, wrong = tokenizer.engine, random.Random(1), []
    matched = [token for token in tokenizer.vocabulary.added if token.matched]
    tokens = rng.sample(matched, min(len(matched), 6)) + [token for token in matched if not token.special][-3:]
    as_text = frozenset([token.id for token in tokens if not token.special][::2])
    texts = fuzz_texts(tokenizer, count)
    for _ in range(count):
        pieces = []
        for _ in range(3):
            pieces += [rng.choice(texts) + rng.choice(["", rng.choice(tokens).text]) + rng.choice(texts)[:2]]
            pieces += [rng.choice(tokens).id]
        ids, spans = engine.reference.locate_marked(pieces, as_text)
        located = engine.locate_marked(pieces, BUDGET, as_text)
        got = (engine.encode_marked(pieces, BUDGET, as_text).tolist(), located[0].tolist(), located[1].tolist())
        if got != (ids.tolist(), ids.tolist(), spans.tolist()):
            wrong.append(pieces)
    return wrong

"""Pieces, as llama.cpp calls them: the bytes that a token stands for in the middle of a text."""

import numpy as np

from tokserve.core.rows import Ids, as_ids
from tokserve.cost import Budget
from tokserve.tokenizer import Tokenizer

_JOIN_BLOCK = 2**16


def pieces_of(tokenizer: Tokenizer, ids: Ids, budget: Budget) -> dict[int, bytes]:
    """The piece of each of these ids, which must be known."""
    vocabulary, reference = tokenizer.vocabulary, tokenizer.engine.reference
    distinct = np.unique(ids).tolist()
    added = set() if reference.byte_level else {token.id for token in vocabulary.added}
    spaced = not reference.byte_level and _spaces_are_implied(tokenizer, budget)

    def piece(token_id: int) -> bytes:
        if (data := reference.token_bytes(token_id)) is not None:
            return data
        text: str = vocabulary.tokens[token_id]
        if token_id in added:
            return text.encode()
        if spaced:
            return (text[2:] if text.startswith("##") else f" {text}").encode()
        return text.replace("▁", " ").encode()

    return {token_id: piece(token_id) for token_id in distinct}


def joined_pieces(tokenizer: Tokenizer, ids: Ids, budget: Budget) -> str:
    """Unlike decoding, this keeps the space before the first word."""
    if tokenizer.engine.reference.byte_level:
        return tokenizer.decode_raw(ids, budget)
    budget.check_memory(8 * tokenizer.vocabulary.spelled_size(ids))
    pieces = pieces_of(tokenizer, ids, budget)
    blocks = (ids[start : start + _JOIN_BLOCK].tolist() for start in range(0, len(ids), _JOIN_BLOCK))
    return b"".join([b"".join([pieces[token_id] for token_id in block]) for block in blocks]).decode(errors="replace")


def _spaces_are_implied(tokenizer: Tokenizer, budget: Budget) -> bool:
    """Whether decoding puts a space between two plain tokens, as WordPiece does and SentencePiece does not."""
    vocabulary = tokenizer.vocabulary
    plain = next((i for token, i in vocabulary.ids.items() if token.isalnum() and not vocabulary.special[i]), None)
    return plain is not None and " " in tokenizer.decode_raw(as_ids([plain, plain]), budget)

"""How many chunks a text will make, known before the work of making them."""

from collections.abc import Callable

from tokserve.core.splitting import plain
from tokserve.core.splitting.chunking import Chunker
from tokserve.core.splitting.measuring import Count, Ruler
from tokserve.errors import RequestError

_CHUNKS_PER_SAMPLE = 48
_SAMPLED_SHARE = 32
_FEWEST_SAMPLES = 8


def fewest_chunks(tokens: int, room: int, overlap: int) -> int:
    return 1 + max(0, -((room - tokens) // (room - overlap)))


def likely_output(
    texts: list[str], tokens: int, measure: Callable[[str], Ruler], count: Count, room: int, overlap: int
) -> tuple[int, int]:
    """About how many chunks there will be, and how many tokens in them. Zeros if it is as quick to make them all.

    Whole words and sentences take more chunks than the fewest, so parts from all over the text are chunked.
    """
    samples = fewest_chunks(tokens, room, overlap) // (_CHUNKS_PER_SAMPLE * _SAMPLED_SHARE)
    if samples < _FEWEST_SAMPLES:
        return 0, 0
    text = "\n\n".join(texts)
    size = (room + _CHUNKS_PER_SAMPLE * (room - overlap)) * len(text) // tokens
    made = written = passed = 0
    for start in range(0, len(text), len(text) // samples):
        part = text[start : start + size]
        try:
            ruler = measure(part)
            batches = Chunker(part, plain.outline(part), ruler, count, room, overlap).batches()
            chunks = [chunk for batch in batches for chunk in batch]
        except RequestError:
            continue  # the real run reports it, with its place in the whole text
        whole = chunks[1:-1]  # the part's ends cut the other two short
        made += len(whole)
        written += sum(chunk.tokens for chunk in whole)
        passed += ruler.between(whole[0].start, chunks[-1].start) if whole else 0
    return (made * tokens // passed, written * tokens // passed) if passed else (0, 0)

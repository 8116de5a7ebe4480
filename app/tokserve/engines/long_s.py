"""Finding the long s, which a regex that ignores case takes for an `s`, and a hand-written splitter does not."""

import re

import numpy as np

_ESCAPED = re.compile(rb"\\u(?:017[fF]|1[eE]9[bB])")
_SHORT = 2**13


def in_text(text: str) -> bool:
    return "ſ" in text or "ẛ" in text  # a normalizer can take the dot off the second


def may_be_in_json(body: bytes) -> bool:
    """Never wrongly false. It runs for every request, so it must be far quicker than parsing."""
    if _has_pair(body, "ſ".encode()) or (_has_pair(body, "ẛ".encode()[:2]) and "ẛ".encode() in body):
        return True
    return _has_pair(body, b"\\u") and _ESCAPED.search(body) is not None


def _has_pair(data: bytes, pair: bytes) -> bool:
    """Python finds one byte at once, but two at only a byte a nanosecond."""
    if pair[0] not in data:
        return False
    if len(data) <= _SHORT:
        return pair in data
    wanted = int.from_bytes(pair, "little")
    return any((np.frombuffer(data, "<u2", (len(data) - start) // 2, start) == wanted).any() for start in (0, 1))

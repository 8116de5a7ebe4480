"""Finding the long s, which a regex that ignores case takes for an `s`, and a hand-written splitter does not."""

import re

_ENCODED = "ſ".encode()
_ESCAPED = re.compile(rb"\\u017[fF]")


def in_text(text: str) -> bool:
    return "ſ" in text


def may_be_in_json(body: bytes) -> bool:
    """Never wrongly false. It runs for every request, and Python finds one byte, or five, far quicker than two."""
    if _ENCODED[0] in body and _ENCODED in body:
        return True
    return body.rfind(b"\\u017") >= 0 and _ESCAPED.search(body) is not None

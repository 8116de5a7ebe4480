"""Choosing the answer's format by the `Accept` header, as RFC 9110 says."""

import re
from functools import lru_cache

from tokserve.service.formats import JSON, MSGPACK, SAFETENSORS

_OFFERS = {"json": JSON, "msgpack": MSGPACK, "safetensors": SAFETENSORS}
_NAMED = re.compile(r"application/(?:x-|vnd\.)?(json|msgpack|safetensors)")
_WILDCARDS = {"*/*": 0, "application/*": 1}
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"?')
_QUALITY = re.compile(r";\s*q\s*=\s*(\d*\.?\d+)")
_LONGEST = 2000


@lru_cache(maxsize=64)
def preferred_format(accept: bytes) -> str:
    """The format of the highest quality. A caller that accepts none gets JSON, which the standard allows."""
    # By format: the most specific range that covers it, its quality, and how early it stands.
    ranges = dict.fromkeys(_OFFERS.values(), (-1, 0.0, 0))
    for place, item in enumerate(_QUOTED.sub("", accept[:_LONGEST].decode("latin-1").lower()).split(",")):
        name = item.partition(";")[0].strip()
        quality = min(float(found[1]), 1) if (found := _QUALITY.search(item)) else 1
        named = _NAMED.fullmatch(name)
        for offer in [_OFFERS[named[1]]] if named else ranges if name in _WILDCARDS else ():
            ranges[offer] = max(ranges[offer], (_WILDCARDS.get(name, 2), quality, -place))
    best = max(ranges, key=lambda offer: (ranges[offer][1], ranges[offer][0], ranges[offer][2]))
    return best if ranges[best][1] else JSON

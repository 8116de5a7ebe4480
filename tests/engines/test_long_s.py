"""The quick look at a body never misses a long s."""

import json

import pytest

from tokserve.engines import long_s


@pytest.mark.parametrize("size", [0, 1, 9000, 9001])
@pytest.mark.parametrize("escaped", [False, True])
def test_it_is_found_at_any_place_in_either_spelling(size, escaped):
    for letter, expected in (("ſ", True), ("Łżẛ\n", False)):
        for text in (letter + "a" * size, "a" * size + letter):
            body = json.dumps(text, ensure_ascii=escaped).encode()[1:-1]
            assert long_s.may_be_in_json(body) == long_s.in_text(text) == expected

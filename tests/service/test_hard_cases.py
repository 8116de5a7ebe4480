"""Small folders and requests on which a wrong answer comes with no error. Each case's note names its oracle."""

import json

import pytest

from tests.service.test_conformance import check
from tests.support.server import ROOT, Server

FOLDER = ROOT / "tests/data/faults"
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def samples():
    with Server("--config", FOLDER / "tokenizers.yaml") as running:
        yield running


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(samples, case):
    check(samples, case)

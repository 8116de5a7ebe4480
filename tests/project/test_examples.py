"""The programs in examples/ run against a server. Each needs its toolchain, and skips without it."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.models import published
from tests.support.server import ROOT

TEXT = "Un café noir"
COMMANDS = {
    "curl.sh": ("curl", "sh"),
    "javascript.mjs": ("node", "node"),
    "main.go": ("go", "go run"),
    "Example.java": ("javac", "java -Dfile.encoding=UTF-8"),
}


def output_of(example, server):
    needed, command = COMMANDS[example]
    if not shutil.which(needed):
        pytest.skip(f"{needed} is not installed")
    result = subprocess.run(
        [*command.split(), ROOT / "examples" / example],
        env={**os.environ, "TOKSERVE_URL": server.url, "LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_every_example_is_run():
    assert {path.name for path in (ROOT / "examples").iterdir()} == set(COMMANDS)


@pytest.mark.parametrize("example", ["javascript.mjs", "main.go"])
def test_examples_that_parse_the_answers(server, example):
    expected = published("gpt2").encode(TEXT)
    ids, slices, text, refused = output_of(example, server)
    assert ids == f"ids: {' '.join(map(str, expected.ids))}"
    assert slices == f"slices: {'|'.join(TEXT[start:end] for start, end in expected.offsets)}"
    assert text == f"text: {TEXT}"
    assert refused.startswith("refused: There is no tokenizer 'gtp2'.")


@pytest.mark.parametrize("example", ["curl.sh", "Example.java"])
def test_examples_that_print_the_answers(server, example):
    expected = published("gpt2").encode(TEXT)
    encoded, decoded, refused = map(json.loads, output_of(example, server))
    assert encoded["input_ids"] == expected.ids
    assert list(map(tuple, encoded["offset_mapping"])) == expected.offsets
    assert decoded["text"] == TEXT
    assert refused["error"]["code"] == "unknown_tokenizer"

"""Programs written against a release keep working, and what its users stored still opens whole.

tests/data/format-1 was recorded by release.py from commit 4e60fed.
"""

import json
import zipfile

import pytest

from tests.project.release import TEXT, surface
from tests.support.server import ROOT, Server

RELEASE = ROOT / "tests/data/format-1"
STORED = {entry["name"]: entry for entry in map(json.loads, (RELEASE / "stored.jsonl").read_text().splitlines())}
EXPORTED = sorted(path.stem for path in (RELEASE / "exports").iterdir())


def assert_serves_as_released(server, name):
    stored = STORED[name]
    assert server.ids(name, TEXT, padding=False) == stored["ids"]
    assert server.get(f"/tokenizers/{name}")["fingerprint"] == stored["fingerprint"]
    rest = {"ids": stored["ids"][stored["cut"] :], "state": stored["state"], "final": True}
    assert server.post("/decode/stream", tokenizer=name, **rest)["text"] == stored["rest"]


def test_every_route_field_flag_key_and_import_is_still_there():
    released = (RELEASE / "surface.txt").read_text().splitlines()
    assert len(released) > 1000
    assert sorted(set(released) - set(surface())) == []


def test_exports_give_their_ids_fingerprints_and_streams(tmp_path):
    for name in EXPORTED:
        zipfile.ZipFile(RELEASE / "exports" / f"{name}.zip").extractall(tmp_path / name)
    with Server(*(word for name in EXPORTED for word in ("--config", tmp_path / name))) as server:
        for name in EXPORTED:
            assert_serves_as_released(server, name)


@pytest.mark.parametrize("name", sorted(STORED.keys() - EXPORTED))
def test_the_packaged_tokenizers_keep_their_ids_fingerprints_and_streams(server, name):
    assert_serves_as_released(server, name)


@pytest.mark.slow
def test_the_released_yaml_does_too():
    with Server("--config", RELEASE / "configs") as server:
        for name in STORED.keys() & {entry["name"] for entry in server.get("/tokenizers")["tokenizers"]}:
            assert_serves_as_released(server, name)

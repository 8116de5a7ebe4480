"""An export serves the same ids again, with no network and no cache."""

import io
import shutil
import zipfile

import pytest

from tests.support.library import write_config
from tests.support.server import ROOT, Server, refused
from tests.support.texts import MULTILINGUAL

NAMES = [
    "smollm2",
    "t5-small",
    "hfpt-gpt2",
    "steerling-hf",
    "minisun-files",
    "obi",
    "my-ko-2020",
    "spm-bpe",
    "byte-fallback",
]
STORED = ROOT / "tests/data/exports"


def unpack(data, folder):
    zipfile.ZipFile(io.BytesIO(data)).extractall(folder)
    return folder


@pytest.fixture(scope="module")
def exported(server, tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    folders = [unpack(server.http.get("/export", params={"tokenizer": name}).content, root / name) for name in NAMES]
    offline = {"HF_HUB_OFFLINE": 1, "HF_HOME": root / "empty"}
    with Server(*(word for folder in folders for word in ("--config", folder)), env=offline) as running:
        yield running


@pytest.mark.parametrize("name", NAMES)
def test_an_export_is_the_same_tokenizer(server, exported, name):
    assert exported.get(f"/tokenizers/{name}") == server.get(f"/tokenizers/{name}")
    request = {"tokenizer": name, "texts": MULTILINGUAL, "pad_token": "a", "return_offsets_mapping": True}
    answer = server.post("/batch", **request)
    assert exported.post("/batch", **request) == answer
    request = {"tokenizer": name, "ids": answer["input_ids"], "skip_special_tokens": True}
    assert exported.post("/batch", **request) == server.post("/batch", **request)


def test_an_export_holds_its_template_and_no_server_path_and_never_stale_files(tmp_path):
    shutil.copy(ROOT / "configs/samples/obi/vocab.json", tmp_path)
    (tmp_path / "chat.jinja").write_text("{{ messages[0].content }} cat")
    config = {"a/한": {"source": {"type": "word_level", "vocab": "vocab.json"}, "chat_template": "chat.jinja"}}
    with Server("--config", write_config(tmp_path, config)) as original:
        response = original.http.get("/export")
        (tmp_path / "vocab.json").write_text('{"[UNK]": 0}')
        assert "changed" in refused(original.http.get("/export"), 503, "tokenizer_unavailable")["message"]
    assert response.headers["content-disposition"] == 'attachment; filename="a__.zip"'
    folder = unpack(response.content, tmp_path / "out")
    assert str(tmp_path) not in (folder / "tokenizers.yaml").read_text()
    (tmp_path / "chat.jinja").unlink()
    with Server("--config", folder) as copy:
        assert copy.post("/chat", messages=[{"role": "user", "content": "the"}])["input_ids"] == [5, 7]


def test_an_export_of_the_first_format_still_opens(tmp_path):
    with Server("--config", unpack((STORED / "format-1.zip").read_bytes(), tmp_path)) as running:
        assert running.ids("my-ko-2020", "a\nb\tc") == [135, 51, 26, 161]

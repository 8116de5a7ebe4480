"""The wheel works on its own, from any folder and with no flags."""

import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.server import ROOT, Process, Server, free_port


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # Through the source distribution, which shows that it is complete too.
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_patterns_work_on_debian_12s_python():
    """Before 3.11.5, `(?:...)*+` keeps part of an attempt that failed. `(?>...)*+` does not."""
    lines = [line for path in (ROOT / "app").rglob("*.py") for line in path.read_text(encoding="utf-8").splitlines()]
    possessive = [line for line in lines if re.search(r"\)[*+?]\+", line)]
    assert possessive
    assert [line for line in possessive if "(?>" not in line] == []


@pytest.mark.slow
def test_the_wheel_claims_one_name(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"tokserve"}


@pytest.mark.slow
def test_the_installed_wheel_serves_the_packaged_configs(wheel, tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, wheel], check=True)
    with Server(launcher=[site / "bin/tokserve"], env={"PYTHONPATH": site}, cwd=tmp_path) as server:
        assert server.ids(None, "Hello world") == [15496, 995]
        assert server.ids("obi", "the cat") == [5, 7]
        assert server.http.get("/").status_code == 200
        (site / "tokserve/configs/samples/korean-bpe/merges.txt").unlink()  # so it is the wheel's copy that serves
        server.refusal("/encode", 503, "tokenizer_unavailable", tokenizer="my-ko", text="a")


def test_uvicorn_can_run_the_app_of_a_checkout():
    port = free_port()
    with Process(
        [sys.executable, "-m", "uvicorn", "app.main:app", "--port", port], port, probe="/ready", cwd=ROOT
    ) as app:
        assert app.http.post("/encode", json={"text": "Hello"}).json()["input_ids"] == [15496]


def test_the_server_never_imports_transformers():
    script = "import sys; from tests.support.library import Library; Library().ids('a'); print(list(sys.modules))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=ROOT)
    assert "'fastokens'" in result.stdout
    assert "'transformers'" not in result.stdout

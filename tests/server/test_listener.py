"""A Unix socket, and a temporary folder that is full."""

import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from tests.support.command import spawned
from tests.support.production import client_for_each_worker, log_lines, worker_pids, write_words
from tests.support.server import TOKSERVE, Server, wait_until
from tokserve.client import Client


@pytest.mark.parametrize("workers", [1, 2])
def test_a_unix_socket(tmp_path, workers):
    with tempfile.TemporaryDirectory() as folder:  # pytest's paths can be too long for a socket
        path = Path(folder, "tokserve.sock")
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(path))
        flags = ["--config", write_words(tmp_path), "--uds", path, "--workers", str(workers), "--drain-seconds", "0"]
        with subprocess.Popen([*TOKSERVE, "serve", *flags, "--access-log"], stderr=subprocess.PIPE) as process:
            try:
                with (
                    Client(uds=str(path)) as client,
                    httpx.Client(transport=httpx.HTTPTransport(uds=str(path))) as http,
                ):
                    wait_until(client.ready, 60)
                    assert client.encode("red blue")["input_ids"] == [1, 3]
                    assert http.post("http://any/count", json={"text": "red " * 99_999}).json()["count"] == 99_999
                    assert "running server" in spawned("serve", *flags).failed(2)
                    assert client.health()
            finally:
                process.terminate()
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert not path.exists()


def test_a_path_that_is_no_socket_is_left_alone(tmp_path):
    config = write_words(tmp_path)
    assert "Cannot listen" in spawned("serve", "--config", config, "--uds", config / "words.json").failed(2)
    assert (config / "words.json").exists()


def test_workers_go_on_when_the_temporary_folder_is_full(tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    script = 'mount -t tmpfs -o size=8k none "$TMPDIR" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-"]
    if subprocess.run([*launcher, "true"], env={"TMPDIR": small, "PATH": "/usr/bin:/bin"}).returncode:
        pytest.skip("This user may not mount a small file system, so this was not tested")
    arguments = ("--config", write_words(tmp_path / "words"), "--workers", 2)
    with Server(*arguments, launcher=[*launcher, *TOKSERVE], env={"TMPDIR": small}) as server:
        wait_until(lambda: len(worker_pids(server)) == 2)
        with client_for_each_worker(server) as clients:
            for client in clients:
                assert client.post("/count", json={"text": "red"}).json()["count"] == 1
                assert "tokserve_tokens_total" in client.get("/metrics").text
        assert len(log_lines(server, "The temporary folder cannot hold the metrics (No space left")) == 2
        assert not log_lines(server, "A worker died")

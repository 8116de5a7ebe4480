"""Named keys: counted by caller, rotated without a restart, and never shown."""

import os
import signal

import pytest

from tests.support.command import spawned
from tests.support.production import client_for_each_worker, log_lines, metric, worker_pids, write_words
from tests.support.server import Server, wait_until
from tokserve.errors import ConfigError
from tokserve.keys import caller_of, read_callers
from tokserve.settings import Settings


def status(client, key):
    return client.post("/count", json={"text": "red blue"}, headers={"x-api-key": key}).status_code


def callers(tmp_path, data):
    (tmp_path / "keys").write_bytes(data)
    return read_callers(Settings(api_keys_file=str(tmp_path / "keys")))


def test_keys_are_counted_and_rotated_in_every_worker(tmp_path):
    keys = tmp_path / "keys.yml"
    keys.write_text("search: secret-s1\nchat: [secret-c1, secret-c2]\n")
    flags = ("--api-keys-file", keys, "--api-key", "secret-admin", "--watch", "--workers", 2, "--access-log")
    with Server("--config", write_words(tmp_path / "config"), *flags) as server:
        server.http.headers["authorization"] = "Bearer secret-admin"
        wait_until(lambda: len(worker_pids(server)) == 2)
        with client_for_each_worker(server) as clients:
            for client in clients:
                offered = ("secret-s1", "secret-c1", "secret-c2", "secret-admin", "search", "")
                assert [status(client, key) for key in offered] == [200, 200, 200, 200, 401, 401]
            tokens = {name: metric(server, "tokens_total", caller=name) for name in ("search", "chat", "")}
            assert tokens == {"search": 4, "chat": 8, "": 4}

            keys.write_text("search: secret-s2\nchat: secret-c2\n")
            wait_until(lambda: all(status(client, "secret-s2") == 200 for client in clients))
            assert {status(client, key) for client in clients for key in ("secret-s1", "secret-c1")} == {401}

            keys.write_text("search: secret-s3\nchat: [secret-c3\n")
            wait_until(lambda: len(log_lines(server, "The keys file changed")) == 2)
            assert [status(client, "secret-s2") for client in clients] == [200, 200]
            assert metric(server, "config_stale") == 1

        os.kill(killed := worker_pids(server)[0], signal.SIGKILL)
        wait_until(lambda: len(set(worker_pids(server)) - {killed}) == 2)
        with client_for_each_worker(server) as clients:
            assert [status(client, "secret-s2") for client in clients] == [200, 200]
            keys.write_text("# nobody\n")
            wait_until(lambda: all(status(client, "secret-s2") == 401 for client in clients))
            assert [status(client, "") for client in clients] == [401, 401]
        assert "search" in {line.get("caller") for line in log_lines(server, "Request")}
        assert "secret-" not in server.log + wait_until(lambda: server.http.get("/metrics").text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_people_save_it(tmp_path, encoding):
    known = callers(tmp_path, "# teams\r\na: 0123\r\n\r\nb: yes  \r\n7: '#x: y'\r\n\r\n".encode(encoding))
    assert [caller_of({b"x-api-key": key}, known) for key in (b"0123", b"yes", b"#x: y")] == ["a", "b", "7"]


@pytest.mark.parametrize(
    "text",
    [
        "a: secret\nb: secret",
        "a: secret\na: secret2",
        "x: y\na:\nb: secret",
        "x: y\na: {key: secret}",
        "x: y\na: secreté",
        "x: y\na: *secret",
        "x: y\n'secret\"': b",
        "\nsecret",
        "\n- secret",
    ],
)
def test_a_mistake_names_its_line_and_no_key(tmp_path, text):
    with pytest.raises(ConfigError, match="line 2") as caught:
        callers(tmp_path, text.encode())
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")


def test_a_missing_file_stops_the_start(tmp_path):
    outcome = spawned("serve", "--port", 0, "--config", write_words(tmp_path), "--api-keys-file", tmp_path / "gone")
    assert "--api-keys-file" in outcome.failed(2)

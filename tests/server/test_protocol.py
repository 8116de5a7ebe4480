"""What real clients do to a connection: upgrade offers, half-closes, pipelining, huge headers, and never reading."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time

import pytest

from tests.support.production import metric, write_words
from tests.support.programs import require
from tests.support.server import Server, wait_until
from tests.support.sockets import connect, exchange, read_answer, request

OFFER = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA")


@pytest.fixture(scope="module", params=["--shortcut", "--no-shortcut"])
def words(request, tmp_path_factory):
    with Server("--config", write_words(tmp_path_factory.mktemp("words")), "--body-timeout", 2, request.param) as it:
        yield it
        assert "Traceback" not in it.log


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))  # noqa: PTH208


def test_curl_offering_http2(words):
    command = [require("curl"), "-s", "--http2", f"{words.url}/encode", "-d", '{"text": "red blue"}']
    assert json.loads(subprocess.check_output(command, timeout=30))["input_ids"] == [1, 3]


@pytest.mark.parametrize("piece", [1, 7, 10**6])
def test_an_upgrade_offer_is_ignored(words, piece):
    chunked = request("/count", None, *OFFER, "Transfer-Encoding: chunked").replace(b"GET", b"POST")
    data = b"".join(
        [
            request("/count", {"text": "red"}, *OFFER),
            request("/health", None, "Connection: upgrade", "Upgrade: websocket"),
            chunked + b'e\r\n{"text":"a b"}\r\n0\r\n\r\n',
            request("/count", {"text": "red " * 900}, *OFFER),
        ]
    )
    with connect(words) as connection, connection.makefile("rb") as file:
        for start in range(0, len(data), piece):
            connection.sendall(data[start : start + piece])
        assert [read_answer(file).json.get("count") for _ in range(4)] == [1, None, 2, 900]


@pytest.mark.parametrize("count", [1, 30_000, 400_000])
def test_a_caller_that_half_closes_gets_its_answers(words, count):
    with connect(words) as connection, connection.makefile("rb") as file:
        connection.sendall(request("/encode", {"text": "red " * count}) + request("/count", {"text": "a"}))
        connection.shutdown(socket.SHUT_WR)
        assert read_answer(file).json["input_ids"] == [1] * count
        assert read_answer(file).json["count"] == 1
        assert file.read() == b""


def test_half_a_request_and_a_half_close_ends_the_connection(words):
    with connect(words, timeout=1.5) as connection:
        connection.sendall(request("/encode", b'{"text"', declared=50))
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""


@pytest.mark.parametrize(
    "data",
    [
        request("/health", None, "X-Pad: " + "a" * 20_000_000),
        request("/encode", {"text": "a"}, "X-Pad: " + "a" * 65_600),
        request("/encode", {"text": "a"}, *[f"X-{number}: a" for number in range(20_000)]),
        request("/vocab?search=" + "a" * 1_000_000),
    ],
    ids=["one huge", "just over", "many", "the URL"],
)
def test_headers_have_a_limit(words, data):
    answer = exchange(words, data)
    assert (answer.status, answer.json["error"]["limit"]) == (431, 2**16)
    assert "max_header_bytes" in answer.json["error"]["message"]
    assert exchange(words, request("/count", {"text": "a"}, "X-Pad: " + "a" * 65_000)).status == 200


def test_pipelined_requests_are_answered_in_order(words):
    counts = [number % 50 if number % 100 else 5000 for number in range(600)]
    data = b"".join(request("/count", {"text": "red " * count}) + request("/health") for count in counts)
    with connect(words) as connection, connection.makefile("rb") as file:
        threading.Thread(target=connection.sendall, args=[data]).start()
        answers = [read_answer(file).json for _ in range(2 * len(counts))]
    assert [answer["count"] for answer in answers[::2]] == counts


def test_a_flood_of_pipelined_requests_takes_no_memory(words):
    before, data = words.memory_mb(), request("/encode", {"text": "red"}) * 10_000 + request("/health") * 10_000
    with connect(words, timeout=0.5) as connection:
        with contextlib.suppress(OSError):
            for _ in range(40):
                connection.sendall(data)
        assert words.memory_mb() - before < 15
        words.get("/health")


@pytest.mark.parametrize("length", [200_000, 5_000_000])
def test_a_caller_that_never_reads_loses_its_socket(words, length):
    wait_until(lambda: words.get("/health"))
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", words.port))
        body = {"text": "red", "padding": "max_length", "max_length": length, "pad_token": "blue"}
        connection.sendall(request("/encode", body))
        connection.recv(1)
        held = open_files(words)
        wait_until(lambda: open_files(words) < held, 15)


def test_a_half_closed_caller_that_must_queue_is_still_answered(tmp_path):
    slow = request("/count", {"text": "red " * 1_000_000})
    narrow = Server("--config", write_words(tmp_path), "--max-running", 1, "--queue-timeout", 60)
    with narrow as server, connect(server) as first, connect(server) as second, second.makefile("rb") as file:
        first.sendall(slow)
        wait_until(lambda: metric(server, "queue_seconds_count", lane="large"))
        second.sendall(slow)
        second.shutdown(socket.SHUT_WR)
        time.sleep(0.3)
        assert read_answer(file).json["count"] == 1_000_000

"""Both clients notice a tokenizer that changes under them, and reach a server on a Unix socket."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from tests.client.test_client import Awaiting
from tests.support.production import WORDS, words, write_words
from tests.support.server import ROOT, TOKSERVE, Server, wait_until
from tokserve.client import Client, ConnectionFailed, ResponseError, TokenizerChanged

both_clients = pytest.mark.parametrize("connect", [Client, Awaiting], ids=["blocking", "async"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_words(tmp_path_factory.mktemp("pins"), steady=words(source={"type": "word_level", "vocab": "own"}))
    (folder / "own").write_text(json.dumps(WORDS | {"pink": 4}))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server("--config", folder, "--watch", "--max-batch-size", 2) as running:
        yield running


@pytest.fixture
def swap_two_ids(server, folder):
    def swap():
        vocabulary = json.loads((folder / "words.json").read_text())
        vocabulary["red"], vocabulary["blue"] = vocabulary["blue"], vocabulary["red"]
        (folder / "words.json").write_text(json.dumps(vocabulary))
        wait_until(lambda: server.ids("words", "red") == [vocabulary["red"]])

    return swap


def calls(client):
    return [
        lambda: client.encode("red"),
        lambda: client.encode_batch(["red"] * 5),
        lambda: client.encode_arrays(["red"]),
        lambda: client.decode([1]),
        lambda: client.count("red"),
        lambda: client.chunk("red", 4),
        lambda: client.render_completions("red"),
        client.vocab,
        client.describe,
        client.export,
    ]


@both_clients
def test_a_pin_lasts_for_the_life_of_a_client(server, swap_two_ids, connect):
    fingerprint = server.get("/tokenizers/words")["fingerprint"]
    with (
        connect(server.url, fingerprint=fingerprint) as given,
        connect(server.url, pin=True) as learning,
        connect(server.url) as unpinned,
    ):
        for call in [*calls(given), *calls(learning)]:
            assert call()
        assert given.encode("red") == unpinned.encode("red")
        assert learning.count("pink", tokenizer="steady") == 1
        swap_two_ids()
        for call in [*calls(given), *calls(learning)]:
            with pytest.raises(TokenizerChanged, match=server.get("/tokenizers/words")["fingerprint"]) as caught:
                call()
            assert caught.value.status == 409
        assert learning.count("pink", tokenizer="steady") == unpinned.count("red") == 1
        assert given.ready()
        assert len(given.tokenizers()) == len(given.compare("red", ["words", "steady"])) == 2


def test_a_split_batch_never_mixes_two_versions(server, swap_two_ids):
    def after_the_first_piece(response):
        if response.url.path == "/batch" and response.is_success:
            swap_two_ids()

    with httpx.Client(event_hooks={"response": [after_the_first_piece]}) as http, pytest.raises(TokenizerChanged):
        Client(server.url, http=http).encode_batch(["red"] * 4)


def test_a_gateway_that_drops_the_header_does_not_unpin(server):
    def drop(message):
        message.headers.pop("x-tokenizer-fingerprint", None)

    with httpx.Client(event_hooks={"request": [drop]}) as http, pytest.raises(TokenizerChanged):
        Client(server.url, http=http, fingerprint="0123").count("red")
    with httpx.Client(event_hooks={"response": [drop]}) as http, pytest.raises(ResponseError, match="no fingerprint"):
        Client(server.url, http=http, pin=True).count("red")


@pytest.fixture(scope="module")
def socket_path(folder):
    # Not under pytest's folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory() as short:
        path = Path(short, "tokserve.sock")
        command = [*TOKSERVE, "serve", "--config", folder, "--uds", path, "--workers", "1", "--drain-seconds", "0"]
        with subprocess.Popen(command) as process, contextlib.ExitStack() as stack:
            stack.callback(process.terminate)
            wait_until(stack.enter_context(Client(uds=path)).ready, 60)
            yield path


@both_clients
def test_a_unix_socket(socket_path, connect, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    with connect(uds=socket_path) as client:
        assert client.encode_batch(["green", "green green"])["input_ids"] == [[2], [2, 2]]
    with connect(uds=socket_path.with_name("none"), retries=0) as client, pytest.raises(ConnectionFailed, match="none"):
        client.count("red")


def test_the_images_health_check_uses_the_socket(socket_path):
    assert subprocess.run([sys.executable, ROOT / "deploy/ready.py"], env={"TOKSERVE_UDS": socket_path}).returncode == 0


def test_mistaken_arguments():
    with pytest.raises(ValueError, match="not both"):
        Client(uds="a.sock", http=httpx.Client())
    with pytest.raises(ValueError, match="fingerprint"):
        Client(fingerprint="")

"""Behind a gateway: the path prefix, forwarded headers, request ids, and real nginx with the shipped configuration."""

import contextlib
import getpass
import json
import re
import socket

import httpx
import pytest

from tests.support.library import write_config
from tests.support.models import HUB_MODELS, reference_ids
from tests.support.production import Load, log_lines, words, write_words
from tests.support.programs import require
from tests.support.server import ROOT, Process, Server, free_port, refused, wait_until
from tokserve.settings import Limits

pytestmark = pytest.mark.slow

PREFIX = "/api/tokens"
GPT2 = {"source": {"type": "pretrained", "name": HUB_MODELS["gpt2"]}, "preload": True}


def replica(config, *arguments, port=None):
    return Server("--config", config, "--root-path", PREFIX, "--access-log", *arguments, port=port)


def nginx(folder, ports, rate="1000r/s", burst=2000):
    """The shipped configuration, with the addresses and the paths of this machine."""
    program, port = require("nginx", "/usr/sbin/nginx"), free_port()
    text = (ROOT / "deploy/nginx/nginx.conf").read_text()
    changes = {
        "/tmp/": f"{folder}/",
        "listen 8080": f"listen 127.0.0.1:{port}",
        "tokserve-1:8000": f"127.0.0.1:{ports[0]}",
        "tokserve-2:8000": f"127.0.0.1:{ports[1]}",
        "rate=1000r/s": f"rate={rate}",
        "burst=2000": f"burst={burst}",
    }
    for shipped, here in changes.items():
        assert shipped in text
        text = text.replace(shipped, here)
    (folder / "nginx.conf").write_text(text)
    # Under root its workers would become a user who cannot enter the folder.
    user = "user root;" if getpass.getuser() == "root" else ""
    command = [program, "-e", "stderr", "-c", folder / "nginx.conf", "-g", f"daemon off; {user}"]
    return Process(command, port, probe=f"{PREFIX}/ready")


def logged(server, response):
    request_id = response.headers["x-request-id"]
    return wait_until(lambda: [line for line in log_lines(server, "Request") if line["request_id"] == request_id])[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with replica(write_words(tmp_path_factory.mktemp("replica")), "--trusted-proxies", "127.0.0.0/31") as running:
        yield running


@pytest.fixture(scope="module")
def gateway(server, tmp_path_factory):
    with nginx(tmp_path_factory.mktemp("nginx"), [server.port] * 2) as running:
        yield running


def client_at(address, url):
    try:
        client = httpx.Client(base_url=url, transport=httpx.HTTPTransport(local_address=address))
        client.get("/health")
    except httpx.ConnectError:
        pytest.skip(f"This machine's loopback has no {address}")
    return contextlib.closing(client)


@pytest.mark.parametrize("prefix", ["", PREFIX], ids=["stripped", "kept"])
def test_the_prefix_may_be_stripped_or_kept(server, prefix):
    response = server.http.post(f"{prefix}/encode", json={"text": "red"})
    assert response.json()["input_ids"] == [1]
    assert logged(server, response)["route"] == "/encode"
    assert server.get(f"{prefix}/tokenizers/words")["name"] == "words"
    assert server.get(f"{prefix}/openapi.json")["servers"] == [{"url": PREFIX}]
    refused(server.http.get(f"{prefix}/encode"), 405, "method_not_allowed")
    refused(server.http.get(f"{PREFIX}x/health"), 404, "not_found")


def test_the_prefix_opens_no_route_that_needs_a_key(tmp_path):
    with replica(write_words(tmp_path), "--api-key", "key") as server:
        for prefix in ("", PREFIX):
            server.get(f"{prefix}/ready")
            server.refusal(f"{prefix}/encode", 401, "unauthorized", text="red")
            refused(server.http.get(f"{prefix}/metrics"), 401, "unauthorized")
        # With no --trusted-proxies, not even loopback is believed.
        response = server.http.get("/health", headers={"X-Forwarded-For": "127.0.0.9"})
        assert logged(server, response)["client"] == "127.0.0.1"


def test_forwarded_headers_count_from_a_trusted_proxy_only(server):
    headers = {"X-Forwarded-For": "127.0.0.8, 127.0.0.9"}
    assert logged(server, server.http.get("/health", headers=headers))["client"] == "127.0.0.9"
    with client_at("127.0.0.2", server.url) as stranger:
        assert logged(server, stranger.get("/health", headers=headers))["client"] == "127.0.0.2"


@pytest.mark.parametrize("through", ["server", "gateway"])
def test_a_request_id_is_passed_through_or_made(request, server, through):
    http = request.getfixturevalue(through).http
    for path in ("/health", "/nowhere"):
        assert http.get(path, headers={"X-Request-ID": "trace=1-a.b"}).headers["x-request-id"] == "trace=1-a.b"
    unusable = [{}, {}, {"X-Request-ID": "<b>two words"}, {"X-Request-ID": "x" * 201}]
    responses = [http.get("/health", headers=headers) for headers in unusable]
    made = {logged(server, response)["request_id"] for response in responses}
    assert len(made) == len(unusable)
    assert all(re.fullmatch("[0-9a-f]{32}", request_id) for request_id in made)


def test_an_answer_arrives_in_one_piece(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        for _ in range(50):
            connection.sendall(b"POST /encode HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 14\r\n\r\n")
            assert connection.recv(4096) == b"HTTP/1.1 100 Continue\r\n\r\n"
            connection.sendall(b'{"text":"red"}')
            assert b'"input_ids":[1]' in connection.recv(4096)
        connection.sendall(b"HEAD /health HTTP/1.1\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_nginx_tells_the_callers_address_and_not_its_claim(server, gateway):
    with client_at("127.0.0.2", gateway.url) as caller:
        response = caller.get("/vocab?search=hushhush", headers={"X-Forwarded-For": "127.0.0.9"})
    assert logged(server, response)["client"] == "127.0.0.2"
    line = wait_until(lambda: re.search(f".*{response.headers['x-request-id']}.*", gateway.log))[0]
    assert json.loads(line)["path"] == "/vocab"


def test_nginx_compresses(gateway):
    response = gateway.http.post(f"{PREFIX}/encode", json={"text": "red " * 2000})
    assert response.headers["content-encoding"] == "gzip"
    assert response.json()["input_ids"] == [1] * 2000


def test_nginx_has_the_same_body_limit(gateway):
    limit = Limits().max_body_bytes
    body = b'{"text": "red"}'.ljust(limit)
    assert gateway.http.post(f"{PREFIX}/encode", content=body).json()["input_ids"] == [1]
    for too_large in (body + b" ", iter([body, b" "])):
        response = gateway.http.post(f"{PREFIX}/encode", content=too_large)
        assert f"limit of {limit} bytes" in refused(response, 413, "too_large")["message"]


def test_nginx_keeps_the_metrics_in(gateway):
    for path in ("/metrics", f"{PREFIX}/metrics", f"{PREFIX}/%6detrics"):
        refused(gateway.http.get(path), 404, "not_found")
    refused(gateway.http.get("/tokenizers/metrics"), 404, "unknown_tokenizer")


def test_nginx_limits_the_rate(server, tmp_path):
    with nginx(tmp_path, [server.port] * 2, rate="1r/m", burst=2) as gateway:
        *_, response = (gateway.http.post("/encode", json={"text": "red"}) for _ in range(4))
    refused(response, 429, "overloaded")
    assert response.headers["retry-after"] == "1"


def test_no_request_fails_while_replicas_die_return_and_reload(tmp_path):
    config = write_words(tmp_path / "configs", gpt2=GPT2, broken=words(source={"type": "word_level", "vocab": "./no"}))
    reference_ids("gpt2", "")

    def ask(client, number):
        text = f"Request {number} asks for café 東京. " * (1 + number % 20)
        response = client.post(f"{PREFIX}/encode", json={"tokenizer": "gpt2", "text": text})
        assert response.status_code == 200, response.text
        assert response.json()["input_ids"] == reference_ids("gpt2", text)

    def await_traffic(server):
        wait_until(lambda: sum(line["tokenizer"] == "gpt2" for line in log_lines(server, "Request")) > 20)

    with contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(replica(config, "--watch", "--drain-seconds", 1)) for _ in range(2))
        gateway = stack.enter_context(nginx(tmp_path, [first.port, second.port]))
        with Load(gateway.url, ask, threads=4) as load:
            await_traffic(first)
            await_traffic(second)
            for _ in range(8):
                refused(
                    gateway.http.post("/encode", json={"tokenizer": "broken", "text": ""}), 503, "tokenizer_unavailable"
                )

            first.process.kill()
            load.let_pass()
            first = stack.enter_context(replica(config, "--watch", port=first.port))
            await_traffic(first)

            write_config(config, {"gpt2": GPT2 | {"added_tokens": [{"text": "<|new|>"}]}})
            wait_until(lambda: log_lines(first, "Reloaded") and log_lines(second, "Reloaded"), 60)
            for _ in range(4):
                assert gateway.http.post(f"{PREFIX}/encode", json={"text": "<|new|>"}).json()["input_ids"] == [50257]

            second.process.terminate()
            assert second.process.wait(30) == 0
            load.let_pass()

        first.process.kill()
        first.process.wait()
        refused(gateway.http.post(f"{PREFIX}/encode", json={"text": ""}), 503, "not_ready")


def test_pipelined_answers_come_in_order_and_the_connection_closes_when_asked(server):
    head = b"POST /encode HTTP/1.1\r\nContent-Length: 14\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(head + b'\r\n{"text":"red"}' + head + b'Connection: close\r\n\r\n{"text":"???"}')
        _, first, second = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK\r\n")
    assert b'"input_ids":[1]' in first
    assert b"connection: close" not in first
    assert b'"input_ids":[0]' in second
    assert b"connection: close\r\n" in second

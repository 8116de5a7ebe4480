"""The server's shortcut and the ASGI app give the same statuses, headers, bodies and metrics."""

import gzip
import sys
import time

import pytest

from tests.support.library import write_config
from tests.support.production import samples, words, write_words
from tests.support.server import Server
from tests.support.sockets import connect, exchange, read_answer, request

KEY = "Authorization: Bearer secret-one"
CHAT = {"messages": [{"role": "user", "content": "red blue"}]}
TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}"
# Counts the requests that reach the app, as a line of the log each.
COUNTING = """
import sys
from tokserve import cli
from tokserve.api import operation

serve = operation.OperationRoute._serve
async def counted(*arguments, **keywords):
    print("through the app", file=sys.stderr, flush=True)
    return await serve(*arguments, **keywords)
operation.OperationRoute._serve = counted
cli.main()
"""

SMALL = [
    ("/encode", {"text": "red blue 😀"}),
    ("/tok/encode", {"text": "red", "return_tokens": True, "return_offsets_mapping": True}),
    ("/encode", {"text": "red"}, "Accept: application/msgpack"),
    ("/encode", {"text": "red"}, "Accept: application/x-safetensors"),
    ("/encode", {"text": "red"}, "X-Request-ID: mine-1"),
    ("/encode", {"text": "red"}, "X-Tokenizer-Fingerprint: 0123"),
    ("/encode", b'\xef\xbb\xbf{"text": "red \\ud83d"}'),
    ("/batch", {"texts": ["red", "red blue"]}),
    ("/batch", {"ids": [[1], [2, 3]]}),
    ("/decode", {"ids": [1, 99]}),
    ("/count", {"text": "red blue"}),
    ("/count", CHAT),
    ("/chat", CHAT),
    ("/compare", {"text": "red", "tokenizers": ["words"]}),
    ("/compat/vllm/tokenize", {"prompt": "red"}),
    ("/compat/vllm/tokenize", {"prompt": "red", "model": "nope"}),
    ("/compat/tei/tokenize", {"inputs": ""}),
    ("/v1/chat/completions/render", CHAT),
    ("/v1/completions/render", {"prompt": 5}),
    ("/encode", {"text": "red", "tokenizer": "nope"}),
    ("/encode", {"txet": "red"}),
    ("/encode", {"text": "red", "padding": True}),
    ("/encode", {"text": "red", "padding": "max_length", "pad_token": "red", "max_length": 2**39}),
    ("/encode", b"{"),
    ("/encode", b"[" * 100 + b"]" * 100),
]
LEFT_TO_THE_APP = [
    ("/encode", {"text": "red " * 30_000}),
    ("/encode", {"text": "red", "tokenizer": "lazy"}),
    ("/encode", {"text": "red", "tokenizer": "broken"}),
    ("/encode", gzip.compress(b'{"text": "red"}'), "Content-Encoding: gzip"),
    ("/encode", {"text": "red"}, "Origin: https://example.org"),
    ("/encode", {"text": "red"}, "Connection: close"),
    ("/encode", {"text": "red"}, "Accept: text/html", "Accept: application/msgpack"),
    ("/encode?tokenizer=words", {"text": "red"}),
    ("/encode", b""),
]


@pytest.fixture(scope="module", params=[(), ("--cors-origins", "https://example.org")], ids=["plain", "cors"])
def pair(request, tmp_path_factory):
    folder = write_words(tmp_path_factory.mktemp("words"))
    broken = words(special_tokens={"pad": "<none>"})
    declared = {"words": words(preload=True, default=True, chat_template=TEMPLATE), "lazy": words(), "broken": broken}
    config = write_config(folder, declared)
    (folder / "keys").write_text("team-a: secret-one")
    flags = ("--config", config, "--api-keys-file", folder / "keys", "--root-path", "/tok", *request.param)
    with Server(*flags, launcher=[sys.executable, "-c", COUNTING]) as quick, Server(*flags, "--no-shortcut") as plain:
        for server in (quick, plain):
            server.http.headers["x-api-key"] = "secret-one"
        yield quick, plain


def comparable(answer, given):
    headers = {name: value for name, value in answer.headers.items() if name != "date"}
    if not any("X-Request-ID" in header for header in given):
        headers["x-request-id"] = len(headers["x-request-id"])
    if b'"request_id"' in answer.body:
        return answer.status, headers, answer.json | {"request_id": None}
    return answer.status, headers, answer.body


def counts(server):
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for sample in samples(server)
        if sample.name.endswith(("requests_total", "tokens_total", "refusals_total", "request_seconds_count"))
        and sample.labels.get("route") != "/ready"
        and sample.labels.get("code") != "not_ready"
    }


def test_both_ways_agree(pair):
    quick, plain = pair
    for cases, through_app in ((SMALL, 0), (LEFT_TO_THE_APP, 1)):
        for path, body, *headers in cases:
            for key in (KEY, "X-API-Key: wrong"):
                before = quick.log.count("through the app")
                one, other = (comparable(exchange(it, request(path, body, key, *headers)), headers) for it in pair)
                assert one == other, (path, body, key)
                assert quick.log.count("through the app") - before == (through_app and key == KEY), (path, body)
    assert counts(quick) == counts(plain)


def test_a_body_that_arrives_slowly_is_handed_over_whole(pair):
    data = request("/count", {"text": "red " * 20}, KEY)
    with connect(pair[0]) as connection, connection.makefile("rb") as file:
        for cut in (len(data) - 30, len(data) - 92):
            for pause in (0.005, 0.2):
                connection.sendall(data[:cut])
                time.sleep(pause)
                connection.sendall(data[cut:])
                assert read_answer(file).json["count"] == 20

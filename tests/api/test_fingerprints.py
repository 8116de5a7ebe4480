"""Every answer says which version of a tokenizer gave it, and a request can insist on one."""

import json

import pytest

from tests.support.production import WORDS, client_for_each_worker, worker_pids, write_words
from tests.support.server import Server, refused, wait_until

HEADER = "X-Tokenizer-Fingerprint"
CALLS = [
    ("POST", "/encode", {"text": "Hi"}),
    ("POST", "/encode", {"text": "Hi " * 200_000}),
    ("POST", "/decode/stream", {"ids": [1]}),
    ("POST", "/chunk", {"text": "Hi", "max_tokens": 5}),
    ("POST", "/compat/llamacpp/t/gpt2/tokenize", {"content": "Hi"}),
    ("GET", "/vocab", None),
    ("GET", "/tokenizers/gpt2", None),
    ("GET", "/compat/tei/info", None),
]


@pytest.mark.parametrize(("method", "path", "body"), CALLS, ids=[call[1] for call in CALLS])
def test_an_answer_has_the_fingerprint_and_a_request_can_pin_it(server, method, path, body):
    own, other = (server.get(f"/tokenizers/{name}")["fingerprint"] for name in ("gpt2", "bert"))
    for pin, status in ((None, 200), (own, 200), (other, 409)):
        answer = server.http.request(method, path, json=body, headers={HEADER: pin} if pin else {})
        assert (answer.status_code, answer.headers[HEADER]) == (status, own)


def test_an_answer_of_no_tokenizer_or_of_several_has_none(server):
    assert HEADER not in server.http.get("/tokenizers").headers
    assert HEADER not in server.send("/compare", text="Hi", tokenizers=["gpt2", "bert"]).headers


def test_a_pinned_caller_notices_a_reload_in_every_worker(tmp_path):
    with Server("--config", write_words(tmp_path), "--watch", "--workers", 2) as server:
        wait_until(lambda: len(worker_pids(server)) == 2)
        with client_for_each_worker(server) as clients:
            (pin,) = {client.post("/encode", json={"text": "red"}).headers[HEADER] for client in clients}
            (tmp_path / "words.json").write_text(json.dumps(WORDS | {"red": 2, "green": 1}))
            for client in clients:
                client.headers[HEADER] = pin
                wait_until(lambda client=client: client.post("/encode", json={"text": "red"}).status_code != 200)
                refused(client.post("/encode", json={"text": "red"}), 409, "tokenizer_changed")

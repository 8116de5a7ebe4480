"""API keys, CORS, and what a request may name."""

import re

import pytest

from tests.support.server import ROOT, Server, refused

ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def locked():
    flags = ("--api-key", "old", "--api-key", "new", "--cors-origins", ORIGIN, "--access-log")
    with Server("--config", ROOT / "configs/obi.yaml", *flags) as running:
        yield running


def test_every_route_but_the_probes_and_the_pages_needs_a_key(locked):
    for path, operations in locked.get("/openapi.json")["paths"].items():
        for method in operations:
            response = locked.http.request(method, re.sub(r"\{.*?\}", "obi", path))
            assert response.status_code == (200 if path.endswith(("/health", "/ready")) else 401), path
    assert locked.http.get("/").status_code == locked.http.get("/docs").status_code == 200
    assert locked.http.get("/static/%2e%2e/gate.py").status_code == 404
    assert refused(locked.http.get("/info"), 401, "unauthorized")
    assert locked.http.get("/info").headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer old"}, 200),
        ({"Authorization": "bearer  new"}, 200),
        ({"X-API-Key": "new"}, 200),
        ({"Authorization": "Bearer the-gateways", "X-API-Key": "old"}, 200),
        ({"Authorization": "Basic old"}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"X-API-Key": "ne"}, 401),
        ({"X-API-Key": "né".encode()}, 401),
    ],
)
def test_keys(locked, headers, status):
    assert locked.http.post("/encode", json={"text": "cat"}, headers=headers).status_code == status
    assert "the-gateways" not in locked.log


def test_cors_is_off_unless_configured(server, locked):
    allowed = "access-control-allow-origin"
    assert allowed not in server.http.get("/info", headers={"Origin": ORIGIN}).headers
    preflight = {
        "Origin": ORIGIN,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    assert locked.http.options("/encode", headers=preflight).headers[allowed] == ORIGIN
    assert locked.http.post("/encode", headers={"Origin": ORIGIN}).headers[allowed] == ORIGIN
    assert allowed not in locked.http.post("/encode", headers={"Origin": "https://other.example"}).headers


@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", str(ROOT / "configs/samples/obi/vocab.json"), "../gpt2", "", "GPT2"]
)
def test_a_request_names_only_what_the_yaml_does(server, name):
    server.refusal("/encode", 404, "unknown_tokenizer", tokenizer=name, text="a")
    refused(server.http.get("/export", params={"tokenizer": name}), 404, "unknown_tokenizer")


def test_aliases_answer_under_the_tokenizers_name(server):
    assert server.post("/encode", tokenizer="gpt-4o", text="a")["tokenizer"] == "o200k_base"
    assert server.get("/tokenizers/openai-community/gpt2")["name"] == "gpt2"
    assert "Did you mean 'gpt2'?" in refused(server.http.get("/tokenizers/gtp2"), 404, "unknown_tokenizer")["message"]


def test_the_routers_refusals_have_the_common_form(server):
    refused(server.http.get("/nowhere"), 404, "not_found")
    response = server.http.get("/encode")
    refused(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "POST"

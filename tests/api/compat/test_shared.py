"""What holds in every dialect: the choice of tokenizer, the YAML's defaults, and the errors of the server itself."""

import json

import pytest
import tokenizers

from tests.support.library import write_config
from tests.support.models import reference_ids
from tests.support.server import Server
from tests.support.texts import TEN, english

TEXT_FIELDS = {"vllm": "prompt", "sglang": "prompt", "tei": "inputs", "llamacpp": "content"}
KEY = {"Authorization": "Bearer secret"}
every_dialect = pytest.mark.parametrize("dialect", TEXT_FIELDS)


def ids(server, dialect, text, path="", **fields):
    # Only llama.cpp has `add_special`, and so the others show that they ignore an unknown field.
    answer = server.post(
        f"/compat/{dialect}{path}/tokenize", **{TEXT_FIELDS[dialect]: text}, add_special=True, **fields
    )
    return [token["id"] for token in answer[0]] if dialect == "tei" else answer["tokens"]


@every_dialect
def test_the_body_then_the_path_then_the_default_choose_the_tokenizer(server, dialect):
    for name, path, fields in [
        ("gpt2", "", {}),
        ("gpt2", "", {"model": ""}),
        ("bert-base-cased", "/t/google-bert/bert-base-cased", {"model": None}),
        ("bert-base-cased", "/t/google-bert%2Fbert-base-cased", {}),
        ("cl100k_base", "", {"model": "gpt-4"}),
        ("cl100k_base", "/t/bert", {"model": "gpt-4"}),
    ]:
        assert ids(server, dialect, TEN, path, **fields) == reference_ids(name, TEN)


@every_dialect
@pytest.mark.parametrize(("name", "source"), [("hfpt-bert-cased", "bert-base-cased"), ("hfpt-gpt2", "gpt2")])
def test_nothing_is_padded_cut_or_overwritten(server, dialect, name, source):
    for text in (TEN, english()[:5000]):
        assert ids(server, dialect, text, model=name) == reference_ids(source, text)


@every_dialect
def test_special_text_is_parsed_whatever_the_yaml_says(server, dialect):
    assert ids(server, dialect, "<|mask|>", model="steerling-core") == [100278, 100280, 100257]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A key, small limits, no default, a tokenizer that cannot load, and one that fails on unknown words."""
    folder = tmp_path_factory.mktemp("guarded")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.save(str(folder / "words.json"))
    (folder / "damaged.json").write_text("{")
    declarations = {name: {"source": {"type": "pretrained", "name": f"{name}.json"}} for name in ("words", "damaged")}
    limits = ("--max-body-bytes", 1000, "--max-output-positions", 20)
    with Server("--config", write_config(folder, declarations), "--api-key", "secret", *limits) as running:
        yield running


def request_for(case, field):
    """The method, the path under the dialect's prefix, the body and the headers."""
    text = {"too many tokens": "a " * 21, "large body": "a" * 1000, "library failure": "b"}.get(case, "a")
    body = {"bad JSON": "{", "wrong type": json.dumps({field: {}})}.get(case, json.dumps({field: text}))
    name = {"no default": "", "unknown name": "/t/nobody", "cannot load": "/t/damaged"}.get(case, "/t/words")
    path = "/nothing" if case == "no route" else f"{name}/tokenize"
    return "GET" if case == "wrong method" else "POST", path, body, {} if case == "no key" else KEY


# The status and the type: in vLLM and SGLang, in TEI, and in llama.cpp.
ERRORS = {
    "no key": ((401, "Unauthorized"), (401, "Validation"), (401, "authentication_error")),
    "no route": ((404, "Not Found"), (404, "Validation"), (404, "not_found_error")),
    "wrong method": ((405, "Method Not Allowed"), (405, "Validation"), (405, "invalid_request_error")),
    "bad JSON": ((400, "Bad Request"), (400, "Validation"), (400, "invalid_request_error")),
    "wrong type": ((400, "Bad Request"), (422, "Validation"), (400, "invalid_request_error")),
    "large body": ((413, "Content Too Large"), (413, "Validation"), (413, "invalid_request_error")),
    "too many tokens": ((400, "BadRequestError"), (422, "Validation"), (413, "invalid_request_error")),
    "library failure": ((400, "BadRequestError"), (422, "Tokenizer"), (400, "invalid_request_error")),
    "no default": ((400, "BadRequestError"), (422, "Validation"), (400, "invalid_request_error")),
    "unknown name": ((404, "NotFoundError"), (404, "Validation"), (404, "not_found_error")),
    "cannot load": ((503, "Service Unavailable"), (503, "Unhealthy"), (503, "unavailable_error")),
}


@every_dialect
@pytest.mark.parametrize("case", ERRORS)
def test_errors_take_the_form_of_the_dialect(guarded, dialect, case):
    method, path, body, headers = request_for(case, TEXT_FIELDS[dialect])
    response = guarded.http.request(method, f"/compat/{dialect}{path}", content=body, headers=headers)
    status, kind = ERRORS[case][{"tei": 1, "llamacpp": 2}.get(dialect, 0)]
    answer = response.json()
    detail = answer if dialect in ("sglang", "tei") else answer["error"]
    message = detail["error" if dialect == "tei" else "message"]
    fields = {"message": message, "type": kind, "code": status}
    expected = {
        "vllm": {"error": fields | {"param": detail.get("param")}},
        "sglang": fields | {"object": "error", "param": detail.get("param")},
        "tei": {"error": message, "error_type": kind},
        "llamacpp": {"error": fields},
    }
    assert (response.status_code, answer) == (status, expected[dialect])
    assert message.endswith(".")
    assert ("retry-after" in response.headers) == (status == 503)
    assert ("/t/NAME" in message) == (case == "no default")

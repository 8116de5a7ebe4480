"""Vocabulary pages and look-ups."""

from tests.support.server import refused

BERT = "bert-base-cased"


def test_vocabulary_pages_and_look_ups(server):
    assert server.post("/vocab/lookup", tokens=["nosuchtoken", "/", ""])["ids"] == [None, 14, None]
    assert server.post("/vocab/lookup", ids=[14, -1, 10**30])["tokens"] == ["/", None, None]
    entries, offset = [], 0
    while offset is not None:
        page = server.get("/vocab", offset=offset, limit=20_000)
        entries, offset = entries + page["entries"], page["next_offset"]
    assert [entry["id"] for entry in entries] == list(range(50257))
    assert page["total"] == 50257
    assert server.get("/vocab", special=True)["entries"] == [entries[-1]]
    assert 995 in [entry["id"] for entry in server.get("/vocab", search=" world")["entries"]]
    assert server.get("/vocab", tokenizer="steerling-hf", special=True)["total"] == 9
    assert server.get("/vocab", tokenizer=BERT, search="##ing", limit=1)["entries"][0]["bytes"] is None
    assert server.get("/vocab", tokenizer="byte-fallback", search="<0x41>")["entries"][0]["bytes"] == [0x41]
    assert refused(server.http.get("/vocab?limt=1"), 422, "invalid_request")["param"] == "limt"

"""The clients, against a server and a gateway that misbehave on cue."""

import asyncio
import json
import socket
import time
from email.utils import formatdate

import httpx
import pytest

from tokserve.client import AsyncClient, Client, ConnectionFailed, Overloaded, ResponseError, Unavailable

URL = "http://127.0.0.1:1/prefix"
COUNTED = httpx.Response(200, json={"tokenizer": "it", "count": 7})


def refusal(status, code, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return httpx.Response(status, json={"error": {"code": code, "message": "No.", "param": None}}, headers=headers)


def scripted(*outcomes):
    waiting = list(outcomes)

    def answer(request):
        assert request.url.path.startswith("/prefix/")
        if isinstance(outcome := waiting.pop(0), Exception):
            raise outcome
        return httpx.Response(outcome.status_code, headers=outcome.headers, content=outcome.content)

    return httpx.MockTransport(answer)


def client_of(*outcomes, **keywords):
    return Client(URL, http=httpx.Client(transport=scripted(*outcomes)), **keywords)


@pytest.fixture
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(time, "sleep", seconds.append)
    return seconds


def test_retry_after_is_honoured_in_seconds_and_as_a_date(waits):
    date = formatdate(time.time() + 40, usegmt=True)
    assert client_of(refusal(429, "overloaded", 3), refusal(503, "not_ready", date), COUNTED).count("a") == 7
    assert 3 <= waits[0] <= 3.75
    assert 30 < waits[1] <= 50


@pytest.mark.parametrize("header", [None, "soon", "-5", "nan", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_waits_grow_until_the_retries_run_out(waits, header):
    with pytest.raises(Overloaded):
        client_of(*[refusal(429, "overloaded", header)] * 4).count("a")
    assert len(waits) == 3
    assert 0 < waits[0] < waits[1] < waits[2] < 2


def test_what_is_not_retried(waits):
    with pytest.raises(Unavailable):
        client_of(refusal(503, "tokenizer_unavailable", 3600)).count("a")
    with pytest.raises(Overloaded):
        client_of(refusal(429, "overloaded", 1), retries=0).count("a")
    with pytest.raises(ResponseError, match="internal_error"):
        client_of(refusal(500, "internal_error")).count("a")
    assert client_of(refusal(503, "not_ready", 1)).ready() is False
    assert client_of(httpx.ConnectError("refused")).health() is False
    assert waits == []


def test_a_broken_connection_is_retried(waits):
    assert client_of(httpx.ConnectError("refused"), httpx.RemoteProtocolError("closed"), COUNTED).count("a") == 7
    with pytest.raises(ConnectionFailed, match="refused") as caught:
        client_of(httpx.ConnectError("refused"), retries=0).count("a")
    assert isinstance(caught.value.__cause__, httpx.ConnectError)


def test_the_async_client_lets_other_tasks_run_while_it_waits():
    async def run():
        http = httpx.AsyncClient(transport=scripted(refusal(429, "overloaded", 0), COUNTED, COUNTED))
        async with AsyncClient(URL, http=http) as client:
            refused = asyncio.create_task(client.count("a"))
            await asyncio.sleep(0)
            assert await client.count("b") == 7
            assert not refused.done()
            assert await refused == 7

    asyncio.run(run())


def test_a_silent_server_times_out_once(waits):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        with client, pytest.raises(ConnectionFailed, match="ReadTimeout"):
            client.count("a")
    assert waits == []


@pytest.mark.parametrize("status", [200, 302, 502])
@pytest.mark.parametrize("body", ["<html>Sign in</html>", '{"error": "no"}', "[]"])
def test_an_answer_from_something_else(status, body):
    with pytest.raises(ResponseError, match="not tokserve's") as caught:
        client_of(httpx.Response(status, text=body)).count("a")
    assert (caught.value.status, caught.value.code) == (status, None)


def test_a_batch_is_split_for_a_gateway_with_a_lower_limit(server):
    def gateway(request):
        if len(request.content) > 100:
            return httpx.Response(413, text="<html>Too large</html>")
        answer = server.http.request(request.method, request.url.path, content=request.content)
        return httpx.Response(answer.status_code, content=answer.content)

    texts = [json.dumps(list(range(size))) for size in range(20)]
    client = Client(server.url, http=httpx.Client(transport=httpx.MockTransport(gateway)))
    assert client.encode_batch(texts) == server.post("/batch", texts=texts)


@pytest.mark.parametrize("keywords", [{"url": "localhost:8000"}, {"retries": -1}, {"api_key": "a\nb"}])
def test_mistaken_arguments(keywords):
    with pytest.raises(ValueError, match=r"URL|retries|API key"):
        Client(**keywords)

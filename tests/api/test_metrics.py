"""The metrics and the log: true counts over all workers, bounded labels, and none of a caller's text."""

import os
import re
import signal
import socket
import sys

import pytest

from tests.support.production import client_for_each_worker, log_lines, metric, samples, words, worker_pids, write_words
from tests.support.server import ROOT, Server, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")

SECRET = "hushhush"


@pytest.fixture(scope="module", params=[1, 2], ids="{} workers".format)
def server(request, tmp_path_factory):
    folder = write_words(
        tmp_path_factory.mktemp("metrics"),
        counted=words(aliases=["alias"]),
        broken=words(source={"type": "word_level", "vocab": "missing.json"}),
    )
    with Server("--config", folder, "--workers", request.param, "--access-log") as running:
        yield running


def test_requests_and_tokens_are_summed_over_the_workers(server):
    with client_for_each_worker(server) as clients:
        clients = clients or [server.http]
        for client in clients:
            for _ in range(5):
                client.post("/encode", json={"tokenizer": "alias", "text": "red green blue"})
            client.post("/decode", json={"tokenizer": "counted", "ids": [1, 99]})
            client.get("/health")  # a request is counted after its answer, and so before the next one's
        texts = [client.get("/metrics").text for client in clients]

    line = f'tokserve_requests_total{{route="/encode",status="200",tokenizer="counted"}} {5.0 * len(clients)}'
    assert all(line in text for text in texts)
    assert metric(server, "requests_total", route="/decode", tokenizer="counted", status="422") == len(clients)
    assert metric(server, "refusals_total", code="unknown_id") == len(clients)
    assert metric(server, "tokens_total", tokenizer="counted") == 15 * len(clients)
    assert metric(server, "loads_total", tokenizer="counted", outcome="loaded") == len(clients)
    assert metric(server, "load_seconds_total", tokenizer="counted") > 0
    assert metric(server, "engine", tokenizer="counted", engine=server.get("/tokenizers/counted")["engine"]) == 1


def test_latency_and_queue_time(server):
    queued = metric(server, "queue_seconds_count")
    server.post("/batch", texts=["red " * 100_000])
    assert metric(server, "queue_seconds_count") > queued
    assert metric(server, "request_seconds_count", route="/batch") == 1
    assert metric(server, "request_seconds_bucket", route="/batch", le="0.0001") == 0
    for name in ("request", "queue"):
        bounds = [float(s.labels["le"]) for s in samples(server) if s.name == f"tokserve_{name}_seconds_bucket"]
        assert min(bounds) == 0.0001


def test_a_failed_load(server):
    server.refusal("/encode", 503, "tokenizer_unavailable", tokenizer="broken", text="red")
    assert metric(server, "loads_total", tokenizer="broken", outcome="failed") == 1
    assert "missing.json cannot be read" in log_lines(server, "The tokenizer 'broken'")[0]["message"]


def test_callers_add_no_series_and_leave_no_text(server):
    def series_after_requests_with(text):
        server.send("/encode", text=text)
        server.send("/encode", text=text, tokenizer=text)
        server.send("/encode", text=text, **{text: 1})
        server.send("/encode", text=text, padding=True, pad_token=text)
        server.http.post("/encode", content=text)
        server.http.get("/vocab", params={"search": text})
        for path in (f"/{text}", f"/tokenizers/{text}", f"/static/{text}"):
            server.http.get(path, headers={"Authorization": text, "User-Agent": text, "X-Request-ID": f"{text} {text}"})
        server.http.post(f"/compat/tei/t/{text}/tokenize", json={"inputs": text})
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(f"{text} is not HTTP\r\n\r\n".encode())
            assert b"400" in connection.recv(100)
        server.http.get("/metrics")
        return {(sample.name, *sample.labels.items()) for sample in samples(server)}

    assert series_after_requests_with(f"{SECRET}1") == series_after_requests_with(f"{SECRET}2")
    assert SECRET not in server.http.get("/metrics").text
    assert SECRET not in server.log


def test_the_access_log(server):
    server.http.post("/encode", json={"text": "red blue"}, headers={"X-Request-ID": "logged"})
    [line] = wait_until(lambda: [line for line in log_lines(server, "Request") if line["request_id"] == "logged"])
    expected = {"level": "info", "method": "POST", "route": "/encode", "tokenizer": "words", "status": 200, "tokens": 2}
    assert line.items() >= expected.items()
    assert line["time"].endswith("+00:00")


def test_the_docs_and_the_alerts_name_real_metrics(server):
    server.send("/encode")
    server.post("/encode", text="red")
    real = set(re.findall(r"^# TYPE (\w+)", server.http.get("/metrics").text, re.M))
    documented, alerted = (
        set(re.findall(r"\btokserve_\w+", (ROOT / file).read_text(encoding="utf-8")))
        for file in ("docs/deployment.md", "deploy/prometheus/alerts.yml")
    )
    assert documented == real
    assert alerted <= real


def test_a_dead_workers_counts_stay_and_its_gauges_go(tmp_path):
    with Server("--config", write_words(tmp_path, lazy=words()), "--workers", 2) as server:
        victim = worker_pids(server)[0]
        with client_for_each_worker(server) as (client, _):
            client.post("/encode", json={"tokenizer": "lazy", "text": "red"})
            assert 'tokserve_engine{engine="tokenizers",tokenizer="lazy"} 1' in client.get("/metrics").text
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: metric(server, "engine", tokenizer="lazy") == 0)
        assert metric(server, "requests_total", tokenizer="lazy") == 1
        assert not log_lines(server, "Request")


def test_the_log_as_text(tmp_path):
    with Server("--config", write_words(tmp_path), "--log-format", "text") as server:
        assert wait_until(lambda: re.search(r"^INFO +Loaded  tokenizer=words  engine=\w+", server.log, re.M))

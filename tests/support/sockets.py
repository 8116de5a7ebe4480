"""HTTP by hand, for what a client library would tidy up or hide."""

import json
import socket
from http.client import parse_headers
from typing import NamedTuple


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def connect(server, timeout=60):
    return socket.create_connection(("127.0.0.1", server.port), timeout=timeout)


def request(path, body=None, *headers, declared=None):
    """A POST of `body`, which is bytes or a JSON value; without one, a GET."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    length = [] if data is None else [f"Content-Length: {declared or len(data)}"]
    lines = [f"{'GET' if data is None else 'POST'} {path} HTTP/1.1", "Host: test", *headers, *length, "", ""]
    return "\r\n".join(lines).encode() + (data or b"")


def read_answer(file):
    version, status, _ = file.readline().split(b" ", 2)
    assert version == b"HTTP/1.1"
    headers = dict(parse_headers(file).items())
    return Answer(int(status), headers, file.read(int(headers["content-length"])))


def exchange(server, data):
    with connect(server) as connection, connection.makefile("rb") as file:
        connection.sendall(data)
        return read_answer(file)

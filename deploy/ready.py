"""The image's health check: exits with 0 if /ready passes. It runs often, so it imports nothing of tokserve."""

import os
import socket
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1")
if path := os.environ.get("TOKSERVE_UDS"):
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(path)
else:
    connection.port = int(os.environ.get("TOKSERVE_PORT") or os.environ.get("PORT") or 8000)
connection.request("GET", "/ready")
raise SystemExit(connection.getresponse().status != 200)

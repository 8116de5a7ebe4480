"""`tokserve serve`: uvicorn, its workers and its protocol class."""

from tokserve.server.run import serve

__all__ = ["serve"]

"""The service's operations in the caller's own process."""

from tokserve.library.local import LocalTokenizer, load

__all__ = ["LocalTokenizer", "load"]

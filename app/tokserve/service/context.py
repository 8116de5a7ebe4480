"""What an operation needs besides its request."""

from typing import Any, TypeAlias

from tokserve.cost import Budget
from tokserve.registry import Entry, Registry
from tokserve.settings import Limits
from tokserve.tokenizer import Tokenizer

Result: TypeAlias = dict[str, Any]


class Context(Budget):
    """One for each operation. This one blocks while a tokenizer loads; the server's subclass does not."""

    __slots__ = ("_asked", "body_size", "chosen", "given", "parsed_size", "registry", "used")

    def __init__(self, registry: Registry, limits: Limits, chosen: str | None = None) -> None:
        super().__init__(limits)
        self.registry = registry
        self.chosen = chosen
        """The tokenizer for a request that names none, ahead of the registry's default."""
        self.body_size = 0
        """In bytes, for estimates."""
        self.parsed_size = 0
        """The memory that the body's items take once parsed, beyond its own size."""
        self.given: dict[Entry, Tokenizer] = {}
        self._asked: dict[str | None, Tokenizer] = {}
        self.used = ""
        """The name of the last tokenizer that was asked for and exists, for the metrics."""

    def tokenizer(self, name: str | None) -> Tokenizer:
        """Kept once found, because the registry may evict it between the estimate and the work."""
        if (tokenizer := self._asked.get(name)) is None:
            entry = self.registry.entry(self.chosen if name is None else name)
            self.used = entry.name
            tokenizer = self.given.get(entry) or entry.tokenizer or self._load(entry)
            self._asked[name] = self.given[entry] = tokenizer
        return tokenizer

    def _load(self, entry: Entry) -> Tokenizer:
        return entry.load()

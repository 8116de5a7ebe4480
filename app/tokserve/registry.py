"""The in-process cache: a name leads to a tokenizer that is loaded once, in a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Literal, TypeAlias

from tokserve import machine
from tokserve.config import Catalog, Declaration
from tokserve.errors import Code, LoadError, RequestError, quote, suggest
from tokserve.logs import describe_fault, log
from tokserve.sources.fetcher import Fetcher
from tokserve.sources.files import Snapshot
from tokserve.tokenizer import Tokenizer, build_tokenizer

State: TypeAlias = Literal["unloaded", "loading", "loaded", "failed"]
LoadListener: TypeAlias = Callable[[str, Tokenizer | None, float], None]
"""Told the name, the tokenizer (None after a failure) and the seconds that each load took."""


class Entry:
    """One declared tokenizer."""

    def __init__(self, declaration: Declaration, fetcher: Fetcher, listener: LoadListener | None) -> None:
        self.declaration = declaration
        self.name = declaration.name
        self.tokenizer: Tokenizer | None = None
        self.error: RequestError | None = None
        """Why the last load failed."""
        self._snapshot = Snapshot()
        self._fetcher = fetcher
        self._listener = listener
        self._lock = threading.Lock()
        self._attempt: Future[None] | None = None

    @property
    def state(self) -> State:
        if self.tokenizer:
            return "loaded"
        if self._attempt is None:
            return "unloaded"
        return "failed" if self._attempt.done() else "loading"

    def serves(self, declaration: Declaration) -> bool:
        """Whether it is loaded from just this YAML, and from files that have not changed since."""
        config = declaration.config
        return (
            bool(self.tokenizer) and config == self.declaration.config and self._snapshot.matches(config.local_files())
        )

    def start_loading(self) -> Future[None]:
        """The attempt under way, or a new one if the last failed. When it is done, `result` answers at once."""
        with self._lock:
            if self._attempt is None or self.state == "failed":
                self._attempt = Future()
                self._attempt.set_running_or_notify_cancel()  # one waiter that gives up must not cancel it for all
                threading.Thread(target=self._load, args=[self._attempt], name="load", daemon=True).start()
            return self._attempt

    def result(self) -> Tokenizer:
        if self.tokenizer:
            return self.tokenizer
        assert self.error
        raise RequestError(self.error.code, self.error.message, self.error.param)

    def load(self) -> Tokenizer:
        """Blocks until it is loaded."""
        if self.tokenizer is None:
            self.start_loading().result()
        return self.result()

    def _load(self, attempt: Future[None]) -> None:
        started = time.perf_counter()
        try:
            self._snapshot = Snapshot(self.declaration.config.local_files())
            self.tokenizer = build_tokenizer(self.declaration, self._fetcher)
        except LoadError as error:
            self._fail(str(error), path=error.path)
        except BaseException as error:  # a panic too: whatever happens, the waiters must hear of it
            # No caller's text is involved in a load, so the log may have the library's own words.
            message = f"Its files or its YAML made a library fail ({type(error).__name__}). The server's log has more."
            self._fail(message, cause=str(error)[:500], **describe_fault(error))
        machine.return_free_memory()
        seconds = time.perf_counter() - started
        try:
            self._report(seconds)
        finally:
            attempt.set_result(None)

    def _fail(self, message: str, **fields: object) -> None:
        unavailable = f"The tokenizer {self.name!r} is unavailable. {message}"
        self.error = RequestError(Code.TOKENIZER_UNAVAILABLE, unavailable, "tokenizer")
        log(logging.ERROR, unavailable, tokenizer=self.name, declared=self.declaration.place, **fields)

    def _report(self, seconds: float) -> None:
        if self.tokenizer:
            engine = self.tokenizer.engine
            level = logging.WARNING if engine.rejected else logging.INFO
            log(level, "Loaded", tokenizer=self.name, engine=engine.name, seconds=round(seconds, 2), note=engine.note)
        if self._listener:
            self._listener(self.name, self.tokenizer, seconds)


class Registry:
    """The tokenizers of one catalog. A reload builds another registry, which takes over the unchanged ones."""

    def __init__(
        self,
        catalog: Catalog,
        fetcher: Fetcher,
        listener: LoadListener | None = None,
        previous: "Registry | None" = None,
    ) -> None:
        self.default = catalog.default
        self._entries: dict[str, Entry] = {}
        for name, declaration in catalog.declarations.items():
            old = previous._entries.get(name) if previous else None
            self._entries[name] = old if old and old.serves(declaration) else Entry(declaration, fetcher, listener)
        self._by_name = {alias: self._entries[name] for alias, name in catalog.names.items()}

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def preloads(self) -> list[Entry]:
        return [entry for entry in self if entry.declaration.config.preload]

    def entry(self, name: str | None) -> Entry:
        """Only what the YAML declares can be found: a request's name is never a path or a Hub id."""
        if name is None and (name := self.default) is None:
            message = "There is no default tokenizer. Name one in `tokenizer`; /tokenizers lists them."
            raise RequestError(Code.INVALID_REQUEST, message, "tokenizer")
        try:
            return self._by_name[name]
        except KeyError:
            message = f"There is no tokenizer {quote(name)}.{suggest(name, self._by_name)} /tokenizers lists them."
            raise RequestError(Code.UNKNOWN_TOKENIZER, message, "tokenizer") from None

"""`tokserve encode` for a corpus: `/batch` on several cores, written in order."""

import os
import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from tokserve import __version__
from tokserve.cli.batches import Corpus, Item
from tokserve.cli.outputs import staged, writer_for
from tokserve.cli.outputs.base import Block
from tokserve.cli.outputs.json_lines import json_lines
from tokserve.cli.pool import map_in_order
from tokserve.cli.progress import Progress
from tokserve.cli.terminal import complain, counted, write
from tokserve.cli.workspace import checking_flags, request_of
from tokserve.core.rows import Rows
from tokserve.errors import ConfigError, RequestError, quote
from tokserve.library import LocalTokenizer
from tokserve.machine import usable_cores
from tokserve.schemas.encoding import BatchRequest
from tokserve.schemas.options import resolve
from tokserve.service.context import Context
from tokserve.service.encoding import batch
from tokserve.tokenizer import Tokenizer

_MOST_ROWS = 4096
_MOST_PADDED_POSITIONS = 2**20
_CONTENT = {"texts": "text", "conversations": "messages"}


class Job:
    """Encodes batches. It can be sent to another process."""

    def __init__(self, tokenizer: LocalTokenizer, corpus: Corpus, options: dict[str, Any], *, append_eos: bool) -> None:
        self._tokenizer, self._keep, self._append_eos = tokenizer, corpus.keep, append_eos
        self._form = "conversations" if corpus.has_chats else "texts"
        loaded = self._context().tokenizer(None)
        with checking_flags():
            resolved = resolve(request_of(BatchRequest, options, **{self._form: []}), loaded.encode_defaults)
            pad = loaded.shaper.plan(resolved).pad
            # With no padding the mask is all ones, and a prompt's text would double the file.
            self._options = {"return_attention_mask": pad is not None and resolved.return_attention_mask}
            self._options |= ({"return_text": False} if corpus.has_chats else {}) | options
            self.empty = self._encode([])
        if clash := next((name for name in corpus.keep if name in self.empty.encoded), None):
            raise ConfigError(f"The output has its own field {quote(clash)}, so --keep cannot copy one of that name.")
        self._pads_to_longest = pad is not None and pad.length is None
        self.most_rows = _MOST_ROWS
        if pad:
            self.most_rows = min(_MOST_ROWS, 1 + _MOST_PADDED_POSITIONS // max(pad.length or 0, pad.multiple))
        self.about = {
            "tokenizer": tokenizer.name,
            "fingerprint": tokenizer.fingerprint,
            "id_space": loaded.vocabulary.id_space,
            "options": options,
            "append_eos": append_eos,
            "tokserve": __version__,
        }

    def __call__(self, items: list[Item]) -> list[Block]:
        """Rows are padded as if each were alone, so that the output does not depend on where batches end."""
        groups = groupby(items, lambda item: id(item) if self._pads_to_longest else repr(item.options))
        return [self._encode_or_blame(list(group)) for _, group in groups]

    def _encode_or_blame(self, items: list[Item]) -> Block:
        try:
            return self._encode(items)
        except RequestError as error:
            for item in items if len(items) > 1 else ():
                self._encode_or_blame([item])
            raise items[0].place.failure(error.message.replace(f"{self._form}[0]", _CONTENT[self._form])) from None

    def _encode(self, items: list[Item]) -> Block:
        own = items[0].options if items else None
        options = self._options | (own or {})
        request = request_of(BatchRequest, options, **{self._form: [item.content for item in items]})
        encoded = batch(request, self._context())
        del encoded["tokenizer"]
        if (samples := encoded.pop("overflow_to_sample_mapping", None)) is not None:
            items = [items[sample] for sample in samples]
        kept = {name: [item.kept[index] for item in items] for index, name in enumerate(self._keep)}
        return Block([item.place for item in items], kept, encoded)

    def _context(self) -> Context:
        context = self._tokenizer.context()
        return _AppendingEos(context.registry, context.limits, context.chosen) if self._append_eos else context


class _AppendingEos(Context):
    """As part of the template, the token is counted by truncation and comes before padding."""

    def tokenizer(self, name: str | None) -> Tokenizer:
        tokenizer = super().tokenizer(name)
        if (eos := tokenizer.vocabulary.roles.get("eos")) is None:
            remedy = "Name one in its YAML, under special_tokens, or leave --append-eos out."
            raise ConfigError(f"The tokenizer {tokenizer.name!r} has no eos token. {remedy}")
        return replace(tokenizer, shaper=replace(tokenizer.shaper, end_id=eos))


def print_corpus(corpus: Corpus, job: Job, workers: int | None) -> None:
    with Progress(amid_output=True) as progress, closing(_blocks(corpus, job, workers, progress)) as blocks:
        for block in blocks:
            write(b"".join(json_lines(block)))


def write_corpus(corpus: Corpus, job: Job, workers: int | None, path: Path) -> None:
    kind = writer_for(path)
    if path.exists() and any(Path(file).exists() and path.samefile(file) for file in corpus.files):
        raise ConfigError(f"{path} is also the input. Give --output another name.")
    extras = [*corpus.keep, *(name for name, column in job.empty.encoded.items() if isinstance(column, Rows))]
    if kind.only_ids and (extras := [name for name in extras if name != "input_ids"]):
        remedy = "Write .parquet or .jsonl" + (
            ", or add --no-return-attention-mask." if extras == ["attention_mask"] else "."
        )
        raise ConfigError(f"A {path.suffix} file holds only ids, not {', '.join(extras)}. {remedy}")

    rows = tokens = 0
    with (
        _exiting_on_signals(),
        staged(kind.files(path)) as files,
        closing(kind(files, job.about, job.empty)) as writer,
        Progress(amid_output=False) as progress,
        closing(_blocks(corpus, job, workers, progress)) as blocks,
    ):
        for block in blocks:
            writer.write(block)
            rows, tokens = rows + len(block.places), tokens + len(block.encoded["input_ids"].values)
        writer.finish()
    complain(f"{path} has {counted(rows, 'row')} and {counted(tokens, 'token')}, from {job.about['tokenizer']}.")


def _blocks(corpus: Corpus, job: Job, workers: int | None, progress: Progress) -> Generator[Block, None, None]:
    """The engines release the interpreter, so threads share one tokenizer. Jinja does not, and needs processes."""
    batches = corpus.batches(progress, job.most_rows)
    with closing(map_in_order(job, batches, workers or usable_cores(), processes=corpus.has_chats)) as results:
        for blocks in results:
            yield from blocks


def limit_library_threads(workers: int | None) -> None:
    """The libraries read these when they are first used, and would otherwise take every core."""
    if workers:
        for name in ("RAYON_NUM_THREADS", "FASTOKENS_BPE_THREADS"):
            os.environ.setdefault(name, str(workers))


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """So that `kill`, like Ctrl-C, removes the unfinished files."""
    handlers = {number: signal.getsignal(number) for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")}
    for number, handler in handlers.items():
        if handler == signal.SIG_DFL:  # under nohup, SIGHUP stays ignored
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

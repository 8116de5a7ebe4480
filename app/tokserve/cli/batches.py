"""The records of a corpus, in batches that are ready to encode."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from tokserve.cli.parquet import is_parquet
from tokserve.cli.progress import Progress
from tokserve.cli.records import Place, Record, field_of, parse_json
from tokserve.cli.terminal import Failure
from tokserve.cli.texts import Input, read_records, text_field
from tokserve.errors import ConfigError

T = TypeVar("T")

_BATCH_SIZE = 2**20
_CHAT_FIELDS = ("tools", "chat_template_kwargs")
"""Beside a conversation, these fields of its record reach the template."""


class Item(NamedTuple):
    place: Place
    content: Any
    """A text, its words, or a conversation."""
    size: int
    kept: Sequence[Any] = ()
    options: dict[str, Any] | None = None


class Corpus:
    """Checks the flags at once, and reads when asked."""

    def __init__(
        self,
        arguments: Sequence[str] | None,
        files: Sequence[str] | None,
        *,
        lines: bool,
        field: str | None,
        messages: str | None,
        keep: Sequence[str],
        words: bool,
    ) -> None:
        if messages is not None and (lines or field is not None):
            raise ConfigError("Choose --messages for conversations, or --field or --lines for texts.")
        field = field if messages is None else messages
        if field is None and not lines and files and all(map(_holds_records, files)):
            field = "text"
        if field is None and (keep or words):
            flag = "--keep" if keep else "--is-split-into-words"
            raise ConfigError(f"{flag} needs records, from JSON Lines or Parquet. Name their text with --field.")
        self._input = Input(arguments, files, lines=lines, field=field)
        self.files = self._input.files
        self.keep = list(dict.fromkeys(keep))
        self.has_chats = messages is not None
        self._words = words

    def batches(self, progress: Progress, most_rows: int) -> Iterator[list[Item]]:
        """No batch spans two files of records."""
        least = _BATCH_SIZE // most_rows
        for items in self._files(progress):
            yield from batched(items, lambda item: max(item.size, least), _BATCH_SIZE)

    def _files(self, progress: Progress) -> Iterator[Iterator[Item]]:
        if (field := self._input.field) is None:
            texts = ((text.place, text.whole()) for text in self._input.texts(progress))
            yield (Item(place, content, len(content)) for place, content in texts)
            return
        names = [field, *self.keep, *_CHAT_FIELDS * self.has_chats]
        for path in self.files:
            yield (self._item(record, field) for record in read_records(path, names, progress))

    def _item(self, record: Record, name: str) -> Item:
        place, fields, size = record
        content = (field_of if self.has_chats or self._words else text_field)(fields, name, place)
        kept = [field_of(fields, each, place) for each in self.keep]
        if not self.has_chats:
            return Item(place, content, size, kept)
        options = {key: _as_written(fields[key], place) for key in _CHAT_FIELDS if fields.get(key)}
        return Item(place, _as_written(content, place), size, kept, options)


def batched(items: Iterable[T], size_of: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    try:
        for item in items:
            batch.append(item)
            size += size_of(item)
            if size >= limit:
                yield batch
                batch, size = [], 0
    except Failure:
        if batch:
            yield batch  # an earlier record may be at fault too, and is to be named first
        raise
    if batch:
        yield batch


def _holds_records(path: str) -> bool:
    return is_parquet(path) or path.removesuffix(".gz").endswith((".jsonl", ".ndjson"))


def _as_written(value: Any, place: Place) -> Any:
    """Undoes what storage in columns does to nested data: JSON held as text, and a null for each key of other rows."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return parse_json(value, place)
    if isinstance(value, list):
        return [_as_written(item, place) for item in value]
    return _without_nulls(value) if place.row else value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        said = {key: _without_nulls(item) for key, item in value.items() if item is not None}
        return said | {"content": None} if "role" in said and value.get("content", "") is None else said
    return list(map(_without_nulls, value)) if isinstance(value, list) else value

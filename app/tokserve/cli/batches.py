"""The records of a corpus, in batches that are ready to encode."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tokserve.cli.parquet import is_parquet
from tokserve.cli.progress import Progress
from tokserve.cli.records import Place, Record, field_of, parse_json
from tokserve.cli.terminal import Failure
from tokserve.cli.texts import Input, read_records, text_field
from tokserve.errors import ConfigError

_BATCH_SIZE = 2**20
_CHAT_FIELDS = ("tools", "chat_template_kwargs")
"""Beside a conversation, these fields of its record reach the template."""


class Item(NamedTuple):
    place: Place
    content: Any
    """A text, its words, or a conversation."""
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
        """No batch spans two files."""
        batch: list[Item] = []
        size = 0
        try:
            for item, item_size in self._items(progress):
                if batch and (size >= _BATCH_SIZE or len(batch) == most_rows or item.place.file != batch[0].place.file):
                    yield batch
                    batch, size = [], 0
                batch.append(item)
                size += item_size
        except Failure:
            if batch:
                yield batch  # an earlier record may be at fault too, and is to be named first
            raise
        if batch:
            yield batch

    def _items(self, progress: Progress) -> Iterator[tuple[Item, int]]:
        if (field := self._input.field) is None:
            for text in self._input.texts(progress):
                content = text.whole()
                yield Item(text.place, content), len(content)
            return
        for path in self.files:
            for record in read_records(path, [field, *self.keep, *_CHAT_FIELDS * self.has_chats], progress):
                yield self._item(record, field), record.size

    def _item(self, record: Record, name: str) -> Item:
        place, fields, _ = record
        content = (field_of if self.has_chats or self._words else text_field)(fields, name, place)
        kept = [field_of(fields, each, place) for each in self.keep]
        if not self.has_chats:
            return Item(place, content, kept)
        options = {key: _as_written(fields[key], place) for key in _CHAT_FIELDS if fields.get(key)}
        return Item(place, _as_written(content, place), kept, options)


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

"""The texts that a command is given: arguments, whole files, lines, or a field of JSON Lines."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tokserve.cli.files import STANDARD_INPUT, check_readable, read_blocks, split_lines
from tokserve.cli.parquet import is_parquet, read_rows
from tokserve.cli.progress import Progress
from tokserve.cli.records import Place, Record, field_of, filled_lines, kind_of, parse_json
from tokserve.cli.terminal import complain
from tokserve.errors import ConfigError, quote

_NOTED_SIZE = 2**24


class Text(NamedTuple):
    place: Place
    content: str | Iterator[str]
    """For a whole file, its blocks, which are read as they are asked for."""

    def whole(self) -> str:
        return self.content if isinstance(self.content, str) else "".join(noting_size(self.content, self.place))


class Input:
    """Checks the flags at once, and reads when asked."""

    def __init__(
        self, arguments: Sequence[str] | None, files: Sequence[str] | None, *, lines: bool, field: str | None
    ) -> None:
        if arguments and (files or lines or field is not None):
            raise ConfigError("An argument is the text itself. To read a file, name it with --file instead.")
        if lines and field is not None:
            raise ConfigError("Choose --lines for plain text, or --field for JSON Lines.")
        self.arguments = arguments or []
        self.files = [] if arguments else files or [STANDARD_INPUT]
        self.by_line = lines or field is not None
        self.field = field
        check_readable(self.files)
        if field is None and (path := next(filter(is_parquet, self.files), None)):
            raise ConfigError(f"{path} is a Parquet file. Name its column of text with --field.")

    def texts(self, progress: Progress) -> Iterator[Text]:
        for number, argument in enumerate(self.arguments, 1):
            yield _argument(argument, Place(argument=number))
        for path in self.files:
            yield from self.texts_of(path, progress)

    def texts_of(self, path: str, progress: Progress) -> Iterator[Text]:
        blocks = read_blocks(path, progress)
        if self.field is not None:
            for place, fields, _ in read_records(path, [self.field], progress):
                yield Text(place, text_field(fields, self.field, place))
        elif self.by_line:
            for number, line in enumerate(_without_blank_end(split_lines(blocks)), 1):
                yield Text(Place(path, number), line)
        else:
            if path.removesuffix(".gz").endswith((".jsonl", ".ndjson")):
                complain(f"{path} is read as one plain text, braces and all. For JSON Lines, add --field NAME.")
            yield Text(Place(path), blocks)


def read_records(path: str, names: Sequence[str], progress: Progress) -> Iterator[Record]:
    """From JSON Lines or Parquet. `names` are the fields that will be looked at."""
    if is_parquet(path):
        yield from read_rows(path, names, progress)
        return
    for place, line in filled_lines(path, split_lines(read_blocks(path, progress))):
        yield Record(place, parse_json(line, place), len(line))


def noting_size(blocks: Iterable[str], place: Place) -> Iterator[str]:
    """For blocks that must all be held at once."""
    size = 0
    for block in blocks:
        if size < _NOTED_SIZE <= (size := size + len(block)):
            reason = "this tokenizer or these options need a text whole"
            complain(f"{place} is held in memory, because {reason}. --lines and --field take a line at a time.")
        yield block


def _without_blank_end(lines: Iterable[str]) -> Iterator[str]:
    """Blank lines between others stay, so that rows keep in step with a file of labels."""
    held: list[str] = []
    for line in lines:
        held.append(line)
        if line.strip():
            yield from held
            held.clear()


def _argument(text: str, place: Place) -> Text:
    try:
        text = text.encode(errors="surrogateescape").decode()  # under an ASCII locale, UTF-8 arrives escaped
    except UnicodeError:
        raise place.failure("This is not valid UTF-8. Set the terminal to UTF-8.") from None
    if os.path.isfile(text):  # noqa: PTH113  (Path raises for a long text)
        complain(f"{quote(text)} is taken as text. To read the file of that name, put --file before it.")
    return Text(place, text)


def text_field(record: Any, name: str, place: Place) -> str:
    value = field_of(record, name, place)
    if not isinstance(value, str):
        remedy = "Name a part of it, as in a.0.b." if isinstance(value, dict | list) else "Fix or remove the line."
        raise place.failure(f"The field {quote(name)} is {kind_of(value)}, not text. {remedy}")
    return value

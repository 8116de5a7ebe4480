"""`tokserve count`."""

from collections.abc import Iterable
from typing import Any

from tokserve.cli.batches import batched
from tokserve.cli.files import file_label
from tokserve.cli.progress import Progress
from tokserve.cli.records import Place
from tokserve.cli.sections import ids_in_sections
from tokserve.cli.terminal import say, write_record
from tokserve.cli.texts import Input, Text
from tokserve.cli.workspace import request_of
from tokserve.errors import RequestError
from tokserve.schemas.options import SpecialTokenFields, resolve
from tokserve.service.context import Context

_BATCH_SIZE = 2**18
_ROW_SIZE = 64


class Counter:
    def __init__(self, context: Context, flags: dict[str, Any]) -> None:
        self._context = context
        self.tokenizer = tokenizer = context.tokenizer(None)
        self._options = resolve(request_of(SpecialTokenFields, flags), tokenizer.encode_defaults)
        self._added = tokenizer.shaper.template.layout(add_special_tokens=self._options.add_special_tokens).added

    def count(self, text: Text) -> int:
        return sum(map(len, ids_in_sections(text, self.tokenizer, self._options, self._context)))

    def sums(self, texts: Iterable[Text]) -> dict[str, int]:
        count = number = 0
        for batch in batched(texts, _size, _BATCH_SIZE):
            count += self._count_batch(batch) if len(batch) > 1 else self.count(batch[0])
            number += len(batch)
        return {"count": count, "texts": number}

    def _count_batch(self, batch: list[Text]) -> int:
        try:
            rows = self.tokenizer.encode([text.whole() for text in batch], self._options.special_text, self._context)
        except RequestError:
            return sum(map(self.count, batch))  # one by one, to name the line
        return len(rows.values) + self._added * len(batch)


def count_each(source: Input, counter: Counter, *, as_json: bool) -> None:
    with Progress(amid_output=True) as progress:
        for text in source.texts(progress):
            count = counter.count(text)
            if as_json:
                write_record({**text.place.fields(), "tokenizer": counter.tokenizer.name, "count": count})
            else:
                say(f"{count}  {text.place}" if len(source.files) > 1 else str(count))


def count_all(source: Input, counter: Counter, *, as_json: bool) -> None:
    with Progress(amid_output=False) as progress:
        groups = [source.texts_of(path, progress) for path in source.files] or [source.texts(progress)]
        sums = [counter.sums(texts) for texts in groups]
    total = {key: sum(group[key] for group in sums) for key in ("count", "texts")}
    files = list(zip(source.files, sums, strict=False))
    if as_json:
        by_file = {"files": [Place(path).fields() | group for path, group in files]} if files else {}
        write_record({"tokenizer": counter.tokenizer.name, **total, **by_file})
    elif len(files) > 1:
        for label, group in [*files, ("total", total)]:
            say(f"{group['count']:>{len(str(total['count']))}}  {file_label(label)}")
    else:
        say(str(total["count"]))


def _size(text: Text) -> int:
    return len(text.content) + _ROW_SIZE if isinstance(text.content, str) else _BATCH_SIZE

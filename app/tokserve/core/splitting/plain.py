"""The outline of plain text: only its headings, marked as in Markdown or reStructuredText."""

import re
from collections.abc import Iterator

from tokserve.core.splitting.outline import Heading, Outline

# A pattern that begins with a newline is searched for much faster than one that begins with `^`.
_MARK = re.compile(r"\n\ufeff? {0,3}(?:(#{1,6}[ \t].*)|(?:=+|-+|\*{4,}|~{4,}|\^{4,})[ \t\r]*$)", re.MULTILINE)


def outline(text: str) -> Outline:
    return Outline(headings=_headings(text))


def _headings(text: str) -> Iterator[Heading]:
    for mark in _MARK.finditer("\n" + text):
        line, end = mark.start(), mark.end() - 1
        if mark[1]:
            yield Heading(line, end)
        elif line and text[(above := text.rfind("\n", 0, line - 1) + 1) : line].strip():
            yield Heading(above, end)

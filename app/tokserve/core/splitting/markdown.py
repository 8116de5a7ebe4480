"""The outline of CommonMark with tables, and the headings above a position."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyromark

from tokserve.core.offsets import unit_table
from tokserve.core.splitting.boundaries import Level
from tokserve.core.splitting.outline import Heading, Outline, first_visible, visible_end

_KEPT_WHOLE = {"CodeBlock", "Table", "Item"}
_BLOCKS = {*_KEPT_WHOLE, "Paragraph", "Heading", "BlockQuote", "HtmlBlock"}
_DEEPEST = 8
"""Blocks that are nested deeper are plain text, which keeps the time linear."""

_FRONT_MATTER = re.compile(r"\n?---[ \t\r]*\n[\w-]+:.*?\n---[ \t\r]*\n", re.DOTALL)
_LONE_RETURN = re.compile(r"\r(?!\n)|\A\ufeff")
_NEWLINE = re.compile(r"\n")
_UNMARKED = bytes(set(range(256)) - set(b"\n\r!#&*+-.<>[\\]_`|)"))


def parsing_memory(text: str) -> int:
    """The most bytes that `outline` takes: any mark can begin a node of the parser's tree."""
    return 300 * len(text.encode().translate(None, _UNMARKED))


def outline(text: str) -> Outline:
    source = _for_parser(text)
    found = list(_blocks(source))
    spans = np.array([block[:2] for block in found], np.intp)
    if (table := unit_table(source, "byte")) is not None:
        spans = table.searchsorted(spans.astype(table.dtype))

    headings, cuts, blocks = [], [], []
    for (start, end), (_, _, kind, depth, title) in zip(spans.tolist(), found, strict=True):
        start, end = source.rfind("\n", 0, start) + 1, visible_end(source, end)
        cuts.append((start, Level.SECTION + 6 - depth if depth else Level.PARAGRAPH))
        if depth:
            headings.append(Heading(start, end, depth, "".join(title).strip()))
        if kind in _KEPT_WHOLE:
            blocks.append((start, end))
        if kind in ("CodeBlock", "Table"):  # too large a one is cut between lines, whatever sentences they hold
            cuts += [(line.end(), Level.SENTENCE_AND_LINE) for line in _NEWLINE.finditer(source, start, end)]
    return Outline(headings, cuts, blocks)


def titles_above(text: str, headings: Iterable[Heading], starts: Iterable[int]) -> Iterator[list[str]]:
    """For each of the rising `starts`, the titles of the sections that it lies in, outermost first."""
    pending, above = list(headings)[::-1], list[Heading]()
    visible = -1
    for start in starts:
        visible = visible if start <= visible else first_visible(text, start)
        while pending and pending[-1].start <= visible:
            heading = pending.pop()
            above = [*(outer for outer in above if outer.depth < heading.depth), heading]
        yield [heading.title for heading in above]


def _for_parser(text: str) -> str:
    """A text of the same length, with newlines for a BOM, lone CRs, and YAML front matter, which looks like a title."""
    text = _LONE_RETURN.sub("\n", text) if "\r" in text or text.startswith("\ufeff") else text
    front = _FRONT_MATTER.match(text)
    return "\n" * front.end() + text[front.end() :] if front else text


def _blocks(source: str) -> Iterator[tuple[int, int, str, int, list[str]]]:
    """Each block's span in bytes and its kind. A section's heading has a depth, and a title that is filled in later."""
    nesting, title = 0, None
    events: Iterable[tuple[Any, Any]] = pyromark.events_with_range(source, options=pyromark.Options.ENABLE_TABLES)
    for event, span in events:
        if isinstance(event, str):  # a line break or a rule
            if title is not None:
                title.append(" ")
        elif "Start" in event:
            tag = event["Start"]
            kind = tag if isinstance(tag, str) else next(iter(tag))
            if kind == "Heading" and not nesting:
                title = list[str]()
                yield span["start"], span["end"], kind, int(tag[kind]["level"][1]), title
            elif kind in _BLOCKS and nesting < 2 * _DEEPEST:
                yield span["start"], span["end"], kind, 0, []
            nesting += 1
        elif "End" in event:
            nesting -= 1
            title = title if nesting else None
        elif title is not None:
            title.append(event.get("Text") or event.get("Code") or "")

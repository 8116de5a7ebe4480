"""The outline of source code in any language, from its blank lines and indentation."""

import re
from collections.abc import Iterator

from tokserve.core.splitting.boundaries import Level
from tokserve.core.splitting.outline import Outline

_LINE = re.compile(r"^([ \t]*+)(\S.*)", re.MULTILINE)
_CONTINUATION = re.compile(r"[)\]{}]|</|(?:else|elif|elsif|except|finally|catch|rescue|end|fi|done|esac)\b(?![(.=])")
"""A line that belongs to the block above it, though it is not indented."""


def outline(text: str) -> Outline:
    return Outline(cuts=_cuts(text))


def _cuts(text: str) -> Iterator[tuple[int, int]]:
    """A block begins after a blank line or, less clearly, after an indented part. The less indented, the better."""
    indents: list[int] = []  # of the blocks around this line
    previous_end, after_indented = 0, False
    for line in _LINE.finditer(text):
        start, indent = line.start(), len(line[1].expandtabs())
        after_indented |= bool(indents) and indents[-1] > indent
        while indents and indents[-1] >= indent:
            indents.pop()
        after_blank = start > previous_end + 1
        continues = _CONTINUATION.match(line[2]) is not None
        if (after_blank or after_indented) and not continues:
            yield start, max(Level.BLOCK, Level.SECTION - 2 * len(indents) - (not after_blank))
        else:
            yield start, Level.SENTENCE_AND_LINE
        indents.append(indent)
        previous_end = line.end()
        after_indented &= continues and line[2].startswith(("}", "end", "fi", "done", "</"))

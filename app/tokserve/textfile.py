"""Text as editors really save it: UTF-8 with or without a BOM, UTF-16 or UTF-32, and any line ending."""

import json
import re

# It begins with a literal, which is found quickly, and tries each run of CRs only once.
_CRS_AND_LF = re.compile(r"\r(?<!\r\r)\r*\n")


def detect_encoding(start: bytes) -> str:
    """The codec for data that begins with these bytes. It drops the BOM, if there is one."""
    return json.detect_encoding(start[:4])


def decode_text(data: bytes) -> str:
    """The text of a file, with `\\n` line ends. Raises ValueError, with a remedy, if it is not Unicode."""
    try:
        return _CRS_AND_LF.sub("\n", data.decode(detect_encoding(data))).replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not valid {error.encoding.upper()}. Save the file as UTF-8.") from None

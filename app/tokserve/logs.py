"""Logging with named fields. No line holds a caller's text."""

import logging
import traceback
from typing import Any

logger = logging.getLogger("tokserve")


def log(level: int, message: str, **fields: Any) -> None:
    logger.log(level, message, extra={"fields": fields})


def describe_fault(error: BaseException) -> dict[str, Any]:
    """Log fields for an unexpected exception: its type and where it arose. Its message might quote the input."""
    frames = traceback.extract_tb(error.__traceback__)
    return {"error": type(error).__name__, "stack": [f"{at.filename}:{at.lineno} {at.name}" for at in frames]}

"""The server's log lines: JSON for collectors, and text for a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from tokserve.logs import describe_fault


def log_config(log_format: str) -> dict[str, Any]:
    """A `logging.config` dictionary for tokserve's loggers and uvicorn's."""
    as_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": _TextFormatter if as_text else _JsonFormatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"tokserve": {"level": "INFO"}, "uvicorn": {"level": "WARNING"}},
    }


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fault = describe_fault(record.exc_info[1]) if record.exc_info and record.exc_info[1] else {}
    return {**getattr(record, "fields", {}), **fault}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            "pid": record.process,
        }
        return json.dumps(line | _fields(record), default=str)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        details = "".join(f"  {name}={value}" for name, value in _fields(record).items() if value is not None)
        return f"{record.levelname:<8}{record.getMessage().strip()}{details}"

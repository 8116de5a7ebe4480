"""Other servers' protocols: a module for each dialect, and each a thin translation onto the service layer."""

from fastapi import APIRouter

from tokserve.api.compat import llamacpp, sglang, tei, vllm
from tokserve.api.errors import ErrorFormat

_DIALECTS = (vllm.dialect, sglang.dialect, tei.dialect, llamacpp.dialect)

ROUTERS: tuple[APIRouter, ...] = tuple(dialect.router for dialect in _DIALECTS)
ERROR_FORMATS: dict[str, ErrorFormat] = {f"{dialect.prefix}/": dialect.error_format for dialect in _DIALECTS}

"""The playground at `/`, the API reference at `/docs`, and their files."""

import hashlib
from functools import cache
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[2] / "playground"
_METHODS = ["GET", "HEAD"]
# Not `mimetypes`: on some Windows machines it calls scripts plain text, and browsers then refuse them.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# No frame-ancestors, because hosted demos are shown in frames.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'self'; form-action 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Always revalidated, so that a browser never mixes the modules of two releases.
    "Cache-Control": "no-cache",
}


@router.api_route("/", methods=_METHODS)
async def playground(request: Request) -> Response:
    return _page(request, "index.html")


@router.api_route("/docs", methods=_METHODS)
async def reference(request: Request) -> Response:
    return _page(request, "docs.html")


@router.api_route("/static/{name:path}", methods=_METHODS)
async def static_file(request: Request, name: str) -> Response:
    media_type = _MEDIA_TYPES.get(Path(name).suffix)
    if media_type is None or name not in _files():
        raise HTTPException(404)
    return _respond(request, _files()[name], media_type)


@cache
def _files() -> dict[str, bytes]:
    """Read once, so that no request's path ever reaches the file system."""
    return {path.relative_to(_FOLDER).as_posix(): path.read_bytes() for path in _FOLDER.rglob("*") if path.is_file()}


def _page(request: Request, name: str) -> Response:
    """The page, with a base that leads to the service's root.

    A gateway that strips its prefix hides whether the browser is at `/prefix` or `/prefix/`.
    `../prefix/` is right from both.
    """
    prefix = quote(request.scope.get("root_path", ""))
    base = "." + "/.." * prefix.count("/") + f"{prefix}/"
    content = _files()[name].replace(b'<base href="./">', f'<base href="{base}">'.encode())
    return _respond(request, content, "text/html")


def _respond(request: Request, content: bytes, media_type: str) -> Response:
    tag = f'"{hashlib.sha256(content).hexdigest()[:20]}"'
    headers = {**_HEADERS, "ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=media_type, headers=headers)

"""The playground at `/`, the API reference at `/docs`, and their files."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tokserve.errors import Code, RequestError

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[2] / "playground"
_VIEWER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
# Not `mimetypes`: on some Windows machines it calls scripts plain text, and browsers then refuse them.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# No frame-ancestors, because hosted demos are shown in frames.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'self'; form-action 'none'"
)
_OWN_POLICY = f"{_POLICY}; img-src 'self'; require-trusted-types-for 'script'"
# Swagger UI has its icons in its style sheet, and sets the document's descriptions as HTML.
_VIEWER_POLICY = f"{_POLICY}; img-src 'self' data:"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Always revalidated, so that a browser never mixes the modules of two releases.
    "Cache-Control": "no-cache",
}


@router.get("/")
async def playground(request: Request) -> Response:
    return _respond(request, _page(request, "index.html"), "text/html")


@router.get("/docs")
async def reference(request: Request) -> Response:
    return _respond(request, _page(request, "docs.html"), "text/html", _VIEWER_POLICY)


@router.get("/docs/")
async def reference_with_slash() -> Response:
    """A relative redirect, which is right behind any gateway."""
    return RedirectResponse("../docs")


@router.get("/static/{name:path}")
async def static_file(request: Request, name: str) -> Response:
    media_type = _MEDIA_TYPES.get(Path(name).suffix)
    if media_type is None or name not in _files():
        raise RequestError(Code.NOT_FOUND, "The pages have no such file.")
    return _respond(request, _files()[name], media_type)


@cache
def _files() -> dict[str, bytes]:
    """Read once, so that no request's path ever reaches the file system."""
    own = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.is_file()}
    viewer = {name: files("fastapi_offline") / "static" / name for name in _VIEWER_FILES}
    return {name: path.read_bytes() for name, path in (own | viewer).items()}


def _page(request: Request, name: str) -> bytes:
    """The page, with a base that leads to the service's root.

    A gateway that strips its prefix hides whether the browser is at `/prefix` or `/prefix/`.
    `../prefix/` is right from both.
    """
    prefix = quote(request.scope.get("root_path", ""))
    base = "." + "/.." * prefix.count("/") + f"{prefix}/"
    return _files()[name].replace(b'<base href="./">', f'<base href="{base}">'.encode())


def _respond(request: Request, content: bytes, media_type: str, policy: str = _OWN_POLICY) -> Response:
    tag = f'"{hashlib.sha256(content).hexdigest()[:20]}"'
    headers = {**_HEADERS, "Content-Security-Policy": policy, "ETag": tag}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=media_type, headers=headers)

"""API keys, and the callers that they name. Only digests are kept, and no message quotes the keys file."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from tokserve.errors import Code, ConfigError, RequestError
from tokserve.settings import Settings
from tokserve.textfile import decode_text

Callers: TypeAlias = dict[bytes, str]
"""Each caller's name, by the digest of its key. The keys of `--api-key` have an empty one."""

_NAME = re.compile(r"\w[\w .:@+/-]{0,99}")
_KEY = re.compile(r"[!-~]([ -~]*[!-~])?")
_FORM = "Write one caller a line, as `name: key` or `name: [old key, new key]`."


def read_callers(settings: Settings) -> Callers | None:
    """None if the server needs no key. A file with no keys lets nobody in."""
    callers = {_digest(key.encode()): "" for key in settings.api_key}
    return callers | _read_file(Path(settings.api_keys_file)) if settings.api_keys_file else callers or None


def caller_of(headers: dict[bytes, bytes], callers: Callers) -> str:
    """The look-up is by digest, so its time says nothing about a key."""
    scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
    offered = (bearer.strip() if scheme.lower() == b"bearer" else None, headers.get(b"x-api-key"))
    for key in offered:
        if key and (name := callers.get(_digest(key))) is not None:
            return name
    problem = "The API key is wrong." if any(offered) else "This server needs an API key."
    raise RequestError(Code.UNAUTHORIZED, f"{problem} Send one as `Authorization: Bearer KEY` or `X-API-Key`.")


def _digest(key: bytes) -> bytes:
    return hashlib.blake2s(key).digest()


def _read_file(path: Path) -> Callers:
    callers: Callers = {}
    try:
        # Nodes keep a key such as 0123 as it was typed.
        for name, key in _entries(yaml.compose(decode_text(path.read_bytes()), yaml.SafeLoader)):
            if callers.setdefault(_digest(key.value.encode()), name) != name:
                raise _mistake(key, "Another caller has this key. Give each its own.")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give --api-keys-file a YAML file.") from None
    except yaml.YAMLError as error:
        line = f"line {mark.line + 1}: " if (mark := getattr(error, "problem_mark", None)) else ""
        raise ConfigError(f"{path}: {line}This is not valid YAML. {_FORM} Put a key with symbols in quotes.") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    return callers


def _entries(root: Any) -> Iterator[tuple[str, yaml.Node]]:
    if root is None or root.tag.endswith(":null"):
        return
    if not isinstance(root, yaml.MappingNode):
        raise _mistake(root, _FORM)
    names = set()
    for name, value in root.value:
        if not _is_text(name, _NAME):
            raise _mistake(name, f"A name has letters, digits and . : @ + / _ -. {_FORM}")
        if name.value in names:
            raise _mistake(name, f"This caller is listed twice. {_FORM}")
        names.add(name.value)
        for key in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if not _is_text(key, _KEY) or key.tag.endswith(":null"):
                raise _mistake(name, f"A key is ASCII text, and not empty. {_FORM}")
            yield name.value, key


def _is_text(node: yaml.Node, pattern: re.Pattern[str]) -> bool:
    return isinstance(node, yaml.ScalarNode) and bool(pattern.fullmatch(node.value))


def _mistake(node: yaml.Node, problem: str) -> ValueError:
    return ValueError(f"line {node.start_mark.line + 1}: {problem}")

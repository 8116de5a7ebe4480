"""Jinja as `transformers` sets it up for chat templates, with bounds on a rendering's time and size.

Import this module only when there is a template, so that other servers do not pay for Jinja.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from time import thread_time
from typing import Any, NoReturn

from jinja2 import TemplateSyntaxError, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tokserve.cost import Budget
from tokserve.errors import Code, RequestError, TooLarge, quote

MOST_SECONDS = 10.0
_STEPS_BETWEEN_CHECKS = 16
_MEMORY_PER_CHARACTER = 16
# No identifier, so no template can name it.
_METER = "tokserve meter"


class Meter:
    """Watches all the renderings of one request."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._started = thread_time()
        self._steps = 0
        self._declared = 2**12
        self.now = datetime.now()
        """Read once, so that the renderings agree."""

    def step(self) -> None:
        self._steps += 1
        if self._steps % _STEPS_BETWEEN_CHECKS:
            return
        seconds = thread_time() - self._started
        if seconds > MOST_SECONDS:
            message = f"The chat template was stopped after {MOST_SECONDS:g} seconds. Send fewer messages or tools."
            raise RequestError(Code.CHAT_TEMPLATE, message, "messages")

    def allow(self, size: int) -> None:
        """Declare a text of `size` characters."""
        # A small server's limit must not refuse a template's own preamble.
        limit = max(2 * self._budget.limits.max_body_bytes, 2**16)
        if size > limit:
            what, remedy = "The number of characters that the chat template writes", "Send a shorter conversation."
            raise TooLarge(what, size, "twice max_body_bytes", limit, remedy, "messages")
        self._budget.check_memory(_MEMORY_PER_CHARACTER * size)

    def join(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            kept.append(piece)
            size += len(piece)
            if size > self._declared:
                self.allow(size)
                self._declared = size + 2**12
        return "".join(kept)


class Program:
    """A compiled template. Compiling raises ValueError, with the line at fault."""

    def __init__(self, source: str) -> None:
        try:
            tree = _ENVIRONMENT.parse(source)
            constants = [node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str)]
            self.literals = frozenset([*constants, *(node.attr for node in tree.find_all(nodes.Getattr))])
            """The strings and the attribute names in its expressions."""
            self.texts = [*constants, *(node.data for node in tree.find_all(nodes.TemplateData))]
            """All that it can write of its own."""
            for loop in list(tree.find_all(nodes.For)):
                loop.iter = nodes.Filter(loop.iter, _METER, [], [], None, None, lineno=loop.lineno)
            self._template = _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT))  # type: ignore[arg-type]
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno}: {str(error.message).rstrip('.')}") from None
        except (SyntaxError, RecursionError) as error:  # from Python, about the code that Jinja wrote
            raise ValueError(getattr(error, "msg", "it is nested too deeply")) from None

    def render(self, variables: Mapping[str, Any], meter: Meter) -> str:
        try:
            text = meter.join(self._template.generate({**variables, _METER: meter}))
            if not text.isascii():
                text.encode()  # a template can write half of a surrogate pair
            return text
        except RequestError:
            raise
        except _Refusal as refusal:
            # What is not one of the template's own sentences may hold the caller's text.
            words = repr(str(refusal)) if str(refusal) in self.literals else quote(str(refusal))
            message = f"The chat template refuses this conversation: {words}. Change the messages to suit it."
        except Exception as error:
            message = (
                f"The chat template failed on this conversation ({type(error).__name__}: {quote(str(error))}). "
                "Check that each message and tool has the keys and types that it reads."
            )
        raise RequestError(Code.CHAT_TEMPLATE, message, "messages")


def is_global(name: str) -> bool:
    """Whether this is the name of one of the functions that templates call."""
    return name in _ENVIRONMENT.globals


class _Refusal(Exception):
    """The template called `raise_exception`."""


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only writes its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Namespace(Namespace):
    """Takes no private names, through which a template could give Python methods of its own to call."""

    def __init__(self, /, *pairs: Any, **values: Any) -> None:
        super().__init__()
        for name, value in dict(*pairs, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise SecurityError("a namespace takes no name that begins with _")
        super().__setitem__(name, value)


class _Dict:
    """`dict`, without the way to its type."""

    def __call__(self, /, *pairs: Any, **values: Any) -> dict[Any, Any]:
        return dict(*pairs, **values)

    def fromkeys(self, keys: Iterable[Any], value: Any = None) -> dict[Any, Any]:
        return dict.fromkeys(keys, value)


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset("*")

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | list | tuple) and isinstance(times, int):
                context[_METER].allow(min(len(items) * times, 2**62))
        return left * right

    def handle_exception(self, source: str | None = None) -> NoReturn:
        raise  # Jinja's rewritten traceback is a cycle, which would keep the conversation in memory

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `message.role`, which the sandbox would find only after raising and catching an AttributeError.
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _LOOP_FACTS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


@pass_context
def _metered(context: Context, items: Iterable[Any]) -> Iterator[Any]:
    step = context[_METER].step
    for item in items:
        step()
        yield item


@pass_context
def _to_json(
    context: Context,
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, this keeps the order of keys and does not escape HTML."""
    encoder = json.JSONEncoder(ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)
    if indent is None:
        return encoder.encode(value)
    meter: Meter = context[_METER]
    meter.allow(min(indent, 2**62) if isinstance(indent, int) else 0)
    return meter.join(_metered(context, encoder.iterencode(value)))  # indenting can make deep data far larger


@pass_context
def _strftime_now(context: Context, format: str) -> str:
    return str(context[_METER].now.strftime(format))


def _raise_exception(message: object) -> NoReturn:
    raise _Refusal(message)


_LOOP_FACTS = frozenset(("first", "last", "index", "index0"))
_DICT_ATTRIBUTES = frozenset(dir(dict))
_ENVIRONMENT = _Environment(trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols])
_ENVIRONMENT.filters.update({"tojson": _to_json, _METER: _metered})
_ENVIRONMENT.globals.update(
    raise_exception=_raise_exception, strftime_now=_strftime_now, namespace=_Namespace, dict=_Dict()
)

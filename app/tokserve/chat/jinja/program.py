"""A template's text, compiled and run."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

from jinja2 import TemplateSyntaxError, nodes
from jinja2.runtime import Context

from tokserve.chat.jinja.compiler import RenderFunction, compile_inline
from tokserve.chat.jinja.meter import METER, Meter
from tokserve.chat.jinja.sandbox import Refusal, Sandbox
from tokserve.chat.jinja.syntax import Syntax, read_syntax
from tokserve.errors import Code, RequestError, quote

_SANDBOX = Sandbox()
FUNCTIONS: dict[str, Any] = _SANDBOX.globals
"""What templates can call, by name."""


class _InlineContext(Context):
    """Quicker to make: it has only what inline code reads, and shares what that never changes."""

    environment, eval_ctx, name = _SANDBOX, nodes.EvalContext(_SANDBOX), None

    def __init__(self, variables: dict[str, Any]) -> None:
        self.parent, self.vars, self.exported_vars = variables, {}, set()


class Program:
    """Compiling raises ValueError, with the line at fault. Without `shortcuts`, the code is all Jinja's own."""

    def __init__(self, source: str, *, shortcuts: bool = True) -> None:
        try:
            tree = _SANDBOX.parse(source)
            self.syntax: Syntax = read_syntax(tree)
            for loop in list(tree.find_all(nodes.For)):
                loop.iter = nodes.Filter(loop.iter, METER, [], [], None, None, lineno=loop.lineno)
            tree.set_environment(_SANDBOX)
            inline = compile_inline(_SANDBOX, tree) if shortcuts else None
            template = None if inline else _SANDBOX.from_string(tree)
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno}: {str(error.message).rstrip('.')}") from None
        except (SyntaxError, RecursionError) as error:  # from Python, about the code that Jinja wrote
            raise ValueError(getattr(error, "msg", "it is nested too deeply")) from None
        self._root: RenderFunction = template.root_render_func if template else inline  # type: ignore[assignment]
        self._context: Callable[[dict[str, Any]], Context] = (
            partial(Context, _SANDBOX, name=None, blocks=template.blocks) if template else _InlineContext
        )

    def render(self, variables: dict[str, Any], meter: Meter) -> str:
        """`variables` must include `FUNCTIONS`, and are this rendering's own."""
        variables[METER] = meter
        meter.pieces, meter.generated = [], []
        try:
            text = meter.join(self._root(self._context(variables)), meter.pieces)
            if self.syntax.may_write_surrogates and not text.isascii():
                text.encode()
            return text
        except (RequestError, MemoryError):
            raise
        except Refusal as refusal:
            # What is not one of the template's own sentences may hold the caller's text.
            words = repr(str(refusal)) if str(refusal) in self.syntax.literals else quote(str(refusal))
            message = f"The chat template refuses this conversation: {words}. Change the messages to suit it."
        except Exception as error:
            message = (
                f"The chat template failed on this conversation ({type(error).__name__}: {quote(str(error))}). "
                "Check that each message and tool has the keys and types that it reads."
            )
        raise RequestError(Code.CHAT_TEMPLATE, message, "messages")


def generated_spans(text: str, meter: Meter) -> list[tuple[int, int]]:
    """Where the `{% generation %}` blocks of the meter's latest rendering are in its `text`."""
    offsets = [0, *accumulate(map(len, meter.pieces))]
    spans, end = [], 0
    for pieces_before, block in meter.generated:
        # Inside a macro, a block is made before the text that leads up to it has been written.
        start = text.find(block, max(offsets[pieces_before], end))
        if start < 0:
            message = "The chat template changes what its {% generation %} tags enclose, so it has no true mask."
            raise RequestError(Code.CHAT_TEMPLATE, message, "return_assistant_tokens_mask")
        end = start + len(block)
        spans.append((start, end))
    return spans

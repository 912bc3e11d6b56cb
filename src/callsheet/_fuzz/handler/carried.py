"""A tool that carries its function, in the same terms for every framework."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from callsheet._errors import FuzzFailure
from callsheet._fuzz.handler.deliveries import Delivery, NotCalled
from callsheet._fuzz.snippets import headline, new_redactor
from callsheet._json import JsonObject
from callsheet._python_source import literal
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.signatures import framework_that_fills, name_of_function, open_signature
from callsheet._schema.tools import ToolSpec
from callsheet._text import clip, plain

VALIDATION_ERRORS = ("pydantic_core.ValidationError", "pydantic.ValidationError")


class UnboundContext(BaseException):
    """The tool asked for a context that only the user can give. It is no `Exception`, so that nothing swallows it."""


@dataclass(frozen=True, kw_only=True)
class Carried:
    spec: ToolSpec
    function: Callable[..., Any]
    """What the framework would call, with any wrappers of the user's."""
    attribute: str
    """Where the tool keeps `function`, such as ".func". Empty if the tool is the function."""
    new_delivery: Callable[[], Delivery]
    messages: tuple[str, ...] = ()
    """The errors with which a function speaks to the model, as `is_a` names them."""
    rejections: tuple[str, ...] = VALIDATION_ERRORS
    """The errors with which the framework turns arguments down."""
    check_context: Callable[[BaseException], None] = lambda error: None
    """Raises `TypeError` if an error of the function's only shows that it had no context."""

    def is_rejection(self, error: BaseException) -> bool:
        return isinstance(error, NotCalled) or is_a(error, *self.rejections, *self.messages)


def unbound(tool_name: str, need: str, example: str) -> str:
    """The message for a context that we can't supply."""
    return f"{plain(f'{tool_name} {need}')}, which only your app can supply. Bind it:\n    {plain(example)}"


def check_takes_no_context(function: Callable[..., Any], attribute: str, example: str) -> None:
    """`example` is source code for a context of this framework."""
    __tracebackhide__ = True
    name = name_of_function(function)
    for index, parameter in enumerate(open_signature(function).parameters.values()):
        if framework_that_fills(parameter) is None:
            continue
        # The Agents SDK and Pydantic AI pass the other arguments by position, after the context.
        binding = f"{parameter.name}={example}"
        if index == 0 and parameter.kind is not parameter.KEYWORD_ONLY:
            binding = example
        holder = f"tool{attribute}" if attribute else name
        call = f"fuzz_handler(functools.partial({holder}, {binding}))"
        raise TypeError(unbound(name, f"takes the context {parameter.name!r}", call))


def carries_no_function(tool_name: str) -> TypeError:
    return TypeError(
        f"The tool {tool_name!r} carries no function that callsheet can call. "
        "Pass its handler too: fuzz_handler(tool, handler)."
    )


def never_entered(tool_name: str, arguments: JsonObject, rejection: Any) -> FuzzFailure:
    """The failure of a run in which all arguments were turned down. It shows the first."""
    reason = headline(rejection)
    for error in (rejection, rejection.__cause__):
        if is_a(error, *VALIDATION_ERRORS):
            # Pydantic's own text runs over lines, and quotes what the app injected too.
            first = error.errors()[0]
            reason = new_redactor().text(f"{'.'.join(map(str, first['loc'])) or 'arguments'}: {first['msg']}")
    lines = [
        plain(f"{tool_name} was never called: its validation turned down all the arguments that were tried"),
        f"  Arguments: {clip(literal(arguments), 300)}",
        f"  Reason: {clip(plain(reason), 300)}",
        "  Fix: pass values= with some that it accepts, or state its rule in the schema, where the model sees it too.",
    ]
    return FuzzFailure("\n".join(lines), arguments)

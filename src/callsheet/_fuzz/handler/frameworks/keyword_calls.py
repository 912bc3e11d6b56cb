"""What the frameworks share that call a function by keyword, and fill some of its parameters themselves."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, get_args, get_origin

from callsheet._fuzz.handler.carried import carries_no_function, unbound
from callsheet._schema.foreign_classes import derives_from
from callsheet._schema.signatures import open_signature
from callsheet._schema.tools import ToolSpec
from callsheet._schema.unwrapping import function_beneath

Bound = Mapping[str, Any]
"""The arguments that the user gives in the app's place, by name."""

PARTIAL_OF_TOOL = "functools.partial(tool, {})"


def check_does_the_work(tool_name: str, function: object, *forwarders: str) -> None:
    """`forwarders` are the packages and modules whose functions only pass a call on, to an agent or a server."""
    __tracebackhide__ = True
    module = getattr(function_beneath(function), "__module__", "")
    if function is None or any(f"{module}.".startswith(f"{forwarder}.") for forwarder in forwarders):
        raise carries_no_function(tool_name)


def injected(
    spec: ToolSpec, function: Callable[..., Any], *, names: Collection[str] = (), classes: Collection[str] = ()
) -> list[str]:
    """The parameters that the model is not shown, and that a framework fills for their name or for their class."""
    shown = spec.schema.get("properties", {})
    found = []
    for name, parameter in open_signature(function).parameters.items():
        kinds = (parameter.annotation, *get_args(parameter.annotation))  # As in `State | None`.
        has_class = any(derives_from(get_origin(kind) or kind, classes) for kind in kinds)
        if name not in shown and (name in names or has_class):
            found.append(name)
    return found


def check_is_bound(tool_name: str, needed: Collection[str], bound: Bound, binding: str = PARTIAL_OF_TOOL) -> None:
    """`binding` is source code for the bound tool, with braces where the keywords go."""
    __tracebackhide__ = True
    missing = [name for name in needed if name not in bound]
    if missing:
        keywords = ", ".join(f"{name}=your_{name}" for name in needed)
        example = f"fuzz_handler({binding.format(keywords)})"
        raise TypeError(unbound(tool_name, f"takes the context {missing[0]!r}", example))


async def pieces_of(result: object) -> list[object]:
    """All that a generator yields, or else the result alone."""
    if inspect.isasyncgen(result):
        return [piece async for piece in result]
    if inspect.isgenerator(result):
        return list(result)
    return [result]

"""Reads a function's parameters, and tells those that a model fills from those that a framework does."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter, Signature
from types import FrameType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from callsheet._schema.foreign_classes import derives_from
from callsheet._schema.unwrapping import function_beneath
from callsheet._tracebacks import owner

_CONTEXTS = {
    "agents.RunContextWrapper": "agents",
    "pydantic_ai.RunContext": "pydantic_ai",
    "fastmcp.Context": "fastmcp",
    "mcp.Context": "mcp",
}
"""The class of each framework's context, and the framework's package."""


def name_of_function(function: Callable[..., Any]) -> str:
    function = without_partials(function)
    return getattr(function, "__name__", type(function).__name__)


def docstring_of(function: Callable[..., Any]) -> str:
    function = without_partials(function)
    return inspect.getdoc(function) or inspect.getdoc(function_beneath(function) or function) or ""


def without_partials(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    return function


def open_signature(function: Callable[..., Any]) -> Signature:
    """The parameters that no partial has bound. An annotation is still a string only if it can't be evaluated."""
    bound: set[str] = set()
    layer = function
    while isinstance(layer, partial):
        bound |= layer.keywords.keys()
        layer = layer.func

    signature = inspect.signature(function)
    evaluate = _evaluator(function)
    parameters = [
        parameter.replace(annotation=evaluate(parameter.annotation))
        for parameter in signature.parameters.values()
        if parameter.name not in bound
    ]
    return Signature(parameters, return_annotation=evaluate(signature.return_annotation))


def _evaluator(function: Callable[..., Any]) -> Callable[[Any], Any]:
    module_names = getattr(function_beneath(function), "__globals__", {})
    # An annotation that is kept as a string may name a class that the test defined for itself.
    local_names: dict[str, Any] = {}
    for frame in users_frames():
        if frame.f_globals is module_names:
            local_names = dict(frame.f_locals) | local_names

    def evaluate(annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"value": annotation})
        for names in ({}, local_names):
            with suppress(NameError, AttributeError, SyntaxError, TypeError):
                return get_type_hints(holder, module_names, names, include_extras=True)["value"]
        return annotation

    return evaluate


def users_frames() -> Iterator[FrameType]:
    """The frames of the user's code that led here, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if owner(frame) == "user":
            yield frame
        frame = frame.f_back


def framework_that_fills(parameter: Parameter) -> str | None:
    """The package of the framework whose context this parameter is, if it is one."""
    for kind in (parameter.annotation, *get_args(parameter.annotation)):  # As in `Context | None`.
        for name, package in _CONTEXTS.items():
            if derives_from(get_origin(kind) or kind, [name]):
                return package
    return None


def disguise(target: Callable[..., Any], function: Callable[..., Any], signature: Signature) -> None:
    """Makes `target` look like `function` with this signature, to code that builds a schema from it."""
    annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    annotations["return"] = signature.return_annotation
    target.__annotations__ = {
        name: annotation
        for name, annotation in annotations.items()
        if annotation is not Parameter.empty and not isinstance(annotation, str)
    }
    target.__name__ = target.__qualname__ = name_of_function(function)
    target.__doc__ = docstring_of(function)
    vars(target)["__signature__"] = signature

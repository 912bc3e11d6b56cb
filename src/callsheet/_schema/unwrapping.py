"""Finds the function that the user wrote, beneath what wraps it."""

import inspect
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from callsheet._schema.foreign_classes import is_a

_MOST_LAYERS = 100
"""A mock has any attribute that is asked for, so its layers never end."""

_FUNCTION_FIELDS = {
    "llama_index.FunctionTool": ("async_fn", "real_fn"),
    "agent_framework.FunctionTool": ("func",),
    "agno.Function": ("entrypoint",),
    "haystack.Tool": ("function", "async_function"),
    "chatlas.Tool": ("func",),
    "fastmcp.FunctionTool": ("fn",),
    "mcp.Tool": ("fn",),
}
"""Where a tool that has no `__wrapped__` may keep its function, the likeliest first."""
_ADAPTERS = "llama_index.core.tools.function_tool"
"""The module of the `async_fn` that LlamaIndex makes for a sync function."""


def function_beneath(handler: Any) -> FunctionType | None:
    """Looks through partials, methods, decorators, tools and callable objects. None if it is not written in Python."""
    for _ in range(_MOST_LAYERS):
        if isinstance(handler, partial):
            handler = handler.func
        elif inspect.ismethod(handler):
            handler = handler.__func__
        elif hasattr(handler, "__wrapped__"):
            handler = handler.__wrapped__
        elif field := field_of_function(handler):
            handler = getattr(handler, field)
        elif method := method_of_toolkit(handler):
            handler = method
        elif isinstance(handler, FunctionType):
            return handler
        elif callable(handler) and inspect.isfunction(type(handler).__call__):
            handler = type(handler).__call__
        else:
            return None
    return None


def field_of_function(tool: object) -> str:
    """The attribute in which a framework's tool keeps the user's function. Empty if there is none."""
    if type(tool) is FunctionType:
        return ""
    for name, fields in _FUNCTION_FIELDS.items():
        if not is_a(tool, name):
            continue
        for field in fields:
            function = getattr(tool, field, None)
            if function is not None and getattr(function, "__module__", None) != _ADAPTERS:
                return field
    return ""


def method_of_toolkit(function: object) -> MethodType | None:
    """An Agno toolkit binds a method that is under `@tool` in a closure, whose names are not public."""
    if not isinstance(function, FunctionType) or function.__globals__.get("__name__") != "agno.tools.toolkit":
        return None
    held = inspect.getclosurevars(function).nonlocals
    if not {"func", "instance"} <= held.keys():
        return None
    return MethodType(held["func"], held["instance"])


def split_keywords(value: Any) -> tuple[Any, dict[str, Any]]:
    """What a partial of keywords alone wraps, and those keywords. Anything else has none."""
    if isinstance(value, partial) and not value.args:
        return value.func, value.keywords
    return value, {}

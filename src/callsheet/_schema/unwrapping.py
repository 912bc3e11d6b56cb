"""Finds the function that the user wrote, beneath what wraps it."""

import inspect
from functools import partial
from types import FunctionType
from typing import Any

_MOST_LAYERS = 100
"""A mock has any attribute that is asked for, so its layers never end."""


def function_beneath(handler: Any) -> FunctionType | None:
    """Looks through partials, methods, decorators and callable objects. None if it is not written in Python."""
    for _ in range(_MOST_LAYERS):
        if isinstance(handler, partial):
            handler = handler.func
        elif inspect.ismethod(handler):
            handler = handler.__func__
        elif hasattr(handler, "__wrapped__"):
            handler = handler.__wrapped__
        elif isinstance(handler, FunctionType):
            return handler
        elif callable(handler) and inspect.isfunction(type(handler).__call__):
            handler = type(handler).__call__
        else:
            return None
    return None

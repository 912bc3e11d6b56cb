"""Sets a context variable from a hook that a finalizer may reach, as one does by starting a task."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

Value = TypeVar("Value")
Result = TypeVar("Result")


def call_with(
    variable: ContextVar[Value], value: Value, function: Callable[..., Result], /, *args: Any, **kwargs: Any
) -> Result:
    """Calls `function` in a copy of the context, which has that value.

    Python 3.11 may run a finalizer in the midst of a change to the context, and crashes if that changes it too.
    """
    __tracebackhide__ = True
    context = copy_context()
    context.run(variable.set, value)
    return context.run(function, *args, **kwargs)

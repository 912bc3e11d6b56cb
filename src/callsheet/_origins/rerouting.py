"""Sends the calls of a function elsewhere, however it was imported."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from types import FunctionType
from typing import Any

_TWIN = "<the twin that takes the calls>"


def _reroute(*args: Any, **kwargs: Any) -> Any:
    """This code runs with the function's globals, so what it calls is put among its constants."""
    __tracebackhide__ = True
    twin: Any = "<the twin that takes the calls>"
    return twin(*args, **kwargs)


@contextmanager
def rerouted(function: FunctionType, make_twin: Callable[[FunctionType], Callable[..., Any]]) -> Iterator[None]:
    """`make_twin` is given a copy of the function as it was. The function must be no closure."""
    real = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    real.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(real, function)
    del vars(real)["__wrapped__"]

    twin = make_twin(real)
    constants = tuple(twin if each == _TWIN else each for each in _reroute.__code__.co_consts)
    function.__code__ = _reroute.__code__.replace(co_consts=constants)
    vars(function)["__wrapped__"] = real  # `inspect` then gives the real signature.
    try:
        yield
    finally:
        function.__code__ = real.__code__
        del vars(function)["__wrapped__"]

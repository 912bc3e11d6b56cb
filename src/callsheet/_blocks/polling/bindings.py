"""Replaces a function under each name that a module has for it, as by `from time import sleep`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


@contextmanager
def rebound(
    stand_ins: Mapping[Function, Function], spares: Callable[[str], bool] = lambda module: False
) -> Iterator[None]:
    """A test's own mock is left alone, whether it came before or comes meanwhile.

    The app may keep a stand-in that it has met, so each must behave as the real function when nobody is using it.
    """
    replaced = []
    for module, name, real in _bindings(tuple(stand_ins), len(sys.modules)):
        if vars(module).get(name) is real and not spares(module.__name__):
            setattr(module, name, stand_ins[real])
            replaced.append((module, name, real))
    try:
        yield
    finally:
        for module, name, real in replaced:
            if vars(module).get(name) is stand_ins[real]:
                setattr(module, name, real)


@lru_cache(maxsize=2)
def _bindings(functions: tuple[Function, ...], module_count: int) -> list[tuple[ModuleType, str, Function]]:
    """They are looked for again after any import. A name may hold a mock now, and the real function next time."""
    by_id = {id(function): function for function in functions}
    names = {function.__name__ for function in functions}
    bindings = []
    for module in list(sys.modules.values()):
        if type(module) is not ModuleType:  # Any other may be lazy, and would be loaded by a look.
            continue
        for name, value in list(vars(module).items()):
            if function := by_id.get(id(value)):
                bindings.append((module, name, function))
            elif name in names:  # Two functions may have one name, as the sleeps of `time` and `asyncio` do.
                bindings += [(module, name, function) for function in functions if function.__name__ == name]
    return bindings

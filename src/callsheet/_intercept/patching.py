"""What the hooks need to describe a patch on a library that may not be installed."""

from functools import cache
from importlib import import_module
from types import ModuleType

Patch = tuple[object, str, object]
"""An owner, the name of one of its attributes, and what stands in for that."""


@cache
def optional_module(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None

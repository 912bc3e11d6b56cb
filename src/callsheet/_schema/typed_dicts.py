"""Before Python 3.12, Pydantic refuses `typing.TypedDict`. This puts the one that it takes in its place."""

import sys
import typing
from importlib import import_module
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints


def readable_by_pydantic(annotation: Any) -> Any:
    if sys.version_info >= (3, 12):
        return annotation
    return _rewritten(annotation, {})


def _rewritten(annotation: Any, twins: dict[type, Any]) -> Any:
    if typing.is_typeddict(annotation):
        return _twin_of(annotation, twins)
    parts = get_args(annotation)
    new_parts = tuple(_rewritten(part, twins) for part in parts)
    if all(new is old for new, old in zip(new_parts, parts, strict=True)):
        return annotation

    origin: Any = get_origin(annotation)
    if origin is UnionType:
        origin = typing.Union
    if len(new_parts) == 1:
        return origin[new_parts[0]]  # `NotRequired` takes no tuple.
    return origin[new_parts]


def _twin_of(original: Any, twins: dict[type, Any]) -> Any:
    if original in twins:
        return twins[original]
    # Its fields come last, since they may refer to it.
    twin = twins[original] = import_module("typing_extensions").TypedDict(original.__name__, {})
    twin.__doc__ = original.__doc__
    twin.__required_keys__ = original.__required_keys__
    twin.__optional_keys__ = original.__optional_keys__
    fields = get_type_hints(original, include_extras=True)
    twin.__annotations__ = {name: _rewritten(annotation, twins) for name, annotation in fields.items()}
    return twin

"""Reads the user's data without running any of the user's code, and without changing it.

So nothing here asks an object for anything. It goes to the built-in class beneath, as in `dict.items(value)`.
"""

import gc
import heapq
from collections import UserDict, deque, namedtuple
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum, EnumType
from itertools import islice
from pathlib import PosixPath, PurePosixPath, PureWindowsPath, WindowsPath
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import Any
from uuid import UUID

from callsheet._values import Scalar, folded

Names = tuple[str, ...]

MOST_MEMBERS = 200
"""Of one container."""
_LARGEST_SET = 50_000
"""A set must be sorted to be read, since its own order differs from one process to the next."""

_ORDERED: tuple[Any, ...] = (dict, list, tuple, deque, type({}.keys()), type({}.values()))
_SPELT_BY_STR = (UUID, PosixPath, WindowsPath, PurePosixPath, PureWindowsPath)
_TUPLE_FIELD = type(vars(namedtuple("Sample", "field"))["field"])
_HEAP_TYPE = 1 << 9
"""The flag of a class that a `class` statement may have made."""
_MISSING: Any = object()


class Unknown(Exception):
    """The value can't be had without running the user's code."""


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance` would ask a lazy proxy for its `__class__`, and so wake it."""
    return issubclass(type(value), kinds)


def is_exactly(value: object, *kinds: type) -> bool:
    """`type(value) in kinds` would call the `__eq__` of a metaclass."""
    return id(type(value)) in map(id, kinds)


def as_scalar(value: Any) -> Scalar | None:
    """A value as a model would spell it in an argument. Booleans need no grounding, so they give None."""
    kind = type(value)
    if issubclass(kind, Enum):
        return as_scalar(_own_dict(value).get("_value_"))
    if issubclass(kind, str):
        return str.__str__(value)
    if issubclass(kind, int) and kind is not bool:
        return int.__int__(value)
    if issubclass(kind, float):
        return float.__float__(value)
    if issubclass(kind, Decimal) and Decimal.is_finite(value):
        return Decimal.__float__(value)
    if issubclass(kind, (date, time)):
        return _iso_format(value)
    if is_exactly(value, *_SPELT_BY_STR):
        return str(value)
    return None


def _iso_format(moment: Any) -> str | None:
    """freezegun puts a subclass in the place of `datetime`, so the real class is found by its field."""
    for namespace in reversed(list(_namespaces_of(type(moment)))):
        if type(namespace.get("tzinfo")) is GetSetDescriptorType:
            zone = namespace["tzinfo"].__get__(moment)
            if type(class_attribute(type(zone), "utcoffset")) is FunctionType:
                return None
            return str(namespace["isoformat"](moment))
    return date.isoformat(moment)


def unwrapped(container: Any) -> Any:
    """The mapping behind a read-only view or a `UserDict`. Anything else is itself."""
    if type(container) is MappingProxyType:
        [container] = gc.get_referents(container)
    if type.__subclasscheck__(UserDict, type(container)):  # An abstract class would run hooks of its own.
        return _own_dict(container).get("data")
    return container


def members_of(container: Any) -> list[Any]:
    """The first of what `in` would look among."""
    container = unwrapped(container)
    if is_a(container, EnumType):
        return list(container.__members__.values())
    if type(container) is range:
        return [*container[:1], *container[-1:]]
    for kind in _ORDERED:
        if is_a(container, kind):
            return list(islice(kind.__iter__(container), MOST_MEMBERS))
    for kind in (set, frozenset):
        if is_a(container, kind) and kind.__len__(container) <= _LARGEST_SET:
            return _least_of(list(kind.__iter__(container)))
    return []


def _least_of(members: list[Any]) -> list[Any]:
    kinds = set(map(id, map(type, members)))
    if kinds in ({id(str)}, {id(int)}):
        return heapq.nsmallest(MOST_MEMBERS, members)
    return heapq.nsmallest(MOST_MEMBERS, members, key=lambda member: list(map(folded, parts_of(member))))


def parts_of(value: Any) -> tuple[Scalar, ...]:
    """One value, or the parts of a key such as `(origin, destination)`. Empty unless all could stand in arguments."""
    parts = members_of(value) if is_a(value, tuple) else [value]
    scalars = tuple(scalar for scalar in map(as_scalar, parts) if scalar is not None)
    return scalars if len(scalars) == len(parts) else ()


def items_of(mapping: Any) -> list[tuple[Any, Any]]:
    mapping = unwrapped(mapping)
    if not is_a(mapping, dict):
        raise Unknown
    return list(islice(dict.items(mapping), MOST_MEMBERS))


def member_at(container: Any, key: Any) -> Any:
    """`container[key]`. It raises `LookupError` if there is none, and a `defaultdict` does not grow."""
    container = unwrapped(container)
    if is_a(container, dict):
        return _value_at(container, key)
    if type(key) is not slice:
        key = as_scalar(key)
    for kind in (list, tuple, str):
        if is_a(container, kind):
            return kind.__getitem__(container, key)
    raise Unknown


def _value_at(mapping: dict[Any, Any], key: Any) -> Any:
    """Hashing calls `__hash__` and `__eq__`, so keys of any other class than `str` and `int` are gone through."""
    kinds = set(map(id, map(type, [key, *members_of(mapping)])))
    if kinds <= {id(str), id(int)}:
        found = dict.get(mapping, key, _MISSING)
    elif parts := parts_of(key):
        found = next((value for other, value in items_of(mapping) if parts_of(other) == parts), _MISSING)
    else:
        raise Unknown
    if found is _MISSING:
        raise KeyError
    return found


def class_attribute(kind: type, name: str, default: Any = None) -> Any:
    """As it stands in the class or in a base. Neither a descriptor nor a metaclass is asked."""
    for namespace in _namespaces_of(kind):
        if name in namespace:
            return namespace[name]
    return default


def _namespaces_of(kind: type) -> Iterator[MappingProxyType[str, Any]]:
    for base in type.__getattribute__(kind, "__mro__"):
        yield type.__getattribute__(base, "__dict__")


def attribute_of(owner: Any, name: str) -> Any:
    if is_a(owner, EnumType):
        return owner.__members__ if name == "__members__" else owner.__members__[name]
    if is_a(owner, Enum) and name in ("name", "value"):
        return _own_dict(owner)[f"_{name}_"]
    if is_a(owner, type):
        found = class_attribute(owner, name, _MISSING)
    else:
        found = class_attribute(type(owner), name, _MISSING)
        if is_exactly(found, MemberDescriptorType, _TUPLE_FIELD):
            return found.__get__(owner)
        if name in _own_dict(owner):
            return _own_dict(owner)[name]
    if found is _MISSING or class_attribute(type(found), "__get__") is not None:
        raise Unknown
    return found


def fields_of(value: Any) -> dict[str, Any]:
    """An object's own attributes, from its slots and its `__dict__`."""
    fields = {}
    for namespace in _namespaces_of(type(value)):
        if "__slots__" not in namespace:
            continue
        for name, slot in namespace.items():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):  # The slot is empty.
                    fields[name] = slot.__get__(value)
    return fields | _own_dict(value)


def _own_dict(value: Any) -> dict[str, Any]:
    """A proxy has a `__dict__` of its own making, in Python or in C, which fetches that of its target."""
    getter = class_attribute(type(value), "__dict__")
    is_usual = type(getter) is GetSetDescriptorType and getter.__objclass__.__flags__ & _HEAP_TYPE
    if is_usual or type(getter) is MemberDescriptorType:
        own = getter.__get__(value)
        if type(own) is dict:
            return own
    return {}


def scalars_in(root: Any, may_open: Callable[[type], bool], most: int) -> Iterator[tuple[Names, Scalar]]:
    """The values and the keys within `root`, the shallowest first. Each comes with the last two names on its way.

    It looks inside containers, and inside the objects of each class that `may_open` allows. It stops at `most` values.
    """
    waiting: deque[tuple[Names, Any]] = deque([((), root)])
    opened: set[int] = set()
    for left in reversed(range(most)):
        if not waiting:
            return
        names, value = waiting.popleft()
        scalar = as_scalar(value)
        if scalar is not None:
            yield names, scalar
        elif id(value) not in opened and len(waiting) < left:
            opened.add(id(value))
            waiting.extend(_children(names, value, may_open))


def _children(names: Names, value: Any, may_open: Callable[[type], bool]) -> Iterator[tuple[Names, Any]]:
    parent = names[-1:]
    if is_a(unwrapped(value), dict):
        for key, child in items_of(value):
            if names:
                yield (*parent, ""), key  # A key has no name of its own.
            name = key if type(key) is str else ""
            yield (*parent, name), child
    elif members := members_of(value):
        for member in members:
            yield names, member
    elif may_open(type(value)):
        for name, child in fields_of(value).items():
            yield (*parent, name), child


def is_record(kind: type) -> bool:
    signs = ("__dataclass_fields__", "__attrs_attrs__", "model_dump")
    return kind is SimpleNamespace or any(class_attribute(kind, name) is not None for name in signs)

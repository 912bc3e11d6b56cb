"""Reads values from a running frame without running any of the user's code."""

import ast
import inspect
import operator
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum, EnumType
from itertools import islice
from pathlib import PurePath
from types import FrameType, MappingProxyType, MemberDescriptorType
from typing import Any
from uuid import UUID

Scalar = str | int | float

MOST_MEMBERS = 200
"""Of one container."""

_SEQUENCES = (list, tuple, deque)
_TEXT_METHODS = frozenset(
    {"lower", "upper", "casefold", "title", "capitalize", "strip", "lstrip", "rstrip", "replace", "split"}
    | {"removeprefix", "removesuffix", "partition", "rpartition", "rsplit"}
)
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"str": str, "int": int, "float": float, "abs": abs}
_COPIES = ("list", "set", "tuple", "sorted", "frozenset")
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {ast.Add: operator.add, ast.Sub: operator.sub}


class Unknown(Exception):
    """The value can't be had without running the user's code."""


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance` would ask a lazy proxy for its `__class__`, and so wake it."""
    return issubclass(type(value), kinds)


def as_scalar(value: Any) -> Scalar | None:
    """A value as a model would spell it in an argument. Booleans need no grounding, so they give None."""
    if type(value) in (str, int, float):
        scalar: Scalar = value
        return scalar
    if is_a(value, Enum):
        return as_scalar(value.value)
    if is_a(value, (date, time)):
        return str(value.isoformat())
    if is_a(value, Decimal):
        return float(value)
    if is_a(value, (UUID, PurePath)):
        return str(value)
    return None


def folded(value: Scalar) -> str:
    """One spelling for a value, whatever its case, its padding, and whether it is a number or the text of one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and value.bit_length() > 1000:
        return hex(value)  # Python refuses to spell a huge number in decimal.
    return str(value).strip().casefold()


def members_of(container: Any) -> list[Any]:
    """What `in` would look among. A set's come sorted, as its own order differs from one process to the next."""
    if is_a(container, EnumType):
        return list(container.__members__.values())
    if is_a(container, (set, frozenset)):
        return sorted(islice(container, 50 * MOST_MEMBERS), key=_sort_key)[:MOST_MEMBERS]
    if type(container) is MappingProxyType:
        return list(islice(container, MOST_MEMBERS))
    for kind in (dict, *_SEQUENCES):
        if is_a(container, kind):
            return list(islice(kind.__iter__(container), MOST_MEMBERS))
    if type(container) is range:
        return [*container[:1], *container[-1:]]
    return []


def _sort_key(member: Any) -> str:
    parts = member if type(member) is tuple else (member,)
    return repr([as_scalar(part) for part in parts])


def fields_of(value: Any) -> dict[str, Any]:
    """An object's own attributes, from its `__dict__` and its slots."""
    fields = {}
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            try:
                fields[name] = _attribute(value, name)
            except (Unknown, AttributeError):
                continue
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return fields
    return {**fields, **own} if is_a(own, dict) else fields


def scalars_in(root: Any, may_open: Callable[[type], bool], most: int) -> Iterator[tuple[tuple[str, ...], Scalar]]:
    """The values and the keys within `root`, the shallowest first. Each comes with the last two names on its way.

    It looks inside containers, and inside the objects of each class that `may_open` allows. It stops at `most` values.
    """
    waiting: deque[tuple[tuple[str, ...], Any]] = deque([((), root)])
    opened: set[int] = set()
    for _ in range(most):
        if not waiting:
            return
        names, value = waiting.popleft()
        scalar = as_scalar(value)
        if scalar is not None:
            yield names, scalar
        elif id(value) not in opened:
            opened.add(id(value))
            waiting.extend(_children(names, value, may_open))


def _children(names: tuple[str, ...], value: Any, may_open: Callable[[type], bool]) -> Iterator[Any]:
    if is_a(value, dict):
        for key, child in list(islice(dict.items(value), MOST_MEMBERS)):
            if names:
                yield (*names[-1:], ""), key  # A key has no name of its own.
            yield (*names[-1:], key if type(key) is str else ""), child
    elif members := members_of(value):
        yield from ((names, member) for member in members)
    elif may_open(type(value)):
        yield from (((*names[-1:], name), child) for name, child in fields_of(value).items())


class Peeker:
    """Evaluates the simple expressions of one frame. Any `Exception` from it means that the value is unknown."""

    def __init__(self, frame: FrameType) -> None:
        self._scopes: tuple[Mapping[str, Any], ...] = (frame.f_locals, frame.f_globals)

    def value_of(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._variable(name)
            case ast.NamedExpr(value=inner):
                return self.value_of(inner)
            case ast.Attribute(owner, name):
                return _attribute(self.value_of(owner), name)
            case ast.Subscript(container, key):
                return _member(self.value_of(container), self.value_of(key))
            case ast.Tuple(members) | ast.List(members) | ast.Set(members):
                return tuple(self.value_of(member) for member in members)
            case ast.Dict(keys):
                return dict.fromkeys(self._scalar(key) for key in keys if key is not None)
            case ast.JoinedStr(pieces):
                return "".join(str(self._scalar(piece)) for piece in pieces)
            case ast.FormattedValue(value=inner, format_spec=None):
                return self.value_of(inner)
            case ast.UnaryOp(ast.USub(), operand):
                return operator.neg(self._scalar(operand))
            case ast.BinOp(left, operation, right) if type(operation) in _ARITHMETIC:
                return _ARITHMETIC[type(operation)](self._scalar(left), self._scalar(right))
            case ast.Call(ast.Name(name), [argument], []):
                return self._built_in(name, argument)
            case ast.Call(ast.Attribute(owner, name), arguments, []):
                return self._method(self.value_of(owner), name, arguments)
        raise Unknown

    def _variable(self, name: str) -> Any:
        for scope in self._scopes:
            if name in scope:
                return scope[name]
        raise Unknown

    def _scalar(self, node: ast.expr) -> Any:
        scalar = as_scalar(self.value_of(node))
        if scalar is None:
            raise Unknown
        return scalar

    def _built_in(self, name: str, argument: ast.expr) -> Any:
        if name in _CONVERSIONS:
            return _CONVERSIONS[name](self._scalar(argument))
        if name in _COPIES:
            return members_of(self.value_of(argument))
        raise Unknown

    def _method(self, owner: Any, name: str, arguments: list[ast.expr]) -> Any:
        if type(owner) is str and name in _TEXT_METHODS:
            return getattr(owner, name)(*map(self._scalar, arguments))
        if is_a(owner, dict) and name == "keys":
            return owner
        if is_a(owner, dict) and name == "values":
            return list(islice(dict.values(owner), MOST_MEMBERS))
        if is_a(owner, dict) and name == "get":
            return _member(owner, self.value_of(arguments[0]))
        raise Unknown


def _attribute(owner: Any, name: str) -> Any:
    if is_a(owner, EnumType):
        return owner.__members__ if name == "__members__" else owner.__members__[name]
    if is_a(owner, Enum) and name in ("name", "value"):
        return getattr(owner, name)
    found = inspect.getattr_static(owner, name)
    if type(found) is MemberDescriptorType:
        return found.__get__(owner)
    if hasattr(type(found), "__get__"):
        raise Unknown
    return found


def _member(container: Any, key: Any) -> Any:
    parts = key if type(key) is tuple else (key,)
    if any(as_scalar(part) is None for part in parts):
        raise Unknown
    if is_a(container, dict) and dict.__contains__(container, key):  # A `defaultdict` must not grow.
        return dict.__getitem__(container, key)
    if type(container) in (list, tuple, str):
        return container[key]
    raise Unknown

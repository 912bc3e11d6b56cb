"""Works out what an expression in a running frame will come to, as far as `peeking` allows."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from callsheet._watching.peeking import (
    Unknown,
    as_scalar,
    attribute_of,
    is_a,
    items_of,
    member_at,
    members_of,
    unwrapped,
)

_TEXT_METHODS = frozenset(
    {"lower", "upper", "casefold", "title", "capitalize", "strip", "lstrip", "rstrip", "replace", "split"}
    | {"removeprefix", "removesuffix", "partition", "rpartition", "rsplit"}
)
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"str": str, "int": int, "float": float, "abs": abs}
_COPIES = ("list", "set", "tuple", "sorted", "frozenset")


class Peeker:
    """Any `Exception` from it means that the value is unknown."""

    def __init__(self, variables: dict[str, Any], module: Mapping[str, Any], results: Mapping[str, Any]) -> None:
        """It may add to `variables`. `results` has what a function or a property has just returned, by its name."""
        self._results = results
        self._variables = variables
        self._module = module

    def assume(self, assignment: ast.NamedExpr) -> None:
        """The rest of a line may read what `:=` is about to assign."""
        with suppress(Exception):
            self._variables[assignment.target.id] = self.value_of(assignment.value)

    def value_of(self, node: ast.expr) -> Any:
        called = name_called_by(node)
        if called is not None and called in self._results:
            return self._results[called]
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Name(name):
                return self._module[name]
            case ast.NamedExpr(value=inner) | ast.Await(inner) | ast.FormattedValue(value=inner, format_spec=None):
                return self.value_of(inner)
            case ast.Attribute(owner, name):
                return attribute_of(self.value_of(owner), name)
            case ast.Subscript(container, key):
                return member_at(self.value_of(container), self.value_of(key))
            case ast.Slice(lower, upper, step):
                return slice(*(bound and self._scalar(bound) for bound in (lower, upper, step)))
            case ast.Tuple(members) | ast.List(members) | ast.Set(members):
                return tuple(self._each_of(members))
            case ast.Dict(keys):
                return tuple(self.value_of(key) for key in keys if key is not None)
            case ast.ListComp(member, [loop]) | ast.SetComp(member, [loop]) | ast.GeneratorExp(member, [loop]):
                return self._collected(member, loop)
            case ast.DictComp(key, _, [loop]):
                return self._collected(key, loop)
            case ast.JoinedStr(pieces):
                return "".join(str(self._scalar(piece)) for piece in pieces)
            case ast.BoolOp(ast.Or(), [first, fallback]):
                return self._either(first, fallback)
            case ast.UnaryOp(ast.USub(), operand):
                return operator.neg(self._scalar(operand))
            case ast.BinOp(left, operation, right):
                return _calculated(self._scalar(left), operation, self._scalar(right))
            case ast.Call(ast.Name(name), [argument], []):
                return self._built_in(name, argument)
            case ast.Call(ast.Attribute(owner, name), arguments, []):
                return self._method(self.value_of(owner), name, arguments)
        raise Unknown

    def _scalar(self, node: ast.expr) -> Any:
        scalar = as_scalar(self.value_of(node))
        if scalar is None:
            raise Unknown
        return scalar

    def _each_of(self, members: list[ast.expr]) -> Iterator[Any]:
        for member in members:
            if isinstance(member, ast.Starred):
                yield from members_of(self.value_of(member.value))
            else:
                yield self.value_of(member)

    def _collected(self, member: ast.expr, loop: ast.comprehension) -> list[Any]:
        """A comprehension's conditions are left out, so this may hold more than the real one."""
        inner = Peeker(dict(self._variables), self._module, results={})
        collected = []
        for value in members_of(self.value_of(loop.iter)):
            inner._assign(loop.target, value)
            collected.append(inner.value_of(member))
        return collected

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._variables[name] = value
            case ast.Tuple(targets):
                for each, part in zip(targets, members_of(value), strict=True):
                    self._assign(each, part)

    def _either(self, first: ast.expr, fallback: ast.expr) -> Any:
        value = self.value_of(first)
        if value is None or as_scalar(value) in ("", 0):
            return self.value_of(fallback)
        return value

    def _built_in(self, name: str, argument: ast.expr) -> Any:
        if name in _CONVERSIONS:
            return _CONVERSIONS[name](self._scalar(argument))
        if name in _COPIES:
            return members_of(self.value_of(argument))
        raise Unknown

    def _method(self, owner: Any, name: str, arguments: list[ast.expr]) -> Any:
        if is_a(owner, str) and name in _TEXT_METHODS:
            return getattr(str, name)(owner, *map(self._scalar, arguments))
        if owner is re and name == "compile":
            return self._scalar(arguments[0])  # Only the text of a pattern is ever wanted.
        if not is_a(unwrapped(owner), dict):
            raise Unknown
        match name, arguments:
            case "keys", []:
                return owner
            case "values", []:
                return [value for _, value in items_of(owner)]
            case "items", []:
                return items_of(owner)
            case "get", [key, *default]:
                with suppress(KeyError):
                    return member_at(owner, self.value_of(key))
                return self.value_of(default[0]) if default else None
        raise Unknown


def name_called_by(node: ast.AST) -> str | None:
    """That of the function which an expression may run last. An attribute may be a property."""
    match node:
        case ast.Call(ast.Name(name)) | ast.Call(ast.Attribute(attr=name)) | ast.Attribute(attr=name):
            return name
    return None


def _calculated(left: Any, operation: ast.operator, right: Any) -> Any:
    match operation:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult() if str not in (type(left), type(right)):  # A repeated text could fill the memory.
            return left * right
    raise Unknown

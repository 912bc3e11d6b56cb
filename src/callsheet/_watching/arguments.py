"""What one run of a handler was given."""

import inspect
import weakref
from collections.abc import Container
from itertools import count
from types import CodeType
from typing import Any, NamedTuple

from callsheet._json import Json, JsonObject, parse_or
from callsheet._watching.copies import is_a_frameworks_context, plain_copy
from callsheet._watching.peeking import fields_of, is_record
from callsheet._watching.stand_ins import holder_of, original
from callsheet._wire.items import payload_of

RECEIVERS = ("self", "cls")
_MOST_FIELDS = 30
_NO_DEFAULT = object()
_BLANKS: tuple[Json, ...] = (None, {}, "{}")


class Given(NamedTuple):
    arguments: JsonObject
    objects: tuple[int, ...]
    is_at_defaults: bool
    has_the_call: bool


class _Signature(NamedTuple):
    code: CodeType
    """Holding it keeps its `id` its own."""
    positional: tuple[str, ...]
    defaults: dict[str, Any]


class _Object(NamedTuple):
    reference: weakref.ref[Any]
    looks: tuple[int, Json]
    """Its class and its fields, as they were at first."""
    number: int


class ArgumentReader:
    def __init__(self, argument_names: Container[frozenset[str]]) -> None:
        """`argument_names` has those of each tool that has been offered, and grows."""
        self._argument_names = argument_names
        self._objects: dict[int, _Object] = {}
        self._counter = count(1)
        self._signatures: dict[int, _Signature] = {}
        """By the `id` of each code."""

    def read(self, code: CodeType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Given:
        """A stand-in passes on every argument, those that were left at their defaults too."""
        _, names, defaults = self._signatures.get(id(code)) or self._read_signature(code)
        if len(args) > len(names):
            names += tuple(f"*{place}" for place in range(len(names), len(args)))
        arguments: JsonObject = {}
        objects = []
        is_at_defaults = True
        has_the_call = False
        for name, value in [*zip(names, args, strict=False), *kwargs.items()]:
            copy = value
            if type(value) is not str:
                if is_a_frameworks_context(value) and not self._is_a_call(fields_of(value)):
                    continue
                is_data = name not in RECEIVERS or holds_arguments(value, self._argument_names)
                copy = plain_copy(value) if is_data else None
                if copy is None and value is not None:
                    objects.append(self._number_of(value))
                    continue
                if isinstance(copy, dict) and self._is_a_call(copy):
                    copy = payload_of(copy)
                    has_the_call = True
            arguments[name] = _with_its_json(copy)
            is_at_defaults = is_at_defaults and (copy in _BLANKS or value is defaults.get(name, _NO_DEFAULT))
        has_parameters = bool(arguments) or bool(code.co_flags & inspect.CO_VARKEYWORDS)
        return Given(arguments, tuple(objects), is_at_defaults and has_parameters, has_the_call)

    def _read_signature(self, code: CodeType) -> _Signature:
        positional = code.co_varnames[: code.co_argcount]
        signature = self._signatures[id(code)] = _Signature(code, positional, _defaults_of(code, positional))
        return signature

    def _is_a_call(self, fields: JsonObject) -> bool:
        """Some handlers take the whole call: as the SDK's object, as a dict, or as a record of the app's own."""
        if "name" not in fields or frozenset(fields) in self._argument_names:
            return False
        if "call_id" in fields:
            return "arguments" in fields or "input" in fields
        return "id" in fields and "arguments" in fields

    def _number_of(self, value: object) -> int:
        """An `id` is used again once its object is gone, and to keep the object alive would change the app."""
        known = self._objects.get(id(value))
        if known is not None and known.reference() is value:
            return known.number
        try:
            reference = weakref.ref(value)
        except TypeError:
            return 0
        looks = (id(type(value)), plain_copy(fields_of(value), most=_MOST_FIELDS))
        gone = (
            each.number for each in list(self._objects.values()) if each.reference() is None and each.looks == looks
        )
        number = next(gone, None) or next(self._counter)  # One that is made anew for each run counts as the same.
        self._objects[id(value)] = _Object(reference, looks, number)
        return number


def holds_arguments(receiver: object, argument_names: Container[frozenset[str]]) -> bool:
    """Whether a method's object is made of one call's arguments, as where each tool is a Pydantic model."""
    if not is_record(type(receiver)):
        return False
    fields = frozenset(name for name in fields_of(receiver) if not name.startswith("_"))
    return bool(fields) and fields in argument_names


def _with_its_json(copy: Json) -> Json:
    """Some handlers take the call's arguments as the text in which they came."""
    parsed = parse_or(copy) if isinstance(copy, str) and copy.startswith("{") else None
    return copy if parsed is None else [copy, plain_copy(parsed)]


def _defaults_of(code: CodeType, positional: tuple[str, ...]) -> dict[str, Any]:
    """Defaults belong to a function and not to its code, so those of a closure that is yet to be made are unknown."""
    function = holder_of(original(code))
    if function is None or not (function.__defaults__ or function.__kwdefaults__):
        return {}
    last_first = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict(last_first) | (function.__kwdefaults__ or {})

"""What one run of a handler was given."""

import inspect
import weakref
from collections.abc import Container
from itertools import count
from types import CodeType
from typing import Any, NamedTuple

from callsheet._json import Json, JsonObject, parse_or
from callsheet._observed import HandlerRun
from callsheet._watching.copies import is_a_frameworks_context, is_plain, plain_copy
from callsheet._watching.peeking import fields_of, is_record
from callsheet._watching.stand_ins import holder_of, original
from callsheet._wire.items import payload_of

RECEIVERS = ("self", "cls")
_MOST_FIELDS = 30
_NO_DATA = object()
_BLANKS: tuple[Json, ...] = (None, {}, "{}")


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

    def read_into(self, run: HandlerRun, code: CodeType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A stand-in passes on every argument, those that were left at their defaults too."""
        _, names, defaults = self._signatures.get(id(code)) or self._read_signature(code)
        given = {}
        for place, value in enumerate(args):
            given[names[place] if place < len(names) else f"*{place}"] = value
        given |= kwargs

        is_at_defaults = True
        for name, value in given.items():
            if type(value) is str and value[:1] != "{":  # Most are, and need no copy.
                run.arguments[name] = value
                is_blank = False
            else:
                copy = self._read_value(name, value, run)
                if copy is _NO_DATA:
                    continue
                run.arguments[name] = _with_its_json(copy)
                is_blank = copy in _BLANKS
            if not is_blank and (name not in defaults or value is not defaults[name]):
                is_at_defaults = False
        if is_at_defaults:
            run.is_at_defaults = bool(run.arguments or code.co_flags & inspect.CO_VARKEYWORDS)

    def _read_value(self, name: str, value: Any, run: HandlerRun) -> Any:
        """Its copy. Where it is an object, or the whole call, that is noted on the run."""
        if is_plain(value):
            return value
        if is_a_frameworks_context(value) and not self._is_a_call(fields_of(value)):
            return _NO_DATA
        is_data = name not in RECEIVERS or holds_arguments(value, self._argument_names)
        copy = plain_copy(value) if is_data else None
        if copy is None:
            run.objects += (self._number_of(value),)
            return _NO_DATA
        if isinstance(copy, dict) and self._is_a_call(copy):
            run.has_the_call = True
            return payload_of(copy)
        return copy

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

"""Writes converted arguments as Python source that makes them again."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from enum import Enum
from pathlib import Path
from typing import Any

from callsheet._fuzz.handler.deliveries import Converted
from callsheet._fuzz.handler.outputs import is_dataclass_instance, is_model
from callsheet._fuzz.handler.scope import Imports
from callsheet._json import JsonObject
from callsheet._python_source import is_name, literal
from callsheet._schema.signatures import open_signature


class Unspellable(Exception):
    """No source makes this value again, or it is the app's own and may be a secret."""


def spell_arguments(function: Callable[..., Any], converted: Converted, sent: JsonObject, imports: Imports) -> str:
    """What goes between the call's parentheses. Text that the model has not `sent` may be a secret, and is left out."""
    speller = _Speller(imports)
    parameters = open_signature(function).parameters
    try:
        bound = inspect.Signature(list(parameters.values())).bind(*converted.positional, **converted.keywords)
    except TypeError:
        raise Unspellable from None

    pieces = []
    for name, value in bound.arguments.items():
        parameter = parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            raise Unspellable
        if parameter.kind is parameter.VAR_KEYWORD:
            if not value.keys() <= sent.keys():
                raise Unspellable
            pieces.append(speller.keywords(value))
            continue
        is_named = parameter.kind is not parameter.POSITIONAL_ONLY
        if is_named and name not in sent and _is_default(value, parameter.default):
            continue
        # Pydantic AI spreads the fields of a lone model over the tool's arguments.
        is_spread = bool(sent) and len(parameters) == 1
        if name not in sent and not is_spread and not isinstance(value, int | float | Enum | None):
            raise Unspellable
        if is_named:
            pieces.append(speller.keywords({name: value}))
        else:
            pieces.append(speller.spell(value))
    return ", ".join(filter(None, pieces))


def _is_default(value: object, default: object) -> bool:
    return value is default or (type(value) is type(default) and value == default)


class _Speller:
    def __init__(self, imports: Imports) -> None:
        self._imports = imports

    def _name(self, kind: type) -> str:
        if not is_name(kind.__name__):
            raise Unspellable  # Such as `Page[Order]`, whose parts can't be found to import them.
        return self._imports.name_of_class(kind)

    def keywords(self, values: dict[str, Any]) -> str:
        if all(is_name(name) for name in values):
            return ", ".join(f"{name}={self.spell(value)}" for name, value in values.items())
        return f"**{self.spell(values)}"

    def spell(self, value: Any) -> str:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes):
            return literal(value)
        if kind in (list, tuple, set, frozenset, dict):
            return self._container(value)
        if isinstance(value, Enum):
            return self._member(value)
        if kind in (date, datetime, time, timedelta):
            return self._moment(value)
        if is_model(value):
            return self._model(value)
        if is_dataclass_instance(value):
            return self._dataclass(value)
        if isinstance(value, Path):
            return f"{self._name(Path)}({literal(str(value))})"
        # A UUID, a decimal, an address and a URL can each be made from their text.
        if _makes(lambda: kind(str(value)), value):
            return f"{self._name(kind)}({literal(str(value))})"
        raise Unspellable

    def _container(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.spell(key)}: {self.spell(child)}" for key, child in value.items()) + "}"
        items = [self.spell(item) for item in value]
        if isinstance(value, list) and all(item == literal(child) for item, child in zip(items, value, strict=True)):
            return literal(value)  # It shortens repetitions.
        if isinstance(value, list):
            return f"[{', '.join(items)}]"
        if isinstance(value, tuple):
            comma = "," if len(items) == 1 else ""
            return f"({', '.join(items)}{comma})"
        return f"{type(value).__name__}([{', '.join(sorted(items))}])"

    def _member(self, member: Enum) -> str:
        if is_name(member.name or ""):
            return f"{self._name(type(member))}.{member.name}"
        return f"{self._name(type(member))}({self.spell(member.value)})"

    def _moment(self, value: date | time | timedelta) -> str:
        name = self._name(type(value))
        if isinstance(value, timedelta):
            return name + repr(value).removeprefix("datetime.timedelta")
        return f"{name}.fromisoformat({value.isoformat()!r})"

    def _model(self, model: Any) -> str:
        kind = type(model)
        fields = {name: value for name, value in model if name in model.model_fields_set}
        if _makes(lambda: kind(**fields), model):
            return f"{self._name(kind)}({self.keywords(fields)})"
        # It takes aliases, or has a validator that would change the values a second time.
        if _makes(lambda: kind.model_construct(**fields), model):
            return f"{self._name(kind)}.model_construct({self.keywords(fields)})"
        raise Unspellable

    def _dataclass(self, instance: Any) -> str:
        kind = type(instance)
        fields = {}
        for field in dataclasses.fields(instance):
            value = getattr(instance, field.name)
            if field.init and not _is_default(value, field.default):
                fields[field.name] = value
        if _makes(lambda: kind(**fields), instance):
            return f"{self._name(kind)}({self.keywords(fields)})"
        raise Unspellable


def _makes(make: Callable[[], object], value: object) -> bool:
    with suppress(Exception):
        return bool(make() == value)
    return False

"""Whether a handler's result can be sent as a tool's output."""

import dataclasses
import json
import math
from typing import Any, NamedTuple

from callsheet._schema.values import is_text
from callsheet._wire.limits import MAX_TEXT

LONE_SURROGATE = "a lone surrogate"
TOO_LONG = f"more than the {MAX_TEXT:,} characters that the API accepts"


class Flaw(NamedTuple):
    what: str
    where: str = ""
    """A path into the result, as Python spells it."""


def flaw_in(result: object) -> Flaw | None:
    """Why `result` can't be sent, if it can't. Its values are not quoted, since they may be secrets."""
    try:
        flaw = _flaw_at(result, "", frozenset())
        if flaw is not None:
            return flaw
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=_plain)
    except RecursionError:
        return Flaw("nesting too deep for JSON")
    except ValueError:
        return Flaw("an integer with more digits than Python will print")
    if len(text) > MAX_TEXT:
        return Flaw(TOO_LONG)
    return None


def is_model(value: object) -> bool:
    return hasattr(type(value), "model_dump_json")


def is_dataclass_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _plain(value: Any) -> object:
    if is_model(value):
        return json.loads(value.model_dump_json())
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _flaw_at(value: Any, path: str, enclosing: frozenset[int]) -> Flaw | None:
    """`enclosing` holds the ids of the containers that `value` is inside."""
    if isinstance(value, str | int | float | None):
        return _flaw_in_scalar(value, path)
    if id(value) in enclosing:
        return Flaw("a circular reference", path)
    if is_model(value):
        return _flaw_in_model(value, path)

    if is_dataclass_instance(value):
        children = [(f".{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, list | tuple):
        children = [(f"[{index}]", child) for index, child in enumerate(value)]
    elif isinstance(value, dict):
        for key in value:
            if not isinstance(key, str | int | float | None) or _flaw_in_scalar(key, path):
                return Flaw(f"a key that JSON can't spell, of type {type(key).__name__}", path)
        children = [(f"[{key!r}]", child) for key, child in value.items()]
    else:
        return Flaw(f"a value of type {type(value).__name__}", path)

    enclosing |= {id(value)}
    for step, child in children:
        flaw = _flaw_at(child, path + step, enclosing)
        if flaw is not None:
            return flaw
    return None


def _flaw_in_scalar(value: str | int | float | None, path: str) -> Flaw | None:
    if isinstance(value, float) and math.isnan(value):
        return Flaw("NaN", path)
    if isinstance(value, float) and math.isinf(value):
        return Flaw("an infinity", path)
    if isinstance(value, str) and not is_text(value):
        return Flaw(LONE_SURROGATE, path)
    return None


def _flaw_in_model(model: Any, path: str) -> Flaw | None:
    try:
        model.model_dump_json()
    except Exception as error:
        return Flaw(f"a {type(model).__name__} that Pydantic can't serialise ({type(error).__name__})", path)
    return None

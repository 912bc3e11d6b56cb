"""Pieces of a failure's message: an error in a line, and Python source to be pasted into a test."""

import inspect
import keyword
import re
import sys
import unicodedata
from functools import partial
from itertools import groupby
from traceback import format_exception_only

from callsheet._json import Json, JsonObject
from callsheet._text import clip

_REPEATED = re.compile(r"(.{1,8}?)\1{19,}", re.DOTALL)


def literal(value: Json) -> str:
    """`repr`, but with long repetitions written as products."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        runs = [(item, len(list(run))) for item, run in groupby(map(literal, value))]
        if len(runs) == 1 and len(value) > 8:
            return f"[{runs[0][0]}] * {len(value)}"
        return "[" + ", ".join(item for item, count in runs for _ in range(count)) + "]"
    if isinstance(value, str) and len(value) > 40:
        pieces, end = [], 0
        for run in _REPEATED.finditer(value):
            pieces += [repr(value[end : run.start()]), f"{run[1]!r} * {len(run[0]) // len(run[1])}"]
            end = run.end()
        return " + ".join(piece for piece in [*pieces, repr(value[end:])] if piece != "''")
    if type(value) is int and (power := re.fullmatch(r"(-?)1(0{13,})", str(value))):
        return f"{power[1]}10**{len(power[2])}"
    return repr(value)


def keywords(arguments: JsonObject) -> str:
    if all(_is_name(name) for name in arguments):
        return ", ".join(f"{name}={literal(value)}" for name, value in arguments.items())
    return f"**{literal(arguments)}"


def name_of(function: object, otherwise: str) -> str:
    """What the test would call `function`, as far as that can be told."""
    name = getattr(function, "__name__", "")
    if isinstance(function, partial) or not _is_name(name):
        return otherwise
    if inspect.ismethod(function):
        holder = function.__self__
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(holder).__name__).lower()
        return f"{holder.__name__ if isinstance(holder, type) else snake_case}.{name}"
    return f"json.{name}" if getattr(function, "__module__", "") == "json" else name


def class_name(kind: type) -> str:
    return (
        kind.__name__
        if kind.__module__ not in sys.stdlib_module_names - {"builtins"}
        else f"{kind.__module__}.{kind.__name__}"
    )


def headline(error: BaseException) -> str:
    """The error's type and the start of its message, on one line."""
    lines = format_exception_only(error)
    line = next((line for line in lines if not line.startswith(" ")), lines[0])
    return clip(line.strip().partition("\n")[0], 200)


def _is_name(name: str) -> bool:
    # Python folds look-alike characters in a name, so such a key would arrive changed.
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.normalize("NFKC", name) == name

"""Prints values as Python source, for a failure's message to offer as something to paste."""

import keyword
import re
import unicodedata

from callsheet._json import Json, JsonObject, compact

# A piece of up to 8 characters that comes at least 20 times in a row.
_REPETITION = re.compile(r"(.{1,8}?)\1{19,}", re.DOTALL)
_LARGE_POWER_OF_TEN = re.compile(r"(?P<sign>-?)1(?P<zeros>0{13,})")
_LONGEST_PLAIN_LIST = 8
_LONGEST_PLAIN_STRING = 40


def literal(value: Json) -> str:
    """Like `repr`, but long repetitions are written as products: `'a' * 1000`, `[0] * 50`, `10**20`."""
    if isinstance(value, dict):
        pairs = [f"{literal(key)}: {literal(child)}" for key, child in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return _list_literal(value)
    if isinstance(value, str) and len(value) > _LONGEST_PLAIN_STRING:
        return _long_string_literal(value)
    if type(value) is int:
        power = _LARGE_POWER_OF_TEN.fullmatch(str(value))
        if power:
            return f"{power['sign']}10**{len(power['zeros'])}"
    return repr(value)


def _list_literal(values: list[Json]) -> str:
    items = [literal(value) for value in values]
    if len(items) > _LONGEST_PLAIN_LIST and len(set(items)) == 1:
        return f"[{items[0]}] * {len(items)}"
    return "[" + ", ".join(items) + "]"


def _long_string_literal(text: str) -> str:
    pieces = []
    end = 0
    for repetition in _REPETITION.finditer(text):
        if repetition.start() > end:
            pieces.append(repr(text[end : repetition.start()]))
        unit = repetition[1]
        times = len(repetition[0]) // len(unit)
        pieces.append(f"{unit!r} * {times}")
        end = repetition.end()
    if end < len(text):
        pieces.append(repr(text[end:]))
    return " + ".join(pieces)


def keywords(arguments: JsonObject) -> str:
    """What goes between a call's parentheses to pass `arguments`: `a=1, b=2`, or else `**{'not a name': 1}`."""
    if all(is_name(name) for name in arguments):
        return ", ".join(f"{name}={literal(value)}" for name, value in arguments.items())
    return f"**{literal(arguments)}"


def is_name(name: str) -> bool:
    """Whether `name` can be written as a name in Python source, and still be the same string."""
    if not name.isidentifier() or keyword.iskeyword(name):
        return False
    # Python folds look-alike characters in a name, so such a key would arrive changed.
    return unicodedata.normalize("NFKC", name) == name


def sketch(value: Json) -> str:
    """A JSON value in double quotes, where `...` as a key or a value stands for what stays as it is."""
    if value is ...:
        return "..."
    if isinstance(value, dict):
        pairs = [_sketch_pair(key, child) for key, child in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(sketch(item) for item in value) + "]"
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"'
    return repr(value)


def _sketch_pair(key: Json, value: Json) -> str:
    if key is ...:
        return "..."
    return f"{sketch(key)}: {sketch(value)}"


def string_or_pattern(value: str | re.Pattern[str]) -> str:
    """A string in double quotes, or a pattern as its call of `re.compile`. The result is safe to print."""
    if isinstance(value, str):
        source = compact(value)
    else:
        source = _compile_call(value)
    if source.isprintable():
        return source
    return ascii(value)


def _compile_call(pattern: re.Pattern[str]) -> str:
    # Every pattern on text has the flag UNICODE without asking for it.
    flags = re.RegexFlag(pattern.flags) & ~re.UNICODE
    text = pattern.pattern
    can_be_raw = "\\" in text and '"' not in text and text.isprintable() and not text.endswith("\\")
    source = f'r"{text}"' if can_be_raw else repr(text)
    return f"re.compile({source}, {flags!r})" if flags else f"re.compile({source})"

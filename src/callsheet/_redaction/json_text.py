"""Changing JSON values, and text that spells them, while leaving the rest as it was."""

import re
from collections.abc import Callable, Iterator

from callsheet._json import Json, JsonObject, compact, parse_or
from callsheet._redaction.opaque import Span

_START = re.compile(r"\s*+[\[{]")
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{}:,]++')


def parse_container(text: str) -> list[Json] | JsonObject | None:
    """The object or list that `text` spells, if any."""
    if not _START.match(text):
        return None
    value: list[Json] | JsonObject | None = parse_or(text)
    return value


def changed_list(values: list[Json], change: Callable[[int, Json], Json]) -> list[Json]:
    """The list with each element changed. Where none is, it is the same list, which saves a copy."""
    changed = [change(index, value) for index, value in enumerate(values)]
    return values if changed == values else changed


def changed_object(fields: JsonObject, change: Callable[[str, Json], Json]) -> JsonObject:
    """As `changed_list`, for an object."""
    changed = {key: change(key, value) for key, value in fields.items()}
    return fields if changed == fields else changed


def changed_scalars(value: Json, change: Callable[[Json], Json]) -> Json:
    """The value with every key, string and number changed."""
    if isinstance(value, list):
        return [changed_scalars(child, change) for child in value]
    if isinstance(value, dict):
        return {change(key): changed_scalars(child, change) for key, child in value.items()}
    return change(value)


def respell(text: str, before: Json, after: Json) -> str:
    """`text`, which spells `before`, made to spell `after`. Spacing and escapes stay, unless the shape changed."""
    if after == before:
        return text
    pairs = zip(_scalars(before), _scalars(after), strict=False)

    def spelling(found: re.Match[str]) -> str:
        old, new = next(pairs, (None, None))
        return found[0] if old == new else compact(new)

    respelt = _SCALAR.sub(spelling, text)
    return respelt if parse_or(respelt) == after else compact(after)


def number_spans(text: str) -> Iterator[Span]:
    """Where JSON text has its numbers."""
    for found in _SCALAR.finditer(text):
        if found[0][0] in "-0123456789":
            yield found.span()


def _scalars(value: Json) -> Iterator[Json]:
    if isinstance(value, list):
        for child in value:
            yield from _scalars(child)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield key
            yield from _scalars(child)
    else:
        yield value

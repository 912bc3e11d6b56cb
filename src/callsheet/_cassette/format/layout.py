"""A cassette's document as text that suits a diff: one item, tool or event to a line."""

from collections.abc import Callable, Iterable

from callsheet._cassette.format.common import SHARED_LISTS
from callsheet._json import Json, JsonObject, compact


def lay_out(document: JsonObject) -> str:
    def field(key: str, value: Json) -> str:
        return _block("[]", 0, map(_exchange, value)) if key == "exchanges" else compact(value)

    return _object(document, 0, field) + "\n"


def _exchange(stored: JsonObject) -> str:
    def field(key: str, value: Json) -> str:
        if key in ("request", "response") and isinstance(value, dict):
            return _object(value, 2, _body_field)
        return _block("[]", 2, map(compact, value)) if key == "events" else compact(value)

    return _object(stored, 1, field)


def _body_field(key: str, value: Json) -> str:
    return _block("[]", 3, map(compact, value)) if key in SHARED_LISTS and isinstance(value, list) else compact(value)


def _object(value: JsonObject, depth: int, field: Callable[[str, Json], str]) -> str:
    return _block("{}", depth, (f"{compact(key)}: {field(key, child)}" for key, child in value.items()))


def _block(brackets: str, depth: int, lines: Iterable[str]) -> str:
    inside = ",\n".join(" " * (depth + 1) + line for line in lines)
    return f"{brackets[0]}\n{inside}\n{' ' * depth}{brackets[1]}" if inside else brackets

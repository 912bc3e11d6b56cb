"""A cassette's document as text that suits a diff: one item, tool or event to a line."""

from collections.abc import Callable, Iterable

from callsheet._cassette.format.common import SHARED_LISTS
from callsheet._json import Json, JsonObject, compact


def lay_out(document: JsonObject) -> str:
    return _object(document, 0, _document_field) + "\n"


def _document_field(key: str, value: Json) -> str:
    if key == "exchanges":
        return _bracketed("[]", 0, (_object(exchange, 1, _exchange_field) for exchange in value))
    return compact(value)


def _exchange_field(key: str, value: Json) -> str:
    if key in ("request", "response") and isinstance(value, dict):
        return _object(value, 2, _body_field)
    if key == "events":
        return _bracketed("[]", 2, map(compact, value))
    return compact(value)


def _body_field(key: str, value: Json) -> str:
    if key in SHARED_LISTS and isinstance(value, list):
        return _bracketed("[]", 3, map(compact, value))
    return compact(value)


def _object(value: JsonObject, depth: int, spell_field: Callable[[str, Json], str]) -> str:
    lines = (f"{compact(key)}: {spell_field(key, child)}" for key, child in value.items())
    return _bracketed("{}", depth, lines)


def _bracketed(brackets: str, depth: int, lines: Iterable[str]) -> str:
    indent = " " * depth
    inside = ",\n".join(f"{indent} {line}" for line in lines)
    if not inside:
        return brackets
    opening, closing = brackets[0], brackets[1]
    return f"{opening}\n{inside}\n{indent}{closing}"

"""Request bodies from their bytes, parsing only what an earlier request did not already say."""

import json
import re
from collections import deque
from typing import NamedTuple

from callsheet._exchange import Items, Pool, Request
from callsheet._json import Json, JsonObject, parse_or, too_deep
from callsheet._wire.endpoints import endpoint_of

_CONVERSATIONS = 128  # More than this at once are still parsed right, but in full.
_SPACE = re.compile(r"[ \t\r\n]*")
_scan = json.JSONDecoder().raw_decode


class _Tip(NamedTuple):
    """The last request of a conversation, split after its last input item."""

    start: bytes
    before: JsonObject
    items: Items
    end: str
    fields: JsonObject


class RequestParser:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._tips: deque[_Tip] = deque(maxlen=_CONVERSATIONS)

    def parse(self, method: str, url: str, content: bytes) -> Request:
        if not content:
            return Request(method, url)
        if endpoint_of(url):
            try:
                tip = self._advance(content)
                return Request(method, url, tip.fields, tip.items)
            except (ValueError, RecursionError):
                pass  # No object with an `input` list.
        body = parse_or(content)
        if body is None or type(body) in (int, float):  # As numbers, the texts 3.10 and 3.1 would be equal.
            return Request(method, url, body, raw=content)
        return self._pool.request(method, url, body)

    def _advance(self, content: bytes) -> _Tip:
        index = next((index for index, tip in enumerate(self._tips) if content.startswith(tip.start)), None)
        if index is None:
            text = content.decode()
            before, position = _fields_before_input(text)
            last = _Tip(b"", self._pool.fields(before), self._pool.empty, "", {})
        else:
            last, position = self._tips[index], 0
            text = content[len(last.start) :].decode()
        added, position = _more_items(text, position, first=not last.items.length)
        end = text[position:]
        fields = last.fields if end == last.end else last.before | self._pool.fields(_fields_after_input(end))
        start = content[: len(content) - len(end.encode())]
        tip = _Tip(start, last.before, self._pool.extend(last.items, added), end, fields)
        if index is not None:
            del self._tips[index]
        if tip.items.length:
            self._tips.appendleft(tip)
        return tip


def _skip(text: str, position: int, mark: str = "") -> int:
    """The position after any space, then `mark`, then any space."""
    position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
    if not text.startswith(mark, position):
        raise ValueError(f"expected {mark}")
    return _skip(text, position + 1) if mark else position


def _value(text: str, position: int) -> tuple[Json, int]:
    value, end = _scan(text, position)
    if too_deep(value, text[position:end]):
        raise ValueError("nested too deeply")
    return value, end


def _fields_before_input(text: str) -> tuple[JsonObject, int]:
    fields: JsonObject = {}
    position = _skip(text, 0, "{")
    while True:
        key, position = _scan(text, position)
        position = _skip(text, position, ":")
        if not isinstance(key, str):
            raise ValueError("expected a key")
        if key == "input":
            return fields, _skip(text, position, "[")
        fields[key], position = _value(text, position)
        position = _skip(text, position, ",")


def _more_items(text: str, position: int, *, first: bool) -> tuple[list[Json], int]:
    items: list[Json] = []
    while not text.startswith("]", _skip(text, position)):
        item, position = _value(text, position if first and not items else _skip(text, position, ","))
        items.append(item)
    return items, position


def _fields_after_input(end: str) -> JsonObject:
    # A stand-in for `input` makes the rest a whole object, and shows whether a second `input` replaces it.
    fields = parse_or('{"input":["stand-in"' + end)
    if not isinstance(fields, dict) or fields.pop("input") != ["stand-in"]:
        raise ValueError("expected the rest of an object")
    return fields

"""Request bodies from their bytes, parsing only what an earlier request did not already say.

Each request of a loop repeats the last one's `input`, byte for byte, and adds to it:

    {"model": "m", "input": [A, B], "tools": [...]}
    {"model": "m", "input": [A, B, C, D], "tools": [...]}

So the parser keeps each conversation's last request, split after its last item. A request that starts with the same
bytes needs only C and D parsed, and the fields after `input` only if their text has changed.
"""

import json
import re
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from callsheet._exchange import Items, Pool, Request
from callsheet._json import LONGEST_CACHED, Json, JsonObject, parse_or, too_deep
from callsheet._wire.endpoints import endpoint_of

_CONVERSATIONS = 128  # More than this at once are still parsed right, but in full.
_SPACE = re.compile(r"[ \t\r\n]*")
_scan = json.JSONDecoder().raw_decode


class _Tip(NamedTuple):
    """The last request of a conversation, split after its last input item."""

    start: memoryview
    """The body up to the end of its last item. It is a view, since a copy would cost the length of the conversation."""
    before: JsonObject
    """The fields that come before `input`."""
    items: Items
    end: bytes
    """The rest of the body, from the bracket that closes `input`."""
    fields: JsonObject
    """All the fields but `input`."""


class RequestParser:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._tips: deque[_Tip] = deque(maxlen=_CONVERSATIONS)
        self._last_tools: tuple[str, list[Json]] = ("[]", [])
        """Their text, and their value."""

    def parse(self, method: str, url: str, content: bytes) -> Request:
        if not content:
            return Request(method, url)
        if endpoint_of(url):
            try:
                tip = self._advance(content)
                return Request(method, url, tip.fields, tip.items)
            except (ValueError, RecursionError):
                pass  # The body is not an object with an `input` list, so it is parsed whole below.
        body = parse_or(content)
        if body is None or type(body) in (int, float):  # As numbers, the texts 3.10 and 3.1 would be equal.
            return Request(method, url, body, raw=content)
        return self._pool.request(method, url, body)

    def _advance(self, content: bytes) -> _Tip:
        """Parse `content` on from the request that it continues, if any, and keep it in that one's place."""
        index = self._continued_by(content)
        if index is None:
            text = content.decode()
            before, position = self._fields_before_input(text)
            empty = _Tip(memoryview(b""), before, self._pool.empty, end=b"", fields={})
            tip = self._with_rest(empty, content, text, position)
        else:
            last = self._tips[index]
            tip = self._with_items(last, content) or self._with_rest(last, content, content[len(last.start) :].decode())
            del self._tips[index]
        if tip.items.length:
            self._tips.appendleft(tip)
        return tip

    def _with_items(self, last: _Tip, content: bytes) -> _Tip | None:
        """The usual case, in one call of the JSON parser. None unless `content` is `last` with more items."""
        if not content.endswith(last.end, len(last.start)):
            return None
        start = memoryview(content)[: -len(last.end)]
        added = content[len(last.start) : len(start)]
        text = f"[[]{added.decode()}]"  # The inner list stands in for the earlier items.
        try:
            items, end = _value(text, 0)
        except ValueError:
            return None
        if end < len(text):
            return None
        return _Tip(start, last.before, self._pool.extend(last.items, items[1:]), last.end, last.fields)

    def _with_rest(self, last: _Tip, content: bytes, text: str, position: int = 0) -> _Tip:
        """From `position` on, `text` is what `content` has after the items of `last`."""
        added, position = _more_items(text, position, first=last.items.length == 0)
        fields = self._pool.fields(last.before | _fields_after_input(text[position:]))
        end = text[position:].encode()
        return _Tip(memoryview(content)[: -len(end)], last.before, self._pool.extend(last.items, added), end, fields)

    def _fields_before_input(self, text: str) -> tuple[JsonObject, int]:
        fields: JsonObject = {}
        position = _skip(text, 0, "{")
        while True:
            key, position = _scan(text, position)
            position = _skip(text, position, ":")
            if not isinstance(key, str):
                raise ValueError("expected a key")
            if key == "input":
                return fields, _skip(text, position, "[")
            fields[key], position = self._tools_at(text, position) if key == "tools" else _value(text, position)
            position = _skip(text, position, ",")

    def _tools_at(self, text: str, position: int) -> tuple[Json, int]:
        """A request that chains on a response continues no earlier one, but it repeats the tools."""
        spelling, tools = self._last_tools
        if text.startswith(spelling, position):
            return tools, position + len(spelling)
        value, end = _value(text, position)
        if isinstance(value, list):
            self._last_tools = text[position:end], value
        return value, end

    def _continued_by(self, content: bytes) -> int | None:
        for index, tip in enumerate(self._tips):
            if content.startswith(tip.start):
                return index
        return None


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space  # The pattern also matches no space at all.
    return space.end()


def _skip(text: str, position: int, mark: str) -> int:
    """The position after any space, then `mark`, then any space."""
    position = _skip_space(text, position)
    if not text.startswith(mark, position):
        raise ValueError(f"expected {mark}")
    return _skip_space(text, position + len(mark))


def _value(text: str, position: int) -> tuple[Json, int]:
    value, end = _scan(text, position)
    if too_deep(value, text[position:end]):
        raise ValueError("nested too deeply")
    return value, end


def _more_items(text: str, position: int, *, first: bool) -> tuple[list[Json], int]:
    """The items up to the end of the list, and where the last one ends. `first` says that none came before."""
    items: list[Json] = []
    needs_comma = not first
    while not text.startswith("]", _skip_space(text, position)):
        if needs_comma:
            position = _skip(text, position, ",")
        item, position = _value(text, position)
        items.append(item)
        needs_comma = True
    return items, position


def _fields_after_input(end: str) -> JsonObject:
    """A suite sends the same tools in test after test, and a fuzzer in run after run. They are parsed once."""
    return _parse_end_once(end) if len(end) <= LONGEST_CACHED else _parse_end(end)


def _parse_end(end: str) -> JsonObject:
    # A stand-in for `input` makes the rest a whole object, and shows whether a second `input` replaces it.
    fields = parse_or('{"input":["stand-in"' + end)
    if not isinstance(fields, dict) or fields.pop("input") != ["stand-in"]:
        raise ValueError("expected the rest of an object")
    return fields


_parse_end_once = lru_cache(maxsize=8)(_parse_end)

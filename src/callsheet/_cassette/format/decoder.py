"""A cassette's JSON document to its recording."""

import re
from base64 import b64decode
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from callsheet._cassette.format.common import BARE, EACH, LIKE, SHARED_LISTS, VERSION, WITHOUT, OwnApp, Recording
from callsheet._errors import CassetteError
from callsheet._exchange import Items, Pool, RawExchange, Reply, Request
from callsheet._json import Json, JsonObject, without_point
from callsheet._origins.stopwatch import Stamp
from callsheet._wire.events import BareEvent, Frame
from callsheet._wire.websocket import SOCKET_METHOD

# References let a small file stand for long lists.
MAX_LIST = 100_000
MAX_ELEMENTS = 10_000_000

_LIST_REFERENCE = re.compile(r"(?P<list>\d+\.(?:request|response)\.[a-z]+)(?:\[(?P<start>\d+)(?::(?P<stop>\d+))?\])?")
_PART_STEP = re.compile(r"\.([a-z_]+)|\[(\d+)\]")

_YEARS = range(100, 9900)
_LONGEST_RUN = 10**9  # seconds

T = TypeVar("T")


def decode(document: Json, path: Path, pool: Pool | None = None) -> Recording:
    if not isinstance(document, dict) or "callsheet" not in document:
        raise CassetteError(
            f'{path}: this is not a callsheet cassette: it has no "callsheet" version. '
            "`callsheet import` converts vcrpy and HAR files."
        )
    version = document["callsheet"]
    if type(version) not in (int, float) or version < 1 or version % 1 != 0:
        raise CassetteError(f'{path}: the cassette is damaged: "callsheet" should be the number of its format')
    if version > VERSION:
        raise CassetteError(
            f"{path}: this cassette has the newer format {version}, and this callsheet reads up to {VERSION}. "
            "Upgrade callsheet."
        )
    decoder = _Decoder(pool or Pool())
    exchanges: list[RawExchange] = []
    place = "the cassette"
    try:
        recorded_at = datetime.fromisoformat(_field(document, "recorded_at", str))
        for number, stored in enumerate(_field(document, "exchanges", list), 1):
            place = f"exchange {number}"
            exchanges.append(decoder.exchange(_typed(stored, dict, "it")))
        place = "the cassette"
        order = _order(document, len(exchanges))
        own_apps = tuple(map(_own_app, _optional(document, "own_apps", list) or ()))
        made = _made(_optional(document, "made", dict) or {})
    except ValueError as error:
        raise CassetteError(f"{path}: {place} is damaged: {error}") from None
    recorded_at = recorded_at.replace(tzinfo=recorded_at.tzinfo or UTC)
    return Recording(tuple(exchanges), recorded_at, order, own_apps, int(version), made)


def _order(document: JsonObject, exchanges: int) -> tuple[int, ...]:
    order = tuple(_typed(step, int, 'each of "order"') for step in _optional(document, "order", list) or ())
    expected = [number for number in range(-exchanges, exchanges + 1) if number]
    if order and sorted(order) != expected:
        raise ValueError(f'"order" should hold each number from 1 to {exchanges} and its negative, or be left out')
    return order


def _own_app(stored: Json) -> OwnApp:
    stored = _typed(stored, dict, 'each of "own_apps"')
    routes = tuple(_typed(route, str, 'each of "routes"') for route in _field(stored, "routes", list))
    return OwnApp(routes, _field(stored, "after", int), bool(_optional(stored, "gateway", bool)))


def _made(stored: JsonObject) -> dict[str, list[str]]:
    return {kind: [_typed(value, str, f'each of "{kind}"') for value in _field(stored, kind, list)] for kind in stored}


def _stamp(stored: list[Json] | None) -> Stamp | None:
    match stored:
        case None:
            return None
        case [str(text), int() | float() as into_block, int() | float() as into_process]:
            at = datetime.fromisoformat(text)
            offset = at.utcoffset()
            is_plausible = at.year in _YEARS and 0 <= into_block <= _LONGEST_RUN and 0 <= into_process <= _LONGEST_RUN
            if offset is not None and is_plausible:
                return Stamp(at.timestamp(), int(offset.total_seconds()), into_block, into_process)
    raise ValueError('"sent" should be a time with its offset from UTC, and two numbers of seconds')


def _arrivals(runs: list[Json] | None, events: int) -> tuple[int, ...]:
    if not runs:
        return ()
    lists = [_typed(run, list, 'each of "arrivals"') for run in runs]
    pairs = [[_typed(number, int, 'each number in "arrivals"') for number in run] for run in lists]
    if any(len(pair) != 2 or min(pair) < 0 for pair in pairs) or sum(count for _, count in pairs) != events:
        raise ValueError(f'"arrivals" should hold runs, each as [first, count], for {events} events, or be left out')
    return tuple(number for first, count in pairs for number in range(first, first + count))


_KINDS = {dict: "an object", list: "a list", str: "a string", int: "an integer", bool: "true or false"}


def _typed(value: Json, kind: type[T], name: str) -> T:
    if kind is int:
        value = without_point(value)
    if type(value) is not kind:
        raise ValueError(f"{name} should be {_KINDS[kind]}")
    return value


def _field(stored: JsonObject, key: str, kind: type[T]) -> T:
    value = stored.get(key)
    if type(value) is kind:
        return value
    return _typed(value, kind, f'"{key}"')


def _optional(stored: JsonObject, key: str, kind: type[T]) -> T | None:
    value = stored.get(key)
    if value is None or type(value) is kind:
        return value
    return _field(stored, key, kind)


def _raw(stored: JsonObject, side: str) -> bytes | None:
    text = _optional(stored, f"{side}_text", str)
    if text is not None:
        return text.encode()
    encoded = _optional(stored, f"{side}_base64", str)
    if encoded is not None:
        return b64decode(encoded, validate=True)
    return None


def _has_marks(stored: JsonObject) -> bool:
    """Whether a key may start with `@`. Most objects are written whole, and this is the quickest way to tell."""
    return "@" in "".join(stored)


def _patched(base: Json, stored: JsonObject) -> JsonObject:
    """The object that `stored` stands for, where `base` is what its `@like` names."""
    if not _has_marks(stored):
        return stored.copy()
    value = _typed(base, dict, f"what {LIKE} names").copy()
    for key in _optional(stored, WITHOUT, list) or ():
        value.pop(_typed(key, str, f"each of {WITHOUT}"), None)
    for key, child in stored.items():
        if key[:1] != "@":
            value[key] = child
        elif key not in (LIKE, WITHOUT):
            if not key.startswith("@@"):
                raise ValueError(f"the key {key!r} is unknown")
            value[key[1:]] = child
    return value


def _nothing_at(reference: object) -> ValueError:
    return ValueError(f"the reference {reference!r:.80} names nothing before it")


class _Decoder:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._bodies: dict[str, JsonObject] = {}
        self._lists: dict[str, list[Json] | Items] = {}
        self._elements = 0

    def exchange(self, stored: JsonObject) -> RawExchange:
        number = _field(stored, "exchange", int)
        sent = self._request(number, stored)
        reply = self._reply(number, stored)
        in_teardown = bool(_optional(stored, "teardown", bool))
        return RawExchange(sent, reply, in_teardown, _stamp(_optional(stored, "sent", list)))

    def _request(self, number: int, stored: JsonObject) -> Request:
        method = _field(stored, "method", str).upper()
        url = _field(stored, "url", str)
        urlsplit(url)  # Refuses a malformed URL here, where the message can name the file.
        fields = stored.get("request")
        items = None
        if isinstance(fields, dict):
            fields = self._body(f"{number}.request", fields)
            if isinstance(fields.get("input"), Items):
                items = fields.pop("input")
            shared = self._pool.fields(fields)
            fields.update(shared)  # A later request that is like this one then inherits what is shared already.
            fields = shared
        connection = _field(stored, "connection", int) if method == SOCKET_METHOD else None
        return Request(method, url, fields, items, _raw(stored, "request"), connection)

    def _reply(self, number: int, stored: JsonObject) -> Reply:
        response = _optional(stored, "response", dict)
        if response is not None:
            response = self._body(f"{number}.response", response)
        headers = _optional(stored, "headers", dict) or {}
        events = None
        if "events" in stored:
            events = _frames(stored, f"{number}.response", response)
        return Reply(
            status=_optional(stored, "status", int),
            headers={name.lower(): _typed(value, str, "a header") for name, value in headers.items()},
            body=response,
            events=events,
            raw=_raw(stored, "response"),
            error=_optional(stored, "error", str),
            error_text=_optional(stored, "error_text", str),
            closed_early=bool(_optional(stored, "closed_early", bool)),
            reason=_optional(stored, "reason", str),
            encoding=_optional(stored, "encoding", str),
            exception=_optional(stored, "exception", dict),
            deadline=_optional(stored, "deadline", int),
            is_stale=bool(_optional(stored, "stale", bool)),
            close_code=_optional(stored, "close_code", int),
            arrivals=_arrivals(_optional(stored, "arrivals", list), len(events or ())),
        )

    def _body(self, name: str, stored: JsonObject) -> JsonObject:
        base: JsonObject = {}
        if LIKE in stored:
            reference = _field(stored, LIKE, str)
            if reference not in self._bodies:
                raise _nothing_at(reference)
            base = self._bodies[reference]
        body = _patched(base, stored)
        if isinstance(body.get("input"), list) and "input" not in stored:
            del body["input"]  # That list is never inherited.
        # In a fixed order, since a list may refer to another of this body and a formatter may sort the keys.
        for key in SHARED_LISTS:
            entries = stored.get(key)
            if not isinstance(entries, list):
                continue
            if key == "input" and name.endswith("request"):
                body[key] = self._input(entries)
            else:
                body[key] = self._list(entries)
            self._lists[f"{name}.{key}"] = body[key]
        self._bodies[name] = body
        return body

    def _input(self, entries: list[Json]) -> Items:
        """Like `_list`, but goes on from the earlier input that it starts with, at no cost for that part."""
        start = self._pool.empty
        if entries and isinstance(entries[0], str):
            earlier, first, stop = self._span(entries[0])
            if isinstance(earlier, Items) and first == 0:
                start, entries = _cut(earlier, stop), entries[1:]
        return self._pool.extend(start, self._list(entries, room=MAX_LIST - start.length))

    def _list(self, entries: list[Json], room: int = MAX_LIST) -> list[Json]:
        elements: list[Json] = []
        for entry in entries:
            if isinstance(entry, str):
                elements += self._slice(entry)
            elif isinstance(entry, dict):
                elements.append(self._element(entry))
            else:
                elements += _typed(entry, list, "an entry that is no object or reference")
            if len(elements) > room:
                raise ValueError(f"a list is past the limit of {MAX_LIST:,} items")
        self._elements += len(elements)
        if self._elements > MAX_ELEMENTS:
            raise ValueError(f"the lists are past the limit of {MAX_ELEMENTS:,} items in all")
        return elements

    def _element(self, entry: JsonObject) -> JsonObject:
        if LIKE not in entry:
            return _patched({}, entry)
        named = self._slice(_field(entry, LIKE, str))
        return _patched(next(iter(named), None), entry)

    def _slice(self, reference: str) -> list[Json]:
        earlier, start, stop = self._span(reference)
        if isinstance(earlier, Items):
            return _cut(earlier, stop).to_list(start)
        return earlier[start:stop]

    def _span(self, reference: str) -> tuple[list[Json] | Items, int, int]:
        """The list that a reference names, and where in it the reference starts and stops."""
        found = _LIST_REFERENCE.fullmatch(reference)
        if found is None or found["list"] not in self._lists:
            raise _nothing_at(reference)
        earlier = self._lists[found["list"]]
        length = earlier.length if isinstance(earlier, Items) else len(earlier)
        if found["stop"]:
            start, stop = int(found["start"]), int(found["stop"])
        elif found["start"]:
            start = int(found["start"])
            stop = start + 1
        else:
            start, stop = 0, length
        if not start <= stop <= length:
            raise _nothing_at(reference)
        return earlier, start, stop


def _cut(items: Items, length: int) -> Items:
    while items.parent and items.length > length:
        items = items.parent
    return items


def _frames(stored: JsonObject, name: str, response: JsonObject | None) -> tuple[Frame, ...]:
    number = _optional(stored, "first_sequence_number", int)
    frames: list[Frame] = []
    for row in _field(stored, "events", list):
        if isinstance(row, str):
            frames.append(row)
            continue
        events = _events_of_row(row, name, response)
        if number is not None:
            for event in events:
                event["sequence_number"] = number
                number += 1
        frames += events
    return tuple(frames)


def _events_of_row(stored: Json, name: str, response: JsonObject | None) -> list[JsonObject]:
    event = _typed(stored, dict, "an event").copy()
    each = event.pop(EACH, {})
    is_bare = event.pop(BARE, False)
    if _has_marks(event):
        event = _patched({}, event)
    if not is_bare:
        _field(event, "type", str)
    for key, value in event.items():
        if type(value) is dict:
            event[key] = _event_field(value, name, response)
    if is_bare:
        event = BareEvent(event)
    if each == {}:
        return [event]
    return _one_for_each(event, _typed(each, dict, EACH))


def _one_for_each(common: JsonObject, columns: JsonObject) -> list[JsonObject]:
    count = max(len(_typed(column, list, f"each of {EACH}")) for column in columns.values())
    make_event = type(common)
    events = [make_event(common) for _ in range(count)]
    for key, column in columns.items():
        for event, value in zip(events, column, strict=True):
            event[key] = value
    return events


def _event_field(stored: JsonObject, name: str, response: Json) -> Json:
    """A field of an event, which may refer to a place in its own exchange's response."""
    if LIKE not in stored:
        return _patched({}, stored)
    reference = _field(stored, LIKE, str)
    value: Json = response
    if response is None or not reference.startswith(name):
        raise _nothing_at(reference)
    try:
        for step in _steps_of(reference[len(name) :]):
            value = value[step]
    except (LookupError, TypeError):
        raise _nothing_at(reference) from None
    if len(stored) == 1:
        return value  # With no change beside it, it may name a value of any kind.
    return _patched(value, stored)


@lru_cache(maxsize=256)
def _steps_of(place: str) -> tuple[str | int, ...]:
    """The keys and indexes in a place such as `.output[1].arguments`."""
    return tuple(key or int(index) for key, index in _PART_STEP.findall(place))

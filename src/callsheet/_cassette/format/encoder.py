"""A recording to the JSON document that stores each of its items once."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

from callsheet._cassette.format.changes import identity_of, shorter_form, shortest_form
from callsheet._cassette.format.common import SHARED_LISTS, VERSION, OwnApp, Recording
from callsheet._cassette.format.stream_rows import stream_fields
from callsheet._exchange import Items, Pool, RawExchange, Reply, Request, without_input_list
from callsheet._json import Json, JsonObject, text_at
from callsheet._origins.stopwatch import Stamp


def encode(recording: Recording) -> JsonObject:
    encoder = _Encoder()
    models = {text_at(exchange.reply.body, "model") for exchange in recording.exchanges}
    has_sockets = any(exchange.sent.connection for exchange in recording.exchanges)
    document: JsonObject = {
        "callsheet": VERSION if has_sockets else recording.version,
        "recorded_at": recording.recorded_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "models": sorted(model for model in models if model is not None),
    }
    if recording.own_apps:
        document["own_apps"] = list(map(_own_app, recording.own_apps))
    if recording.order:
        document["order"] = list(recording.order)
    if recording.made:
        document["made"] = dict(recording.made)
    numbered = enumerate(recording.exchanges, 1)
    document["exchanges"] = [encoder.exchange(number, exchange) for number, exchange in numbered]
    return document


def _own_app(app: OwnApp) -> JsonObject:
    stored: JsonObject = {"routes": list(app.routes), "after": app.after}
    if app.is_gateway:
        stored["gateway"] = True
    return stored


def _stamp(stamp: Stamp) -> list[Json]:
    at = datetime.fromtimestamp(stamp.at, timezone(timedelta(seconds=stamp.utc_offset)))
    # Each is rounded down. A clock that was set to midnight must not seem to have begun the day before.
    return [at.isoformat(timespec="milliseconds"), int(stamp.into_block * 1000) / 1000, int(stamp.into_process)]


@dataclass
class _StoredList:
    """The elements of a list that has been written, from `offset` on."""

    name: str
    offset: int
    elements: list[Json]

    def reference(self, start: int, stop: int) -> str:
        if self.offset == 0 and stop - start == len(self.elements):
            return self.name
        return f"{self.name}[{self.offset + start}:{self.offset + stop}]"


class _Encoder:
    """Writes the exchanges in order, and remembers where each thing was written so that the next can refer to it."""

    def __init__(self) -> None:
        self._pool = Pool()
        self._inputs: dict[Items, tuple[str, int]] = {}
        """For each start of an input: the first input that had it, and the length of that."""
        self._places: dict[int, tuple[_StoredList, int]] = {}
        """For each element, by its `id`: the last list that had it, and its index there."""
        self._namesakes: dict[tuple[str, ...], tuple[str, JsonObject]] = {}
        """For each identity: the last item or tool that had it."""
        self._holders: dict[tuple[str, str, int], tuple[str, JsonObject]] = {}
        """For each side, key and value: the last body that had that field."""

    def exchange(self, number: int, exchange: RawExchange) -> JsonObject:
        stored: JsonObject = {"exchange": number, "method": exchange.method, "url": exchange.url}
        stored |= _those_given(connection=exchange.sent.connection)
        if exchange.in_teardown:
            stored["teardown"] = True
        if exchange.reply.is_stale:
            stored["stale"] = True
        if exchange.stamp:
            stored["sent"] = _stamp(exchange.stamp)
        return stored | self._request(number, exchange.sent) | self._reply(number, exchange.reply)

    def _request(self, number: int, sent: Request) -> JsonObject:
        stored: JsonObject = {}
        if isinstance(sent.fields, dict):
            stored["request"] = self._body(number, "request", sent.fields)
            if sent.input_list is not None:
                stored["request"]["input"] = self._input(f"{number}.request.input", sent.input_list)
        elif sent.fields is not None:
            stored["request"] = sent.fields
        return stored | _raw("request", sent.raw)

    def _reply(self, number: int, reply: Reply) -> JsonObject:
        stored: JsonObject = {"status": reply.status}
        stored |= _those_given(reason=reply.reason, encoding=reply.encoding)
        if reply.headers:
            stored["headers"] = dict(sorted(reply.headers.items()))
        if reply.body is not None:
            stored["response"] = self._body(number, "response", reply.body)
        stored |= _raw("response", reply.raw)
        if reply.events is not None:
            stored |= stream_fields(f"{number}.response", reply.body or {}, reply.events)
        stored |= _those_given(error=reply.error, error_text=reply.error_text)
        stored |= _those_given(exception=reply.exception, deadline=reply.deadline, close_code=reply.close_code)
        if reply.arrivals:
            stored["arrivals"] = _as_runs(reply.arrivals)
        if reply.closed_early:
            stored["closed_early"] = True
        return stored

    def _body(self, number: int, side: str, body: JsonObject) -> JsonObject:
        """The fields that differ from the most similar earlier body on the same side."""
        name = f"{number}.{side}"
        body = {key: self._pool.share(value) for key, value in body.items()}
        inheritable = without_input_list(body)

        similar_bodies = {}
        for key, value in inheritable.items():
            field = (side, key, id(value))
            if field in self._holders:
                reference, base = self._holders[field]
                similar_bodies[reference] = base
            self._holders[field] = name, inheritable

        stored = shortest_form(body, similar_bodies.items())
        for key in SHARED_LISTS:
            if isinstance(stored.get(key), list):
                stored[key] = self._list(f"{name}.{key}", 0, stored.pop(key))
        return stored

    def _input(self, name: str, items: Items) -> list[Json]:
        """One reference for the start that an earlier input had, and then the rest."""
        known = items
        while known.parent and known not in self._inputs:
            self._inputs[known] = name, items.length
            known = known.parent
        rest = self._list(name, known.length, items.to_list(known.length))
        if known.length == 0:
            return rest
        holder, holders_length = self._inputs[known]
        if holders_length == known.length:
            return [holder, *rest]
        return [f"{holder}[0:{known.length}]", *rest]

    def _list(self, name: str, offset: int, elements: list[Json]) -> list[Json]:
        this = _StoredList(name, offset, [self._pool.share(element) for element in elements])
        stored: list[Json] = []
        index = 0
        while index < len(elements):
            entry, count = self._entry_at(this.elements, index)
            stored.append(entry)
            index += count

        for index, element in enumerate(this.elements):
            self._places[id(element)] = this, index
            if isinstance(element, dict) and (identity := identity_of(element)):
                self._namesakes[identity] = f"{name}[{offset + index}]", element
        return stored

    def _entry_at(self, elements: list[Json], index: int) -> tuple[Json, int]:
        """The entry that stores the element at `index`, and how many elements it stands for."""
        element = elements[index]
        if id(element) in self._places:
            earlier, start = self._places[id(element)]
            most = min(len(elements) - index, len(earlier.elements) - start)
            count = 1
            while count < most and earlier.elements[start + count] is elements[index + count]:
                count += 1
            return earlier.reference(start, start + count), count
        if isinstance(element, dict):
            return shorter_form(element, self._namesakes.get(identity_of(element))), 1
        return [element], 1


def _as_runs(numbers: Sequence[int]) -> list[list[int]]:
    """The first of each run of consecutive numbers, with the length of that run."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and sum(runs[-1]) == number:
            runs[-1][1] += 1
        else:
            runs.append([number, 1])
    return runs


def _those_given(**fields: Json) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}


def _raw(side: str, content: bytes | None) -> JsonObject:
    if content is None:
        return {}
    try:
        return {f"{side}_text": content.decode()}
    except UnicodeDecodeError:
        return {f"{side}_base64": b64encode(content).decode()}

"""A recording to the JSON document that stores each of its items once."""

from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC

from callsheet._cassette.format.common import BARE, EACH, LIKE, SHARED_LISTS, WITHOUT, OwnApp, Recording, escape
from callsheet._exchange import Items, Pool, RawExchange
from callsheet._json import Json, JsonObject, compact, fingerprint
from callsheet._wire.events import BareEvent, Frame

_WORTH_A_REFERENCE = 60  # characters
_PER_DELTA = ("delta", "obfuscation")


def encode(recording: Recording) -> JsonObject:
    encoder = _Encoder()
    bodies = [exchange.reply.body for exchange in recording.exchanges]
    document: JsonObject = {
        "callsheet": recording.version,
        "recorded_at": recording.recorded_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "models": sorted({body["model"] for body in bodies if body and isinstance(body.get("model"), str)}),
    }
    if recording.own_apps:
        document["own_apps"] = list(map(_own_app, recording.own_apps))
    if recording.order:
        document["order"] = list(recording.order)
    numbered = enumerate(recording.exchanges, 1)
    document["exchanges"] = [encoder.exchange(number, exchange) for number, exchange in numbered]
    return document


def _own_app(app: OwnApp) -> JsonObject:
    stored: JsonObject = {"routes": list(app.routes), "after": app.after}
    if app.is_gateway:
        stored["gateway"] = True
    return stored


@dataclass
class _Stored:
    """The elements of an earlier list, from `offset` on."""

    name: str
    offset: int
    elements: list[Json]

    def reference(self, start: int, stop: int) -> str:
        whole = not self.offset and stop - start == len(self.elements)
        return self.name if whole else f"{self.name}[{self.offset + start}:{self.offset + stop}]"


class _Encoder:
    def __init__(self) -> None:
        self._pool = Pool()
        self._inputs: dict[Items, tuple[str, int]] = {}
        self._places: dict[int, tuple[_Stored, int]] = {}
        self._namesakes: dict[tuple[str, ...], tuple[str, JsonObject]] = {}
        self._holders: dict[tuple[str, str, int], tuple[str, JsonObject]] = {}

    def exchange(self, number: int, exchange: RawExchange) -> JsonObject:
        sent, reply = exchange.sent, exchange.reply
        stored: JsonObject = {"exchange": number, "method": sent.method, "url": sent.url}
        if exchange.in_teardown:
            stored["teardown"] = True
        if isinstance(sent.fields, dict):
            stored["request"] = self._body(number, "request", sent.fields)
            if sent.items:
                stored["request"]["input"] = self._input(f"{number}.request.input", sent.items)
        elif sent.fields is not None:
            stored["request"] = sent.fields
        stored |= _raw("request", sent.raw)
        stored["status"] = reply.status
        if reply.reason is not None:
            stored["reason"] = reply.reason
        if reply.encoding is not None:
            stored["encoding"] = reply.encoding
        if reply.headers:
            stored["headers"] = dict(sorted(reply.headers.items()))
        if reply.body is not None:
            stored["response"] = self._body(number, "response", reply.body)
        stored |= _raw("response", reply.raw)
        if reply.events is not None:
            stored |= _stream(f"{number}.response", reply.body or {}, reply.events)
        if reply.error:
            stored["error"] = reply.error
        if reply.error_text is not None:
            stored["error_text"] = reply.error_text
        if reply.exception is not None:
            stored["exception"] = reply.exception
        if reply.deadline is not None:
            stored["deadline"] = reply.deadline
        if reply.closed_early:
            stored["closed_early"] = True
        return stored

    def _body(self, number: int, side: str, body: JsonObject) -> JsonObject:
        """The fields that differ from the most similar earlier body on the same side."""
        name = f"{number}.{side}"
        body = {key: self._pool.share(value) for key, value in body.items()}
        inheritable = {key: value for key, value in body.items() if key != "input" or not isinstance(value, list)}
        marks = [(side, key, id(value)) for key, value in inheritable.items()]
        candidates = dict(self._holders[mark] for mark in marks if mark in self._holders)
        self._holders |= dict.fromkeys(marks, (name, inheritable))
        forms = [_literal(body), *(_patch(reference, base, body) for reference, base in candidates.items())]
        stored = min(forms, key=lambda form: len(compact(form)))
        for key in SHARED_LISTS:
            if isinstance(stored.get(key), list):
                stored[key] = self._list(f"{name}.{key}", 0, stored.pop(key))
        return stored

    def _input(self, name: str, items: Items) -> list[Json]:
        known = items
        while known.parent and known not in self._inputs:
            self._inputs[known] = name, items.length
            known = known.parent
        start = []
        if known.length:
            holder, length = self._inputs[known]
            start = [holder if length == known.length else f"{holder}[0:{known.length}]"]
        return start + self._list(name, known.length, items.to_list(known.length))

    def _list(self, name: str, offset: int, elements: list[Json]) -> list[Json]:
        this = _Stored(name, offset, [self._pool.share(element) for element in elements])
        stored: list[Json] = []
        index = 0
        while index < len(elements):
            element, count = this.elements[index], 1
            if place := self._places.get(id(element)):
                earlier, start = place
                most = min(len(elements) - index, len(earlier.elements) - start)
                while count < most and earlier.elements[start + count] is this.elements[index + count]:
                    count += 1
                stored.append(earlier.reference(start, start + count))
            elif isinstance(element, dict):
                stored.append(_shorter(element, self._namesakes.get(_identity(element))))
            else:
                stored.append([element])
            index += count
        for index, element in enumerate(this.elements):
            self._places[id(element)] = this, index
            if isinstance(element, dict) and (identity := _identity(element)):
                self._namesakes[identity] = f"{name}[{offset + index}]", element
        return stored


def _identity(item: JsonObject) -> tuple[str, ...]:
    """What two spellings of one item, or of one tool, have in common."""
    label = item.get("call_id") or item.get("id") or item.get("name")
    return (str(item.get("type")), label) if isinstance(label, str) else ()


def _literal(value: JsonObject) -> JsonObject:
    return {escape(key): child for key, child in value.items()}


def _patch(reference: str, base: JsonObject, value: JsonObject) -> JsonObject:
    changes = {key: child for key, child in value.items() if key not in base or not _equal(base[key], child)}
    gone = sorted(base.keys() - value.keys())
    return {LIKE: reference, **({WITHOUT: gone} if gone else {}), **_literal(changes)}


def _equal(one: Json, other: Json) -> bool:
    return one is other or (one == other and fingerprint(one) == fingerprint(other))


def _shorter(value: JsonObject, similar: tuple[str, JsonObject] | None) -> JsonObject:
    forms = [_literal(value), *([_patch(*similar, value)] if similar else [])]
    return min(forms, key=lambda form: len(compact(form)))


def _raw(side: str, content: bytes | None) -> JsonObject:
    if content is None:
        return {}
    try:
        return {f"{side}_text": content.decode()}
    except UnicodeDecodeError:
        return {f"{side}_base64": b64encode(content).decode()}


def _stream(name: str, response: JsonObject, frames: tuple[Frame, ...]) -> JsonObject:
    numbers = [frame.get("sequence_number") for frame in frames if isinstance(frame, dict)]
    first = numbers[0] if numbers else None
    counted = isinstance(first, int) and all(type(n) is int and n == first + i for i, n in enumerate(numbers))
    parts = _Parts(name, response)
    rows: list[Json] = []
    for frame in frames:
        if isinstance(frame, str):
            rows.append(frame)
            continue
        row: JsonObject = {BARE: True} if isinstance(frame, BareEvent) else {}
        each = {key: [frame[key]] for key in _PER_DELTA if isinstance(frame.get(key), str)}
        for key, value in frame.items():
            if key not in each and not (counted and key == "sequence_number"):
                row[escape(key)] = parts.stored(key, value)
        if each and rows and _continues(rows[-1], row, each):
            for key, values in each.items():
                rows[-1][EACH][key] += values
        else:
            rows.append({**row, EACH: each} if each else row)
    return {**({"first_sequence_number": first} if counted else {}), "events": rows}


def _continues(last: Json, row: JsonObject, each: JsonObject) -> bool:
    if isinstance(last, str) or last.get(EACH, {}).keys() != each.keys():
        return False
    return _equal({key: value for key, value in last.items() if key != EACH}, row)


class _Parts:
    """The places in a final response that its events repeat."""

    def __init__(self, name: str, response: JsonObject) -> None:
        self._response = (name, response) if response else None
        self._items: dict[tuple[str, ...], tuple[str, JsonObject]] = {}
        self._values: dict[str, str] = {}
        for place, item in _objects_in(f"{name}.output", response.get("output")):
            self._items[_identity(item)] = place, item
            self._note(place, item, ("arguments", "input", "code"))
            for key in ("content", "summary"):
                for inner, part in _objects_in(f"{place}.{key}", item.get(key)):
                    self._values[fingerprint(part)] = inner
                    self._note(inner, part, ("text", "refusal"))

    def _note(self, place: str, value: JsonObject, keys: tuple[str, ...]) -> None:
        self._values |= {fingerprint(value[key]): f"{place}.{key}" for key in keys if key in value}

    def stored(self, key: str, value: Json) -> Json:
        if key == "response" and isinstance(value, dict):
            return _shorter(value, self._response)
        if key == "item" and isinstance(value, dict):
            return _shorter(value, self._items.get(_identity(value)))
        spelling = fingerprint(value)
        if len(spelling) > _WORTH_A_REFERENCE and spelling in self._values:
            return {LIKE: self._values[spelling]}
        return _literal(value) if isinstance(value, dict) else value


def _objects_in(name: str, values: Json) -> list[tuple[str, JsonObject]]:
    if not isinstance(values, list):
        return []
    return [(f"{name}[{index}]", value) for index, value in enumerate(values) if isinstance(value, dict)]

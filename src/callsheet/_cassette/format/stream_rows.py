"""A stream's frames as the rows that store them. Deltas in a row share one, and repeated values become references."""

from callsheet._cassette.format.changes import identity_of, is_equal, literal, shorter_form
from callsheet._cassette.format.common import BARE, EACH, LIKE, escape
from callsheet._json import Json, JsonObject, fingerprint
from callsheet._wire.events import BareEvent, Frame

_WORTH_A_REFERENCE = 60  # characters
_PER_DELTA = ("delta", "obfuscation")


def stream_fields(name: str, response: JsonObject, frames: tuple[Frame, ...]) -> JsonObject:
    """The fields of an exchange that hold its stream. `name` is how references name its `response`."""
    fields: JsonObject = {}
    first_number = _first_of_consecutive_numbers(frames)
    if first_number is not None:
        fields["first_sequence_number"] = first_number

    repeats = _Repeats(name, response)
    rows: list[Json] = []
    for frame in frames:
        if isinstance(frame, str):
            rows.append(frame)
            continue
        per_delta = {key: frame[key] for key in _PER_DELTA if isinstance(frame.get(key), str)}
        left_out = set(per_delta)
        if first_number is not None:
            left_out.add("sequence_number")

        row: JsonObject = {}
        if isinstance(frame, BareEvent):
            row[BARE] = True
        for key, value in frame.items():
            if key not in left_out:
                row[escape(key)] = repeats.stored(key, value)
        _add_row(rows, row, per_delta)
    fields["events"] = rows
    return fields


def _first_of_consecutive_numbers(frames: tuple[Frame, ...]) -> int | None:
    numbers = [frame.get("sequence_number") for frame in frames if isinstance(frame, dict)]
    if not numbers or any(type(number) is not int for number in numbers):
        return None
    first: int = numbers[0] or 0
    return first if numbers == list(range(first, first + len(numbers))) else None


def _add_row(rows: list[Json], row: JsonObject, per_delta: JsonObject) -> None:
    if not per_delta:
        rows.append(row)
    elif rows and _continues(rows[-1], row, per_delta):
        for key, value in per_delta.items():
            rows[-1][EACH][key].append(value)
    else:
        rows.append({**row, EACH: {key: [value] for key, value in per_delta.items()}})


def _continues(last: Json, row: JsonObject, per_delta: JsonObject) -> bool:
    if isinstance(last, str) or last.get(EACH, {}).keys() != per_delta.keys():
        return False
    common = {key: value for key, value in last.items() if key != EACH}
    return is_equal(common, row)


class _Repeats:
    """The places in a final response that its events repeat."""

    def __init__(self, name: str, response: JsonObject) -> None:
        self._response = (name, response) if response else None
        self._items: dict[tuple[str, ...], tuple[str, JsonObject]] = {}
        self._places: dict[str, str] = {}
        for place, item in _objects_in(f"{name}.output", response.get("output")):
            self._items[identity_of(item)] = place, item
            self._note(place, item, ("arguments", "input", "code"))
            for key in ("content", "summary"):
                for inner_place, part in _objects_in(f"{place}.{key}", item.get(key)):
                    self._places[fingerprint(part)] = inner_place
                    self._note(inner_place, part, ("text", "refusal"))

    def _note(self, place: str, value: JsonObject, keys: tuple[str, ...]) -> None:
        for key in keys:
            if key in value:
                self._places[fingerprint(value[key])] = f"{place}.{key}"

    def stored(self, key: str, value: Json) -> Json:
        """The field `key` of an event, as the file has it."""
        if key == "response" and isinstance(value, dict):
            return shorter_form(value, self._response)
        if key == "item" and isinstance(value, dict):
            return shorter_form(value, self._items.get(identity_of(value)))
        spelling = fingerprint(value)
        if len(spelling) > _WORTH_A_REFERENCE and spelling in self._places:
            return {LIKE: self._places[spelling]}
        if isinstance(value, dict):
            return literal(value)
        return value


def _objects_in(name: str, values: Json) -> list[tuple[str, JsonObject]]:
    if not isinstance(values, list):
        return []
    return [(f"{name}[{index}]", value) for index, value in enumerate(values) if isinstance(value, dict)]

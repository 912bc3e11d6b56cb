"""An object written whole, or as a change to an earlier one."""

from collections.abc import Iterable

from callsheet._cassette.format.common import LIKE, WITHOUT, escape
from callsheet._json import Json, JsonObject, compact, fingerprint


def identity_of(item: JsonObject) -> tuple[str, ...]:
    """What two spellings of one item, or of one tool, have in common. It is empty where nothing names it."""
    label = item.get("call_id") or item.get("id") or item.get("name")
    if isinstance(label, str):
        return str(item.get("type")), label
    return ()


def is_equal(one: Json, other: Json) -> bool:
    """Unlike `==`, it tells `true` from `1`."""
    return one is other or (one == other and fingerprint(one) == fingerprint(other))


def literal(value: JsonObject) -> JsonObject:
    return {escape(key): child for key, child in value.items()}


def shorter_form(value: JsonObject, similar: tuple[str, JsonObject] | None) -> JsonObject:
    return shortest_form(value, [similar] if similar else [])


def shortest_form(value: JsonObject, bases: Iterable[tuple[str, JsonObject]]) -> JsonObject:
    """Each of `bases` is a reference, with the earlier object that it names."""
    forms = [literal(value)]
    forms += [_as_change(reference, base, value) for reference, base in bases]
    return min(forms, key=lambda form: len(compact(form)))


def _as_change(reference: str, base: JsonObject, value: JsonObject) -> JsonObject:
    change: JsonObject = {LIKE: reference}
    if dropped := sorted(base.keys() - value.keys()):
        change[WITHOUT] = dropped
    differing = {key: child for key, child in value.items() if key not in base or not is_equal(base[key], child)}
    return change | literal(differing)

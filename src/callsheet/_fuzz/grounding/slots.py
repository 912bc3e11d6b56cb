"""Places in a tool's arguments, and the values that its schema suggests for each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

from callsheet._fuzz.grounding.attempts import Target
from callsheet._fuzz.grounding.words import number_in
from callsheet._fuzz.sampling import evenly_sampled
from callsheet._json import Json, JsonObject, fingerprint
from callsheet._values import Scalar

Slot = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

OMITTED: Any = object()
"""As the value for a slot, it leaves that key out."""

_MOST_SLOTS = 200
_MOST_MEMBERS = 5
"""Of one list. The rest of it stays as it is."""
_MOST_SAMPLES = 400
_MOST_OF_A_SLOT = 40
_LONGEST_SAMPLE = 2000


def nodes_of(value: Json, slot: Slot = (), members: int = _MOST_MEMBERS) -> Iterator[tuple[Slot, Json]]:
    """Each value within `value`, containers included."""
    children: Iterable[tuple[str | int, Json]] = ()
    if isinstance(value, Mapping):
        children = value.items()
    elif isinstance(value, list):
        children = enumerate(value[:members])
    for step, child in children:
        yield (*slot, step), child
        yield from nodes_of(child, (*slot, step), members)


def scalars_of(value: Json) -> list[tuple[Slot, Scalar]]:
    """Its strings and numbers."""
    scalars = (node for node in nodes_of(value) if type(node[1]) in (str, int, float))
    return list(islice(scalars, _MOST_SLOTS))


def name_of_slot(slot: Slot) -> str:
    return next((step for step in reversed(slot) if isinstance(step, str)), "")


def changed(value: Json, slot: Slot, new: Any) -> Json:
    """A copy of what lies on the way to `slot`, with `new` there. An index just past a list's end appends."""
    if not slot:
        return new
    step, *rest = slot
    copy = value.copy()
    if rest:
        copy[step] = changed(value[step], tuple(rest), new)
    elif new is OMITTED:
        copy.pop(step, None)
    elif step == len(copy) and isinstance(copy, list):
        copy.append(new)
    else:
        copy[step] = new
    return copy


def _general(slot: Slot) -> Slot:
    """All the members of a list are one slot to the schema."""
    return tuple(0 if isinstance(step, int) else step for step in slot)


class Shape:
    """What a tool's boundary and awkward values show of each slot."""

    def __init__(self, target: Target) -> None:
        self._generator = target.generator
        self._boundaries = self._by_slot(self._generator.boundaries())
        self._keys: dict[Slot, list[str]] = defaultdict(list)
        self._types: dict[Slot, set[type]] = {}
        for slot, values in self._boundaries.items():
            self._types[slot] = set(map(type, values))
            if isinstance(slot[-1], str):
                self._keys[slot[:-1]].append(slot[-1])

    def slots_of(self, arguments: JsonObject) -> list[Slot]:
        """Those that it has, and the keys that it leaves out. A steered argument is one slot, with none inside it."""
        slots = []
        for slot, value in islice([((), arguments), *nodes_of(arguments)], _MOST_SLOTS):
            if slot:
                slots.append(slot)
            if isinstance(value, dict):
                slots += [(*slot, key) for key in self._keys.get(_general(slot), ()) if key not in value]
        return [slot for slot in slots if len(slot) == 1 or not self.is_steered(slot)]

    def is_steered(self, slot: Slot) -> bool:
        return slot[0] in self._generator.steered

    def boundaries_of(self, slot: Slot) -> list[Json]:
        if self.is_steered(slot):
            return self._generator.steered[str(slot[0])]
        return self._boundaries.get(_general(slot), [])

    def awkward_of(self, slot: Slot) -> list[Json]:
        return [] if self.is_steered(slot) else self._awkward.get(_general(slot), [])

    def takes(self, slot: Slot, kind: type) -> bool:
        """Whether a grounded value of this type may stand there. A slot that no sample has may take any."""
        if self.is_steered(slot):
            return False
        types = self._types.get(_general(slot), {str, int})
        return kind in types or (kind in (int, float) and bool(types & {int, float}))

    def fitted(self, slot: Slot, value: Json) -> Json:
        """`value` in a type that the slot takes, or None."""
        if self.takes(slot, type(value)):
            is_whole = isinstance(value, float) and value.is_integer()
            return int(value) if is_whole and float not in self._types.get(_general(slot), ()) else value
        if type(value) in (int, float) and self.takes(slot, str):
            return str(value)
        if type(value) is str and self.takes(slot, int):
            return number_in(value)
        return None

    @cached_property
    def fullest(self) -> JsonObject:
        """Typical arguments, with something in each optional one too."""
        arguments: JsonObject = self._generator.typical()
        for slot in self.slots_of(arguments):
            if value_at(arguments, slot) not in (None, [], {}):
                continue
            for value in filter(None, self.boundaries_of(slot)):
                if self._generator.accepts(fuller := changed(arguments, slot, value)):
                    arguments = fuller
                    break
        return arguments

    @cached_property
    def _awkward(self) -> dict[Slot, list[Json]]:
        return self._by_slot(self._generator.awkward())

    def _by_slot(self, samples: list[JsonObject]) -> dict[Slot, list[Json]]:
        distinct: dict[Slot, dict[str, Json]] = defaultdict(dict)
        for sample in [self._generator.typical(), *evenly_sampled(samples, _MOST_SAMPLES)]:
            for slot, value in islice(nodes_of(sample), _MOST_SLOTS):
                values = distinct[_general(slot)]
                if len(values) < _MOST_OF_A_SLOT and len(spelling := fingerprint(value)) <= _LONGEST_SAMPLE:
                    values[spelling] = value
        return {slot: list(values.values()) for slot, values in distinct.items()}


def value_at(value: Json, slot: Slot) -> Json:
    """None where there is none."""
    try:
        for step in slot:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value

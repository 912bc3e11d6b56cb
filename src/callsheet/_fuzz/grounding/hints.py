"""From what a handler compared, the changes to a call that would take it another way."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, product

from callsheet._errors import UnsupportedSchema
from callsheet._fuzz.grounding.slots import Slot, name_of_slot
from callsheet._fuzz.tracing.comparisons import Clue
from callsheet._json import compact
from callsheet._simulator.tools import generator_of
from callsheet._values import Scalar, folded

Change = tuple[tuple[Slot, Scalar], ...]

_SHORTEST_PART = 3
_MOST_READINGS = 3


def changes_for(clue: Clue, scalars: list[tuple[Slot, Scalar]], names: Collection[str]) -> Iterator[Change]:
    """`scalars` are the values in the call's arguments. `names` are those that the comparing line mentions."""
    holders = [_holders_of(seen, scalars, names) for seen in clue.seen]
    if not any(holders):
        yield from _changes_to_a_part(clue, scalars)
        return
    # Several slots may hold the same value. A part of a key that no slot holds is left alone.
    for slots in islice(product(*[found or [()] for found in holders]), _MOST_READINGS):
        for wanted in _wanted_by(clue):
            yield tuple((slot, value) for slot, value in zip(slots, wanted, strict=True) if slot)


def _holders_of(seen: Scalar, scalars: list[tuple[Slot, Scalar]], names: Collection[str]) -> list[Slot]:
    spelling = folded(seen)
    slots = [slot for slot, value in scalars if folded(value) == spelling]
    return [slot for slot in slots if name_of_slot(slot) in names] or slots


def _changes_to_a_part(clue: Clue, scalars: list[tuple[Slot, Scalar]]) -> Iterator[Change]:
    """The handler may have added to an argument, as in f"user:{name}", or cut a piece from it."""
    seen = clue.seen[0]
    if len(clue.seen) > 1 or not isinstance(seen, str):
        return
    for slot, value in scalars:
        text = str(value)
        if min(len(text), len(seen)) < _SHORTEST_PART:
            continue
        before, found, after = seen.partition(text)
        for (wanted,) in _wanted_by(clue) if found or seen in text else ():
            if not isinstance(wanted, str):
                continue
            if not found:
                yield ((slot, text.replace(seen, wanted, 1)),)
            elif wanted.startswith(before) and wanted.endswith(after):
                yield ((slot, wanted.removeprefix(before).removesuffix(after)),)


def _wanted_by(clue: Clue) -> tuple[tuple[Scalar, ...], ...]:
    if clue.pattern is None:
        return clue.wanted
    pattern = clue.pattern.replace("(?P<", "(?<").replace(r"\A", "^").replace(r"\Z", "$")
    with suppress(UnsupportedSchema):
        return ((generator_of(compact({"type": "string", "pattern": f"^(?:{pattern})$"})).typical(),),)
    return ()

"""Sets two lists of items or tools side by side, where one has gained or lost some."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from callsheet._json import Json, text_at

ABSENT = object()
"""What one request has in a place that only the other fills."""


def aligned(recorded: Sequence[Json], sent: Sequence[Json]) -> Iterator[tuple[int, Json, Json]]:
    """Each pair comes with its index in the recorded list or, for an addition, in the sent one."""
    in_both = {id(element) for element in recorded} & {id(element) for element in sent}

    def keys(elements: Sequence[Json]) -> list[Hashable]:
        return [id(element) if id(element) in in_both else _label_of(element) for element in elements]

    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, keys(recorded), keys(sent)).get_opcodes():
        pairs = zip_longest(recorded[old_start:old_end], sent[new_start:new_end], fillvalue=ABSENT)
        for step, (was, now) in enumerate(pairs):
            yield (new_start if was is ABSENT else old_start) + step, was, now


def _label_of(element: Json) -> Hashable:
    """What an element keeps through an edit."""
    kind = text_at(element, "role") or text_at(element, "type")
    return kind, text_at(element, "call_id") or text_at(element, "name") or text_at(element, "id")

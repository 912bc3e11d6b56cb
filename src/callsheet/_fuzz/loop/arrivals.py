"""The orders in which requests may arrive that only their arrival tells apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, permutations, product
from typing import TypeVar

from callsheet._fuzz.loop.trial import LoopRun
from callsheet._simulator.parts import Picker
from callsheet._simulator.picking import fits

P = TypeVar("P", bound=Picker)

TRIES = 10
"""How often each order is tried. Where two requests come in any order, all miss at most once in a million times."""
_MOST_ORDERS = 24


def orders_of(pickers: Sequence[Picker], run: LoopRun) -> list[tuple[int, ...]]:
    """Each is a `skip` for every picker, and their own comes first. Only those that pick by arrival vary."""
    skips_among: dict[Picker, list[int]] = defaultdict(list)
    for picker in filter(picks_by_arrival, pickers):
        if picker.skip not in skips_among[_twins_of(picker)]:
            skips_among[_twins_of(picker)].append(picker.skip)

    own_places = [(twins, skip) for twins, skips in skips_among.items() for skip in skips]
    choices = [islice(_other_places(twins, skips, run), _MOST_ORDERS) for twins, skips in skips_among.items()]
    orders = []
    # The last varies quickest, and it is the first turn that decides which loop goes on.
    for choice in islice(product(*reversed(choices)), _MOST_ORDERS):
        moved = dict(zip(own_places, chain.from_iterable(reversed(choice)), strict=True))
        orders.append(tuple(moved.get((_twins_of(picker), picker.skip), picker.skip) for picker in pickers))
    return orders


def picks_by_arrival(picker: Picker) -> bool:
    """The fuzzer counts outputs for no other purpose."""
    return picker.outputs is not None


def in_order(pickers: Sequence[P], order: Sequence[int]) -> list[P]:
    return [replace(picker, skip=skip) for picker, skip in zip(pickers, order, strict=True)]


def _twins_of(picker: Picker) -> Picker:
    return Picker(on=picker.on, outputs=picker.outputs)


def _other_places(twins: Picker, skips: list[int], run: LoopRun) -> Iterator[tuple[int, ...]]:
    """The ways to give as many turns to the twins of the same messages, beginning with the way that they were given."""
    fitting = [step for step in run.director.steps if fits(twins, step.offer, step.job)]
    place_of = {id(step): place for place, step in enumerate(fitting)}
    message_of = {
        place_of[id(step)]: number
        for number, steps in enumerate(run.backstage.steps_by_message())
        for step in steps
        if id(step) in place_of
    }
    messages = [message_of[skip] for skip in skips]
    spare = [place for place, message in message_of.items() if place not in skips and message in messages]
    ways = permutations([*skips, *spare], len(skips))
    return (way for way in islice(ways, _MOST_ORDERS**2) if [message_of[place] for place in way] == messages)

"""The other ways to give out a script's entries, where luck may decide which request is which.

Only their arrival tells the equal requests of workers apart. A job's number is surer, but it is no proof: each job may
take its work from a queue, and `asyncio.as_completed` starts its tasks in no order.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, permutations, product
from typing import NamedTuple

from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Picker
from callsheet._simulator.picking import fits
from callsheet._watching.lineage import starter_in

TRIES = 10
"""How often each order is tried. Where two requests come in any order, all miss at most once in a million times."""
_MOST_ORDERS = 24
_MOST_WAYS = _MOST_ORDERS**2
"""How many are looked at, as some only swap equal turns."""

Order = tuple[Picker, ...]
"""The entries of a script, each of which picks one of the requests that it might be meant for."""


class _Place(NamedTuple):
    """Entries that have the same one are for the same request or job, so they move together."""

    among: Picker | str
    """What picks each of the equal requests, or else the function that starts the jobs."""
    position: int | str
    """A `skip`, or else a job."""


def orders_of(pickers: Sequence[Picker], run: LoopRun) -> list[Order]:
    """Their own comes first."""
    return list(islice(_orders(pickers, run), _MOST_ORDERS))


def tries_of(scenario: Scenario, run: LoopRun) -> list[Scenario]:
    """What its test would try. The run is that of a scenario much like it."""
    if not scenario.is_left_to_luck:
        return [scenario]
    orders = list(map(scenario.with_pickers, orders_of(scenario.pickers, run)))
    return orders * TRIES if len(orders) > 1 else orders


def has_too_many_orders(pickers: Sequence[Picker], run: LoopRun) -> bool:
    return any(islice(_orders(pickers, run), _MOST_ORDERS, None))


def picks_by_arrival(picker: Picker) -> bool:
    """The fuzzer counts outputs for no other purpose."""
    return picker.outputs is not None


def can_move(picker: Picker) -> bool:
    return _place_of(picker) is not None


def _orders(pickers: Sequence[Picker], run: LoopRun) -> Iterator[Order]:
    groups: dict[Picker | str, list[_Place]] = defaultdict(list)
    for place in dict.fromkeys(filter(None, map(_place_of, pickers))):
        groups[place.among].append(place)

    # The last of a product varies quickest, and it is the first turn that decides which loop goes on.
    own_places = list(reversed(groups.values()))
    choices = product(*(_other_places(places, run) for places in own_places))
    seen = set()
    for choice in islice(choices, _MOST_WAYS):
        new_places = dict(zip(chain(*own_places), chain(*choice), strict=True))
        order = tuple(_moved(picker, new_places) for picker in pickers)
        entries = frozenset(map(repr, order))
        if entries not in seen:
            seen.add(entries)
            yield order


def _place_of(picker: Picker) -> _Place | None:
    if picks_by_arrival(picker):
        return _Place(Picker(on=picker.on, outputs=picker.outputs), picker.skip)
    if picker.job and (starter := starter_in(picker.job)):
        return _Place(starter, picker.job)
    return None


def _moved(picker: Picker, new_places: dict[_Place, _Place]) -> Picker:
    place = _place_of(picker)
    if place is None:
        return picker
    position = new_places[place].position
    return replace(picker, job=position) if isinstance(position, str) else replace(picker, skip=position)


def _other_places(own: list[_Place], run: LoopRun) -> Iterator[tuple[_Place, ...]]:
    """The ways to take as many places in the same messages, beginning with these."""
    message_of = _messages_by_place(own[0].among, run)
    messages = list(map(message_of.get, own))
    spare = [place for place, message in message_of.items() if place not in own and message in messages]
    ways = islice(permutations([*own, *spare], len(own)), _MOST_WAYS)
    return (way for way in ways if list(map(message_of.get, way)) == messages)


def _messages_by_place(among: Picker | str, run: LoopRun) -> dict[_Place, int]:
    """For each place that the run filled, the number of the message in which it first did."""
    steps_by_message = run.backstage.steps_by_message()
    message_of = {id(step): number for number, steps in enumerate(steps_by_message) for step in steps}
    placed: list[tuple[int | str, Step]]
    if isinstance(among, str):
        placed = [(step.job, step) for step in run.director.steps if step.job and starter_in(step.job) == among]
    else:
        placed = list(enumerate(step for step in run.director.steps if fits(among, step.offer, step.job)))

    messages: dict[_Place, int] = {}
    for position, step in placed:
        if id(step) in message_of:
            messages.setdefault(_Place(among, position), message_of[id(step)])
    return messages

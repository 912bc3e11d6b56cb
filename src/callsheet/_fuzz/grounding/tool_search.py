"""The attempts on one tool: hints, then the sweep, then wandering."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, zip_longest
from random import Random

from callsheet._fuzz.grounding.attempts import Attempt, Target
from callsheet._fuzz.grounding.hints import Change
from callsheet._fuzz.grounding.knowledge import Kind, Knowledge, Shelf
from callsheet._fuzz.grounding.slots import OMITTED, Shape, Slot, changed, name_of_slot, scalars_of, value_at
from callsheet._json import Json, JsonObject
from callsheet._values import Scalar

_SWEPT = {Kind.SLOT: 24, Kind.NAME: 24, Kind.USER: 40, Kind.TOOL: 16, Kind.WORD: 6, Kind.INSTRUCTIONS: 12}
_SWEPT |= {Kind.OUTPUTS: 6, Kind.CODE: 6, Kind.PROSE: 3}
"""How many values the sweep takes from a shelf of each kind."""
_LONG_SHOTS = (Kind.OUTPUTS, Kind.CODE, Kind.PROSE)
_WEIGHTS = {Kind.SLOT: 6, Kind.NAME: 5, Kind.USER: 4, Kind.TOOL: 2, Kind.WORD: 2, Kind.INSTRUCTIONS: 1}
_WEIGHTS |= {Kind.OUTPUTS: 2, Kind.CODE: 2, Kind.PROSE: 2, Kind.OTHER_PROSE: 1}
"""How likely wandering is to take from it."""
_SWEPT_BOUNDARIES = 8
_SWEPT_CALLS = 2
_LONGEST_LIST = 12
_MOST_HINTS_OF_A_KIND = 200


@dataclass(frozen=True)
class Kept:
    """A call that reached something new."""

    attempt: Attempt
    depth: int
    """How far it got."""
    writes: frozenset[str] = frozenset()


class ToolSearch:
    def __init__(
        self, target: Target, shape: Shape, knowledge: Knowledge, identify: Callable[[JsonObject], Hashable]
    ) -> None:
        self.target = target
        self.shape = shape
        self.kept: list[Kept] = []
        self._knowledge = knowledge
        self._identify = identify
        self._recorded: list[Attempt] = []
        self._tried: set[Hashable] = set()
        self._played: set[Hashable] = set()
        """What has been watched running, whoever proposed it."""
        self._is_thorough = True
        self._hints: list[tuple[int, int, Attempt]] = []
        self._hint_order = count(0, -1)
        self._hinted: set[tuple[Hashable, Change]] = set()
        self._hints_made: Counter[Hashable] = Counter()
        self._fruitless: Counter[Hashable] = Counter()
        """For each comparison, the calls since the last kept one that have led to new hints."""
        self._sweep: Iterator[Attempt] = iter(())
        self._swept_at: tuple[int, int] | None = None

    def add_recorded(self, attempt: Attempt) -> None:
        self._recorded.append(attempt)
        self.push(attempt)

    def push(self, attempt: Attempt, rank: int = 0) -> None:
        """Among equals, the newest goes first."""
        heapq.heappush(self._hints, (rank, next(self._hint_order), attempt))

    def note_played(self, arguments: JsonObject) -> None:
        self._played.add(self._identify(arguments))

    def forget(self, attempt: Attempt) -> None:
        """It was proposed, but not played."""
        self._tried.discard(self._identify(attempt.arguments))

    def add_hints(self, base: Attempt, place: Hashable, changes: Iterator[Change], *, is_kept: bool) -> None:
        """The changes that one comparison suggests. Each is made once, and once more to each kept call.

        One hint can lead to another without end, as at `low < high`. So each that gains nothing delays the next.
        """
        if is_kept:
            self._fruitless[place] = 0
        delay = self._fruitless[place]
        for rank, change in enumerate(changes):
            if (place, change) in self._hinted and not is_kept:
                continue
            self._hinted.add((place, change))
            self._hints_made[place] += 1
            if self._hints_made[place] > _MOST_HINTS_OF_A_KIND and (rank > 2 or not is_kept):
                return
            arguments = self._with_change(base.arguments, change)
            if arguments is not None:
                self.push(Attempt(self.target, arguments, base.after), rank + delay)
                self._fruitless[place] = delay + 1
                for slot, value in change:
                    self._knowledge.add_argument(self.target.name, name_of_slot(slot), value)

    def hinted(self) -> Attempt | None:
        while self._hints:
            _, _, attempt = heapq.heappop(self._hints)
            if self._is_worth_trying(attempt):
                return attempt
        return None

    def swept(self, *, is_thorough: bool) -> Attempt | None:
        """The sweep begins again when there is a new kept call, and after its end if more is known by then.

        One that is not thorough leaves out the long shots.
        """
        self._is_thorough = is_thorough
        state = (len(self.kept), self._knowledge.size)
        attempt = None
        if self._swept_at is not None and self._swept_at[0] == state[0]:
            attempt = next(filter(self._is_worth_trying, self._sweep), None)
        if attempt is None and state != self._swept_at:
            self._swept_at = state
            self._sweep = self._sweep_all()
            attempt = next(filter(self._is_worth_trying, self._sweep), None)
        return attempt

    def wandered(self, random: Random) -> Attempt:
        """A kept call with some random changes. With none, it is worth making again in another state."""
        base = self._random_base(random)
        arguments = base.arguments
        slots = self.shape.slots_of(arguments)
        changes = random.choice([0, 1, 1, 1, 1, 2, 2, len(slots)])
        for slot in random.sample(slots, min(changes, len(slots))):
            if slot in self.shape.slots_of(arguments):  # An earlier change may have removed it.
                arguments = self._with_random_value(arguments, slot, random)
        after = base.after if random.random() < 0.7 else ()
        return Attempt(self.target, arguments, after)

    def _is_worth_trying(self, attempt: Attempt) -> bool:
        identity = self._identify(attempt.arguments)
        if identity in self._tried:
            return False
        self._tried.add(identity)
        return self.target.generator.accepts(attempt.arguments)

    def _with_change(self, arguments: JsonObject, change: Change) -> JsonObject | None:
        for slot, value in change:
            fitted = self.shape.fitted(slot, value) if self._knowledge.is_usable(value) else None
            if fitted is None:
                return None
            arguments = changed(arguments, slot, fitted)
        return arguments

    def _sweep_all(self) -> Iterator[Attempt]:
        deepest = heapq.nlargest(_SWEPT_CALLS, reversed(self.kept), key=lambda kept: kept.depth)
        bases = [kept.attempt for kept in deepest] + self._recorded
        return _in_turns(
            [self._sweep_slot(base, slot) for base in bases for slot in self.shape.slots_of(base.arguments)]
        )

    def _sweep_slot(self, base: Attempt, slot: Slot) -> Iterator[Attempt]:
        shelves = []
        for kind, shelved in self._likely_values(slot):
            if self._is_thorough or kind not in _LONG_SHOTS:
                shelves.append(iter(shelved[: _SWEPT.get(kind, 0)]))
        values = list(_in_turns([*shelves, iter(self.shape.boundaries_of(slot)[:_SWEPT_BOUNDARIES])]))
        if isinstance(slot[-1], str):
            values.append(OMITTED)
        for value in values:
            arguments = changed(base.arguments, slot, value)
            if base.after or self._identify(arguments) not in self._played:
                yield Attempt(self.target, arguments, base.after)

    def _likely_values(self, slot: Slot) -> list[tuple[Kind, Sequence[Scalar]]]:
        shelves = self._knowledge.shelves_for(self.target.name, name_of_slot(slot))
        return [(kind, values) for kind, shelf in shelves for values in self._suiting(slot, shelf) if values]

    def _suiting(self, slot: Slot, shelf: Shelf) -> Iterator[Sequence[Scalar]]:
        if self.shape.takes(slot, str):
            yield shelf.texts
        if self.shape.takes(slot, int):
            yield shelf.numbers

    def _random_base(self, random: Random) -> Attempt:
        if not self.kept:
            return Attempt(self.target, self.shape.fullest)
        return max(random.choices(self.kept, k=2), key=lambda kept: kept.depth).attempt

    def _with_random_value(self, arguments: JsonObject, slot: Slot, random: Random) -> JsonObject:
        for _ in range(4):
            candidate: JsonObject = changed(arguments, slot, self._random_value(arguments, slot, random))
            if self.target.generator.accepts(candidate):
                return candidate
        return arguments

    def _random_value(self, arguments: JsonObject, slot: Slot, random: Random) -> Json:
        current = value_at(arguments, slot)
        likely = self._likely_values(slot)
        chance = random.random()
        if isinstance(current, list) and current and not self.shape.is_steered(slot) and chance < 0.6:
            return self._longer_list(arguments, slot, random)
        if likely and chance < 0.75:
            [(_, values)] = random.choices(likely, [_WEIGHTS[kind] for kind, _ in likely])
            return self.shape.fitted(slot, random.choice(values))
        if likely and chance < 0.8 and (others := scalars_of(arguments)):
            return self.shape.fitted(slot, random.choice(others)[1])  # Such as a move from a place to itself.
        if chance > 0.96 and isinstance(slot[-1], str):
            return OMITTED
        values = self.shape.boundaries_of(slot)
        if chance > 0.9:
            values = self.shape.awkward_of(slot) or values
        return random.choice(values) if values else current

    def _longer_list(self, arguments: JsonObject, slot: Slot, random: Random) -> Json:
        """Either one more member, or one of each value that suits it, as for all of an enum."""
        members = value_at(arguments, slot)
        if random.random() < 0.5:
            own = [values for kind, values in self._likely_values((*slot, 0)) if kind is Kind.SLOT]
            return list(random.choice([*own, self.shape.boundaries_of((*slot, 0))])[:_LONGEST_LIST])
        return [*members, self._random_value(arguments, (*slot, 0), random)]


def _in_turns(sequences: Sequence[Iterator[Json]]) -> Iterator[Json]:
    """The first of each, then the second of each, and so on."""
    ended = object()
    for row in zip_longest(*sequences, fillvalue=ended):
        yield from (member for member in row if member is not ended)

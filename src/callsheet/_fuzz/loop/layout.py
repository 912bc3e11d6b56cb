"""Packs many attempts into the rounds of one run, each after the calls that it needs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from callsheet._fuzz.grounding.attempts import Attempt, Target
from callsheet._fuzz.grounding.origins import Origin, Origins
from callsheet._fuzz.grounding.slots import Slot, changed, scalars_of
from callsheet._json import JsonObject
from callsheet._simulator.links import FromOutput
from callsheet._values import Scalar

_DEEPEST_STATE = 2
"""How far back it follows the calls that set the state for a needed call."""
_DEEPEST_LINK = 6
_BEFORE_THE_STAGE = -1

Placed = tuple[Target, JsonObject]
"""A call, whose arguments may hold links."""


class _NoRoom(Exception):
    pass


class Rounds:
    """Calls in one round run in their order as a rule, so only a link needs a later round."""

    def __init__(
        self, origins: Origins, offered: Collection[Target], *, most_rounds: int, usual_rounds: int, calls_at_once: int
    ) -> None:
        """Rounds past the usual ones are only for calls that can't come sooner."""
        self.rounds: list[list[Placed]] = [[] for _ in range(most_rounds)]
        self.elsewhere: dict[Target, JsonObject] = {}
        """Needed calls to tools that are not offered here."""
        self._origins = origins
        self._offered = offered
        self._usual_rounds = usual_rounds
        self._calls_at_once = calls_at_once
        self._latest: dict[Target, tuple[JsonObject, int]] = {}
        """The arguments and the round of each tool's last call."""
        self._made: set[FromOutput] = set()
        """The links whose maker has been placed."""

    @property
    def is_full(self) -> bool:
        return sum(map(len, self.rounds)) >= self._calls_at_once * self._usual_rounds

    def place(self, attempt: Attempt) -> None:
        """It is left out if there is no room."""
        with suppress(_NoRoom):
            self._place(attempt, depth=0)

    def place_last(self, attempt: Attempt) -> None:
        """Gives it a round to itself, after all the others. The last round makes way if there is no other."""
        with suppress(_NoRoom):
            arguments, _ = self._prepare(attempt, depth=0)
            used = [calls for calls in self.rounds if calls][: len(self.rounds) - 1]
            self.rounds = [*used, [(attempt.target, arguments)]]

    def _place(self, attempt: Attempt, depth: int) -> int:
        """Gives its round."""
        if attempt.target not in self._offered:
            self.elsewhere[attempt.target] = attempt.arguments
            return _BEFORE_THE_STAGE
        arguments, earliest = self._prepare(attempt, depth)
        earliest = max(earliest, self._round_of(attempt.target))
        for number in range(earliest, len(self.rounds)):
            if len(self.rounds[number]) < self._calls_at_once:
                self.rounds[number].append((attempt.target, arguments))
                self._latest[attempt.target] = (attempt.arguments, number)
                return number
        raise _NoRoom

    def _round_of(self, target: Target) -> int:
        return self._latest[target][1] if target in self._latest else _BEFORE_THE_STAGE

    def _prepare(self, attempt: Attempt, depth: int) -> tuple[JsonObject, int]:
        """Places what it needs. Gives its arguments, with links, and the first round in which it can come."""
        if depth > _DEEPEST_LINK:
            raise _NoRoom
        arguments = attempt.arguments
        needed = {earlier.target: earlier for earlier in attempt.after if depth < _DEEPEST_STATE}
        if depth:
            needed.pop(attempt.target, None)

        makers = []
        ids_by_link: dict[FromOutput, list[Scalar]] = defaultdict(list)
        for slot, value, origin in self._values_from_outputs(attempt):
            if not self._origins.needs_a_link(origin):
                needed.setdefault(origin.maker.target, origin.maker)
                continue
            # Two ids from one tool, as for a transfer between two new accounts, need two calls to it.
            ids = ids_by_link[origin.link]
            if value not in ids:
                ids.append(value)
            link = _link_to(origin, value, back=ids.index(value))
            if link not in self._made:
                self._place(origin.maker, depth + 1)
                self._made.add(link)
            arguments = changed(arguments, slot, link)
            makers.append(origin.maker.target)

        earliest = 0
        for earlier in needed.values():
            if earlier.target not in makers:
                earliest = max(earliest, self._place_once(earlier, depth + 1))
        return arguments, max([earliest, *(self._round_of(maker) + 1 for maker in makers)])

    def _place_once(self, attempt: Attempt, depth: int) -> int:
        arguments, number = self._latest.get(attempt.target, (None, 0))
        return number if arguments == attempt.arguments else self._place(attempt, depth)

    def _values_from_outputs(self, attempt: Attempt) -> Iterator[tuple[Slot, Scalar, Origin]]:
        """Those that are of no use without the call that made them."""
        for slot, value in scalars_of(attempt.arguments):
            origin = self._origins.of(slot, value)
            if origin is None or slot[0] in attempt.target.generator.steered:
                continue
            if origin.changes_state or self._origins.needs_a_link(origin):
                yield slot, value, origin


def _link_to(origin: Origin, value: Scalar, back: int) -> FromOutput:
    link = origin.link
    convert = None if type(value) is origin.kind else type(value)
    return FromOutput(link.tool, *link.path, pattern=link.pattern, back=back, convert=convert)

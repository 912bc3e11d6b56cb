"""Which call each run of a handler was for.

A handler is never told, so this goes by values. A run is for the call that has the most of its values, among those that
awaited an output when it began. Failing those, it repeats the latest such call that had been answered. Where calls tie,
as identical ones do, the run counts for each. It also counts for any waiting call whose values it holds in full, since
a handler's defaults can make one call's run look like another's.
"""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from callsheet._json import Json
from callsheet._ledger.cut_streams import arguments_received, calls_cut_short
from callsheet._ledger.ledger import Ledger
from callsheet._ledger.records import Issued, Turn
from callsheet._observed import Handler, HandlerRun, Observed, Site
from callsheet._values import likeness, values_in
from callsheet._wire.items import arguments_of, name_of

_MOST_CANDIDATES = 256
"""Of one tool's calls, the latest with which a run is compared."""
_began = attrgetter("began")


@dataclass(eq=False, slots=True)
class Asked:
    """A call, as far as it reached the app."""

    issued: Issued
    turn: Turn
    tool: str
    arguments: Json
    """None where they are malformed, or did not arrive whole."""
    is_cut: bool
    values: frozenset[str]
    runs: list[HandlerRun] = field(default_factory=list)

    def was_open_at(self, moment: int) -> bool:
        return self.turn.exchange < moment and (self.issued.output is None or moment <= self.issued.answered_in)


class _Candidates(NamedTuple):
    """The calls that a run may have been for. Runs that began together share them."""

    calls: list[Asked]
    waiting: list[Asked]
    """Those that awaited an output as it began."""


class Attribution:
    def __init__(self, ledger: Ledger, observed: Observed) -> None:
        self.calls = [call for turn in ledger.turns for call in _calls_of(turn)]
        self.own_sites: set[tuple[Handler, Site]] = set(observed.habits.own_sites)
        self._runs_by_tool: dict[str, list[HandlerRun]] = defaultdict(list)

        self._candidates_of = candidates_of = dict(self._with_candidates(observed.runs))
        self.calls_of = {run: _served_by(run, candidates) for run, candidates in candidates_of.items()}
        """For each run that is the loop's, the likeliest first. It is empty where no call has any of its values."""
        if not all(self.calls_of.values()):
            self._find_own_sites(candidates_of)
        if self.own_sites:
            self.calls_of = {run: calls for run, calls in self.calls_of.items() if not self._is_the_apps_own(run)}
        for run in sorted(self.calls_of, key=_began):  # One thread may overtake another on its way into the log.
            for tool in run.handler.tools:
                self._runs_by_tool[tool].append(run)
            for call in self.calls_of[run]:
                call.runs.append(run)

    @cached_property
    def shown_with(self) -> dict[Issued, list[HandlerRun]]:
        """Each of the loop's runs under one call, for the transcript."""
        shown: dict[Issued, list[HandlerRun]] = defaultdict(list)
        for run, calls in self.calls_of.items():
            candidates = self._candidates_of[run]
            places = calls or candidates.waiting or candidates.calls[-1:]
            emptiest = min(places, key=lambda call: (len(shown[call.issued]), -call.turn.exchange))
            shown[emptiest.issued].append(run)
        return shown

    def runs_for(self, call: Asked) -> list[HandlerRun]:
        """Those of its tool's handler that began while it awaited its output, whatever their values."""
        runs = self._runs_by_tool[call.tool]
        first = bisect_right(runs, call.turn.exchange, key=_began)
        if call.issued.output is None:
            return runs[first:]
        return runs[first : bisect_right(runs, call.issued.answered_in, key=_began)]

    def _with_candidates(self, runs: Sequence[HandlerRun]) -> Iterator[tuple[HandlerRun, _Candidates]]:
        later = deque(self.calls)
        earlier: dict[str, deque[Asked]] = defaultdict(lambda: deque(maxlen=_MOST_CANDIDATES))
        for (handler, began, within), together in groupby(runs, attrgetter("handler", "began", "within")):
            while later and later[0].turn.exchange < began:
                call = later.popleft()
                earlier[call.tool].append(call)
            calls = [call for tool in sorted(handler.tools) for call in earlier[tool]]
            if within is not None:  # It serves a call only if the outer handler runs a loop of its own.
                calls = [call for call in calls if call.turn.exchange >= within]
                if not calls:
                    continue
            candidates = _Candidates(calls, [call for call in calls if call.was_open_at(began)])
            for run in together:
                yield run, candidates

    def _find_own_sites(self, candidates_of: dict[HandlerRun, _Candidates]) -> None:
        """Those that ran a handler before any call to it, and those that served no call while another site did."""
        serving = {(run.handler, run.site) for run, calls in self.calls_of.items() if calls}
        served = {handler for handler, _ in serving}
        for run, candidates in candidates_of.items():
            site = (run.handler, run.site)
            ran_unasked = not candidates.calls and site not in self.own_sites and not self._serves_another_tool(run)
            if ran_unasked or (run.handler in served and site not in serving):
                self.own_sites.add(site)

    def _serves_another_tool(self, run: HandlerRun) -> bool:
        """One function may stand behind several tools, and be known for only some."""
        return any(call.was_open_at(run.began) and call.values and call.values <= run.given for call in self.calls)

    def _is_the_apps_own(self, run: HandlerRun) -> bool:
        return (run.handler, run.site) in self.own_sites


def _served_by(run: HandlerRun, candidates: _Candidates) -> list[Asked]:
    related = _related_to(run, candidates.waiting)
    if len(related) == 1:
        return related
    if not related:
        earlier = [call for call in _related_to(run, candidates.calls) if call.arguments is not None]
        return earlier and _most_like(run, earlier)[-1:]
    held_in_full = [call for call in related if call.arguments is not None and call.values <= run.given]
    return list(dict.fromkeys([*_most_like(run, related), *held_in_full]))


def _related_to(run: HandlerRun, calls: list[Asked]) -> list[Asked]:
    return [call for call in calls if not call.values or not run.given.isdisjoint(call.values)]


def _most_like(run: HandlerRun, related: list[Asked]) -> list[Asked]:
    likenesses = [likeness(call.values, run.given) for call in related]
    best = max(likenesses)
    return [call for call, own in zip(related, likenesses, strict=True) if own == best]


def _calls_of(turn: Turn) -> Iterator[Asked]:
    response = turn.response
    if response is None:
        return
    for issued in response.calls:
        is_unfinished = response.status != "completed" and issued.item.get("status") == "incomplete"
        yield _asked(issued, turn, is_unfinished=is_unfinished)
    if turn.reply is not None and not response.is_final:
        for issued in calls_cut_short(response, turn.reply):
            issued.item, is_done = arguments_received(issued.item, turn.reply)
            yield _asked(issued, turn, is_unfinished=not is_done)


def _asked(issued: Issued, turn: Turn, *, is_unfinished: bool) -> Asked:
    """JSON shows by itself whether it is whole. Text doesn't."""
    arguments = arguments_of(issued.item)
    if issued.item.get("type") == "function_call":
        is_readable = isinstance(arguments, dict)
    else:
        is_readable = not is_unfinished or issued.item.get("type") != "custom_tool_call"
    is_cut = is_unfinished and not is_readable
    readable = arguments if is_readable else None
    return Asked(issued, turn, name_of(issued.item), readable, is_cut, frozenset(values_in(readable)))

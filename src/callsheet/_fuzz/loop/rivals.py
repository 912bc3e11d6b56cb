"""A run can hide its race: once one job has crashed, another may be cancelled before it sends anything."""

from callsheet._fuzz.budget import Deadline
from callsheet._fuzz.loop.orders import TRIES
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Found, TryOut, first_to_show

_SECONDS_TO_LOOK = 5.0


class Rivals:
    def __init__(self) -> None:
        self._most_senders = 1
        """In one message of any trial."""

    def learn(self, run: LoopRun) -> None:
        self._most_senders = max(self._most_senders, _senders_in(run))

    def fullest(self, found: Found[Scenario, LoopRun], try_out: TryOut[Scenario, LoopRun]) -> Found[Scenario, LoopRun]:
        """The same failure, from the run of a few in which the most jobs sent a request."""
        __tracebackhide__ = True
        if self._most_senders == 1 or found.bug.took_long:
            return found
        for _ in Deadline(_SECONDS_TO_LOOK).cut_short(range(TRIES)):
            if _senders_in(found.run) >= self._most_senders:
                break
            again = first_to_show(found.bug, [try_out(found.example)])
            if again is not None and _senders_in(again.run) > _senders_in(found.run):
                found = again
        return found


def _senders_in(run: LoopRun) -> int:
    return max(len({step.job for step in steps}) for steps in run.backstage.steps_by_message())

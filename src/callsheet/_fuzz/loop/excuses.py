"""Tells where an app only stopped on purpose: at its own cap, or at an answer that trips its guardrail."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from callsheet._fuzz.loop.discovery import USUAL_CALLS, USUAL_ROUNDS, uses_a_round
from callsheet._fuzz.loop.giving_up import is_deliberate
from callsheet._fuzz.loop.observing import played_calls
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Bug, BugKind, Trial
from callsheet._guard.runner import Raised
from callsheet._simulator.director import FINAL_ANSWER, Step
from callsheet._simulator.script import calls_in, is_endless, parts_of
from callsheet._text import brief

_OF_A_MISSING_BRANCH = (LookupError, NotImplementedError)


class Excuses:
    def __init__(self, remarks: list[str], max_rounds: int | None) -> None:
        """It adds to `remarks` what it has let off that the user should hear of."""
        self._remarks = remarks
        self._max_rounds = max_rounds
        self._told: set[Hashable] = set()

    def applied_to(self, trial: Trial[Scenario, LoopRun]) -> Trial[Scenario, LoopRun]:
        """The trial without a bug that is let off, or with its bug marked if a shorter run must decide."""
        bug = trial.bug
        run = trial.run
        if run.unjudged is not None:
            self._remarks.append(f"a stuck response was not judged, since the app {run.unjudged}")
        if bug is None:
            return trial
        if _is_long(run.director.steps, self._max_rounds) and _could_be_a_stop(bug, run):
            if not trial.example.tests_length:
                return replace(trial, bug=replace(bug, may_be_a_cap=True))
            if bug.kind is BugKind.CRASH and not _chose_to_raise(run):
                self.remark_on_cap(bug)
            return replace(trial, bug=None)

        answer = _latest_varied_answer(run.director.steps)
        if answer is None or bug.kind is not BugKind.CRASH or not _chose_to_raise(run):
            return trial
        if bug.identity not in self._told:
            self._told.add(bug.identity)
            self._remarks.append(f"after the answer {brief(answer)}, the app {bug.summary}, which was taken as meant")
        return replace(trial, bug=None)

    def remark_on_cap(self, bug: Bug) -> None:
        self._remarks.append(f"only in long runs, the app {bug.summary}, which was taken for its own cap")


def _is_long(steps: Sequence[Step], max_rounds: int | None) -> bool:
    """Whether a run asks more than every app must bear. The fault that tests for a cap is judged by `raises`."""
    scripted = [step for step in steps if step.scripted]
    if any(is_endless(step.move) for step in scripted):
        return False
    if any(len(calls_in(step.move)) > USUAL_CALLS for step in scripted):
        return True
    return sum(map(uses_a_round, scripted)) > (max_rounds or USUAL_ROUNDS)


def _could_be_a_stop(bug: Bug, run: LoopRun) -> bool:
    if bug.kind is BugKind.CRASH:
        return bug.place_in_handler is None
    if bug.kind is BugKind.RULE:
        return bug.identity == "unanswered-call"
    return bug.kind is BugKind.INVARIANT and any(call.output is None for call in played_calls(run))


def _chose_to_raise(run: LoopRun) -> bool:
    if not isinstance(run.app, Raised):
        return False
    return is_deliberate(run.app.error) and not isinstance(run.app.error, _OF_A_MISSING_BRANCH)


def _latest_varied_answer(steps: Sequence[Step]) -> str | None:
    """A structured answer other than the default, if no call has come since."""
    for step in reversed(steps):
        if calls_in(step.move):
            return None
        parts = parts_of(step.move)
        if step.scripted and step.offer.wants_json and len(parts) == 1 and isinstance(parts[0], str):
            if parts[0] != step.offer.conformed(FINAL_ANSWER):
                return parts[0]
    return None

"""Tells where a bug may be only the app's own cap on rounds or on calls, which it is right to have."""

from collections.abc import Sequence
from dataclasses import replace

from callsheet._fuzz.loop.discovery import USUAL_CALLS, USUAL_ROUNDS, uses_a_round
from callsheet._fuzz.loop.observing import played_calls
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Bug, BugKind, Trial
from callsheet._simulator.director import Step
from callsheet._simulator.script import calls_in, is_endless


def with_caps_in_mind(trial: Trial[Scenario, LoopRun], max_rounds: int | None) -> Trial[Scenario, LoopRun]:
    bug = trial.bug
    if bug is None or not _is_long(trial.run.director.steps, max_rounds) or not _could_be_a_stop(bug, trial.run):
        return trial
    return replace(trial, bug=replace(bug, may_be_a_cap=True))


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

"""Keeps each turn of a failure for the request that took it, where another that raced with it could have.

A request is picked by its text, or else by its job. Where neither can, as for equal requests from another process, only
its arrival is left. Luck decides that, so the test then tries each order.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from callsheet._fuzz.loop.arrivals import TRIES, in_order, orders_of, picks_by_arrival
from callsheet._fuzz.loop.pickers import (
    are_equal,
    are_in_one_loop,
    picker_by_arrival,
    picker_by_job,
    picker_by_text,
    steps_before,
)
from callsheet._fuzz.loop.races import may_have_raced
from callsheet._fuzz.loop.regression import differs_from_the_default
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import BugKind, Found, Trial, TryOut, found_in
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Picker, Slow, as_written
from callsheet._simulator.picking import fits
from callsheet._simulator.script import TurnFor, calls_in, is_endless, picks_its_request

_TryOut = TryOut[Scenario, LoopRun]


def pinned(found: Found[Scenario, LoopRun], try_out: _TryOut) -> Found[Scenario, LoopRun] | None:
    """The same bug, shown again by a script that leaves nothing to luck. None if there was no race to pin."""
    __tracebackhide__ = True
    run = found.run
    if not may_have_raced(run):
        return None
    has_a_slow_twin = any(step.picked_by and picks_by_arrival(step.picked_by) for step in run.steps)
    if not has_a_slow_twin and not any(_races_in(run)):
        return None

    # A text outlasts more changes to the app than a job does, but it may vary from run to run.
    for picker_of in (_by_text_if_possible, _by_anything_but_text):
        pickers = _pickers_of(run, partial(picker_of, run=run))
        again = _in_any_order(found, pickers, try_out)
        if again is None:
            continue
        # Equal requests that can't change places are no twins. The later one is a retry.
        is_needed = bool(again.example.orders) or not all(are_equal(*pair) for pair in _races_in(run))
        return again if is_needed or not any(map(picks_by_arrival, pickers)) else None
    return None


def _races_in(run: LoopRun) -> Iterator[tuple[Step, Step]]:
    """Each step that could have lost its turn, with one that could have taken it."""
    for steps in run.backstage.steps_by_message():
        for step in steps:
            if step.scripted and not is_endless(step.move):  # Every request gets an endless turn.
                yield from ((step, other) for other in steps if _could_take_the_turn_of(step, other, run))


def _could_take_the_turn_of(step: Step, other: Step, run: LoopRun) -> bool:
    is_one_job = step.job == other.job and run.jobs.is_bound_to_its_job(step)
    if other is step or is_one_job or are_in_one_loop(step, other):
        return False
    known_calls = [call for call in calls_in(step.move) if step.offer.tool_for(call)]
    return all(map(other.offer.tool_for, known_calls))


def _pickers_of(run: LoopRun, picker_of: Callable[[Step], Picker]) -> list[Slow | TurnFor]:
    """The whole script, in which each entry waits for its own request."""
    pickers: list[Slow | TurnFor] = []
    for step in run.steps:
        if step.picked_by:
            pickers.append(Slow(**vars(picker_of(step))) if picks_by_arrival(step.picked_by) else step.picked_by)
    is_repeating = False
    for step in run.steps:
        if differs_from_the_default(step, run.director) and not (is_repeating and is_endless(step.move)):
            move = step.as_written
            pickers.append(TurnFor(**vars(picker_of(step)), turn=as_written(move) if isinstance(move, tuple) else move))
            is_repeating |= is_endless(move)
    return pickers


def _by_text_if_possible(step: Step, run: LoopRun) -> Picker:
    rivals = [each.offer for each in run.steps if each is not step and not are_in_one_loop(step, each)]
    picker = picker_by_text(step.offer, rivals, run.block.log.redactor.text)
    if picker is None:
        return picker_by_job(step, run) or picker_by_arrival(step, run)
    return replace(picker, skip=sum(fits(picker, each.offer, each.job) for each in steps_before(step, run)))


def _by_anything_but_text(step: Step, run: LoopRun) -> Picker:
    return picker_by_job(step, run) or picker_by_arrival(step, run, by_text_too=False)


def _in_any_order(
    found: Found[Scenario, LoopRun], pickers: list[Slow | TurnFor], try_out: _TryOut
) -> Found[Scenario, LoopRun] | None:
    """Tries the orders of arrival as the test will. It keeps those in which each entry finds its request."""
    __tracebackhide__ = True
    scenarios = [_scenario_of(found, in_order(pickers, order)) for order in orders_of(pickers, found.run)]
    trials = [trial for trial in map(try_out, scenarios) if _shows(trial, found) or _may_be_played(trial)]
    playable = [trial.example for trial in trials]
    is_left_to_luck = len(playable) > 1

    failing = next((trial for trial in trials if _shows(trial, found)), None)
    if failing is None and is_left_to_luck:
        failing = next((trial for trial in map(try_out, playable * TRIES) if _shows(trial, found)), None)
    again = None if failing is None else found_in(failing)
    if again is None or not is_left_to_luck:
        return again
    orders = tuple(tuple(picker.skip for picker in scenario.pickers) for scenario in playable)
    return replace(again, example=replace(again.example, orders=orders))


def _scenario_of(found: Found[Scenario, LoopRun], pickers: list[Slow | TurnFor]) -> Scenario:
    messages = tuple(message.text for message in found.run.backstage.messages if message.text is not None)
    return replace(
        found.example,
        moves=tuple((picker,) for picker in pickers if isinstance(picker, Slow)),
        turns_for=tuple(picker for picker in pickers if isinstance(picker, TurnFor)),
        messages=messages or None,
    )


def _may_be_played(trial: Trial[Scenario, LoopRun]) -> bool:
    """Whether each entry that goes by arrival found a request. The app may end before the others find theirs."""
    if trial.bug is not None and trial.bug.kind is BugKind.EFFECT:
        return False  # The test has no guard.
    waiting = filter(None, map(picks_its_request, trial.run.director.unplayed))
    return not any(map(picks_by_arrival, waiting))


def _shows(trial: Trial[Scenario, LoopRun], found: Found[Scenario, LoopRun]) -> bool:
    return trial.bug is not None and trial.bug.is_same_as(found.bug)

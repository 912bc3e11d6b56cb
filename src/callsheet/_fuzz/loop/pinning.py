"""Keeps each turn of a failure for the request that took it, where another that raced with it could have.

A request is picked by its text, or else by its job. Where neither can, as for equal requests from another process, only
its arrival is left. Luck decides that, and may decide which job does what, so the test then tries each order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from callsheet._fuzz.budget import Deadline
from callsheet._fuzz.loop.orders import TRIES, can_move, orders_of, picks_by_arrival
from callsheet._fuzz.loop.pickers import (
    are_equal,
    are_in_one_loop,
    picker_by_arrival,
    picker_by_job,
    picker_by_text,
    picker_without_text,
    skipping_to,
)
from callsheet._fuzz.loop.races import may_have_raced
from callsheet._fuzz.loop.regression import differs_from_the_default
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Found, Trial, TryOut, first_to_show
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Picker, Slow
from callsheet._simulator.script import TurnFor, calls_in, is_endless, picks_its_request, turn_of

_Found = Found[Scenario, LoopRun]
_Trial = Trial[Scenario, LoopRun]
_TryOut = TryOut[Scenario, LoopRun]

_SECONDS_TO_SPARE_A_LOOP = 5.0


def pinned(found: _Found, try_out: _TryOut) -> _Found | None:
    """The same bug, shown again by a script whose entries pick their requests. None if there was no race to pin."""
    __tracebackhide__ = True
    run = found.run
    if not found.example.is_left_to_luck and not _has_a_race_to_pin(run):
        return None

    # A text outlasts more changes to the app than a job does, but it may vary from run to run.
    for picker_of in (_by_text_if_possible, picker_without_text):
        again = _in_any_order(found, _pickers_of(run, partial(picker_of, run=run)), try_out)
        if again is not None:
            return None if _pins_only_a_retry(again, run) else again
    return None


def _has_a_race_to_pin(run: LoopRun) -> bool:
    if not may_have_raced(run):
        return False
    slow_parts = [step.picked_by for step in run.steps if step.picked_by]
    return any(_races_in(run)) or len(orders_of(slow_parts, run)) > 1


def _pins_only_a_retry(found: _Found, run: LoopRun) -> bool:
    """Equal requests that can't change places are no twins. The later one is a retry."""
    if found.example.is_left_to_luck:
        return False
    return any(map(picks_by_arrival, found.example.pickers)) and all(are_equal(*race) for race in _races_in(run))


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
            pickers.append(TurnFor(**vars(picker_of(step)), turn=turn_of(step.as_written)))
            is_repeating |= is_endless(step.move)
    return pickers


def _by_text_if_possible(step: Step, run: LoopRun) -> Picker:
    rivals = [each.offer for each in run.steps if each is not step and not are_in_one_loop(step, each)]
    picker = picker_by_text(step.offer, rivals, run.block.log.redactor.text)
    if picker is None:
        return picker_by_job(step, run) or picker_by_arrival(step, run)
    return skipping_to(step, picker, run)


def _in_any_order(found: _Found, pickers: list[Slow | TurnFor], try_out: _TryOut) -> _Found | None:
    """Tries the orders as the test will. It keeps those in which each entry finds its request."""
    __tracebackhide__ = True
    trials = []
    for order in orders_of(pickers, found.run):
        trial = try_out(_scenario_of(found, order))
        if trial.shows(found.bug) or _may_be_played(trial):
            trials.append(trial)
    playable = [trial.example for trial in trials]
    if len(playable) < 2:
        return first_to_show(found.bug, trials)

    again = first_to_show(found.bug, chain(trials, map(try_out, playable * TRIES)))
    if again is None:
        return None
    scenario = replace(again.example, is_left_to_luck=True)
    is_final = found.example.is_left_to_luck  # A failure that is pinned for the first time is yet to be shrunk.
    if is_final and _all_show(chain(trials, map(try_out, playable * TRIES)), found):
        return replace(again, example=scenario)
    others = [each for each in playable if each is not again.example]
    orders = tuple(tuple(each.pickers) for each in [scenario, *others])
    return replace(again, example=replace(scenario, orders=orders))


def _all_show(trials: Iterable[_Trial], found: _Found) -> bool:
    """If so, the order plays no part, and the test needs no loop. That is worth only a short wait."""
    __tracebackhide__ = True
    if found.bug.took_long:
        return False
    deadline = Deadline(_SECONDS_TO_SPARE_A_LOOP)
    return all(trial.shows(found.bug) and not deadline.has_passed for trial in trials)


def _scenario_of(found: _Found, pickers: Sequence[Picker]) -> Scenario:
    messages = tuple(message.text for message in found.run.backstage.messages if message.text is not None)
    scenario = found.example.with_pickers(pickers)
    return replace(scenario, messages=messages or None, decides_a_race=scenario.has_a_slow_part, is_left_to_luck=False)


def _may_be_played(trial: _Trial) -> bool:
    """Whether each entry that can move found a request. The app may end before the others find theirs."""
    director = trial.run.director
    waiting = filter(None, map(picks_its_request, director.unplayed))
    return director.heard and not any(map(can_move, waiting))

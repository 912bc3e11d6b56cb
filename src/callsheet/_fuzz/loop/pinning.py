"""Keeps each turn of a failure for the request that took it, where another that raced with it could have."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from callsheet._fuzz.loop.pickers import picker_by_job, picker_by_text, steps_before
from callsheet._fuzz.loop.regression import differs_from_the_default
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Found
from callsheet._simulator.director import Step
from callsheet._simulator.parts import Picker, as_written
from callsheet._simulator.picking import fits
from callsheet._simulator.script import TurnFor, calls_in

_MOST_STEPS = 64
"""Each is compared with every other."""


def pinnings_of(found: Found[Scenario, LoopRun]) -> Iterator[Scenario]:
    """By text, which outlasts more changes to the app. Then by job alone, since a text may vary from run to run."""
    run = found.run
    if not run.backstage.observed().may_hedge or len(run.steps) > _MOST_STEPS:
        return
    pairs = (pair for steps in run.backstage.steps_by_message() for pair in permutations(steps, 2))
    if not any(_could_have_lost_its_turn(step, other) for step, other in pairs):
        return

    steps = [step for step in run.steps if differs_from_the_default(step, run.director)]
    slow_parts = tuple((step.picked_by,) for step in run.steps if step.picked_by)
    messages = tuple(message.text for message in run.backstage.messages if message.text is not None)
    for picker_of in (_by_text_or_job, picker_by_job):
        turns_for = tuple(_turn_for(picker, step) for step in steps if (picker := picker_of(step, run)))
        if len(turns_for) == len(steps):
            yield replace(found.example, moves=slow_parts, turns_for=turns_for, messages=messages or None)


def _could_have_lost_its_turn(step: Step, other: Step) -> bool:
    is_one_job = step.job is not None and step.job == other.job
    if not step.scripted or is_one_job or _are_in_one_loop(step, other):
        return False
    known_calls = [call for call in calls_in(step.move) if step.offer.tool_for(call)]
    return all(map(other.offer.tool_for, known_calls))


def _are_in_one_loop(one: Step, other: Step) -> bool:
    """Whether the history of either goes on from that of the other."""
    shorter, longer = sorted((one.offer.context.items(), other.offer.context.items()), key=len)
    return len(shorter) < len(longer) and longer[: len(shorter)] == shorter


def _by_text_or_job(step: Step, run: LoopRun) -> Picker | None:
    rivals = [each.offer for each in run.steps if each is not step and not _are_in_one_loop(step, each)]
    picker = picker_by_text(step.offer, rivals, run.block.log.redactor.text)
    if picker is None:
        return picker_by_job(step, run)
    return replace(picker, skip=sum(fits(picker, each.offer, each.job) for each in steps_before(step, run)))


def _turn_for(picker: Picker, step: Step) -> TurnFor:
    move = step.as_written
    return TurnFor(**vars(picker), turn=as_written(move) if isinstance(move, tuple) else move)

"""The signs that requests race, and scripts that make one slow, so that finding a race's bug is not left to luck."""

from collections.abc import Iterator
from itertools import pairwise

from callsheet._fuzz.loop.pickers import (
    are_equal,
    are_in_one_loop,
    picker_by_arrival,
    picker_by_job,
    picker_by_text,
    steps_before,
)
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._simulator.director import Step
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Slow
from callsheet._simulator.script import Move
from callsheet._watching.lineage import MAIN_JOB

MOST_SLOW_REQUESTS = 4


def with_one_slow_request(run: LoopRun) -> Iterator[list[Move]]:
    """For each of its first few requests, the run's script with that one slow."""
    steps = [step for step in run.steps if not step.offer.is_aside]
    for place, step in enumerate(steps[:MOST_SLOW_REQUESTS]):
        slow = slow_on(step, run)
        yield [(slow,), *(each.as_written for each in steps if each.scripted)]
        if slow.job:  # If it is a worker after all, it may send something else next time.
            yield [*(each.as_written for each in steps[:place]), (Slow(),)]


def sends_side_by_side(run: LoopRun) -> bool:
    """Whether the app may have two requests under way at once, even if one worker happened to send both."""
    if run.backstage.has_concurrent_requests or run.jobs.were_started_together:
        return True
    return any(map(run.jobs.may_be_from_a_worker, _steps_apart_from_the_next(run)))


def may_have_raced(run: LoopRun) -> bool:
    """Whether its requests might arrive in another order next time. We can't see how another process sends them."""
    if run.backstage.observed().may_hedge or sends_side_by_side(run):
        return True
    return any(step.offer.is_served for step in _steps_apart_from_the_next(run))


def _steps_apart_from_the_next(run: LoopRun) -> Iterator[Step]:
    for steps in run.backstage.steps_by_message():
        for step, following in pairwise(steps):
            if step.job != MAIN_JOB and not are_in_one_loop(step, following):
                yield step


def slow_on(step: Step, run: LoopRun) -> Slow:
    """What picks a request. Its text outlasts more changes to the app than its job."""
    picker = picker_by_text(step.offer, _rivals_of(step, run), run.block.log.redactor.text) or picker_by_job(step, run)
    return Slow(**vars(picker or picker_by_arrival(step, run)))


def _rivals_of(step: Step, run: LoopRun) -> list[Offer]:
    """The requests that may arrive before a step's own."""
    earlier = steps_before(step, run)
    later = run.director.steps[len(earlier) : len(earlier) + MOST_SLOW_REQUESTS]
    beside = [each for each in later if each.job != step.job or not _follows(each, step, run)]
    return [each.offer for each in [*earlier, *beside]]


def _follows(later: Step, earlier: Step, run: LoopRun) -> bool:
    """Whether it goes on from the other, or repeats it. What a worker sends twice may be two pieces of work."""
    is_a_repeat = are_equal(later, earlier) and run.jobs.is_bound_to_its_job(earlier)
    return is_a_repeat or len(later.offer.history) > len(earlier.offer.history)

"""Scripts that decide a race, so that neither finding its bug nor repeating it is left to luck."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

from callsheet._fuzz.loop.pickers import (
    are_equal,
    are_in_one_loop,
    picker_by_arrival,
    picker_by_job,
    picker_by_text,
    steps_before,
)
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Found
from callsheet._simulator.director import Step
from callsheet._simulator.offer import Offer
from callsheet._simulator.parts import Call, Slow
from callsheet._simulator.script import Move, calls_in, picks_its_request
from callsheet._watching.lineage import MAIN_JOB

_MOST_ORDERINGS = 8
_MOST_SLOW_REQUESTS = 4


def with_one_slow_request(run: LoopRun) -> Iterator[list[Move]]:
    """For each of its first few requests, the run's script with that one slow."""
    steps = [step for step in run.steps if not step.offer.is_aside]
    for place, step in enumerate(steps[:_MOST_SLOW_REQUESTS]):
        slow = _slow_on(step, run)
        yield [(slow,), *(each.as_written for each in steps if each.scripted)]
        if slow.job:  # If it is a worker after all, it may send something else next time.
            yield [*(each.as_written for each in steps[:place]), (Slow(),)]


def orderings_of(found: Found[Scenario, LoopRun]) -> list[Scenario]:
    """The scenario of a run with a race, which is decided in each way.

    Tasks race as threads do: `asyncio.as_completed` starts them in no order.
    """
    if found.example.never_ends:
        return []  # Each run would be long, and no order gives a loop a cap.
    return [*_orderings_of_requests(found), *_orderings_of_calls(found)]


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


def keeps_its_race_decided(scenario: Scenario) -> bool:
    if not scenario.decides_a_race or any(map(picks_its_request, scenario.moves)):
        return True
    return any(call.fault == "slow" for move in scenario.moves for call in calls_in(move))


def _orderings_of_requests(found: Found[Scenario, LoopRun]) -> Iterator[Scenario]:
    """The last one leaves every request at its own pace."""
    run, scenario = found.run, found.example
    if not may_have_raced(run) or any(map(picks_its_request, scenario.moves)):
        return
    suspects = [step for step in run.steps if step.is_slow] or run.backstage.steps_by_message()[-1]
    picking = [_slow_on(step, run) for step in suspects[:_MOST_SLOW_REQUESTS]]
    if not picking:
        return
    moves = tuple(move for move in scenario.moves if move != (Slow(),))
    for slow in picking:
        yield replace(scenario, moves=((slow,), *moves), decides_a_race=True)
    yield replace(scenario, moves=moves)


def _slow_on(step: Step, run: LoopRun) -> Slow:
    """What picks a request. Its text outlasts more changes to the app than its job."""
    picker = picker_by_text(step.offer, _rivals_of(step, run), run.block.log.redactor.text) or picker_by_job(step, run)
    return Slow(**vars(picker or picker_by_arrival(step, run)))


def _rivals_of(step: Step, run: LoopRun) -> list[Offer]:
    """The requests that may arrive before a step's own."""
    earlier = steps_before(step, run)
    later = run.director.steps[len(earlier) : len(earlier) + _MOST_SLOW_REQUESTS]
    beside = [each for each in later if each.job != step.job or not _follows(each, step, run)]
    return [each.offer for each in [*earlier, *beside]]


def _follows(later: Step, earlier: Step, run: LoopRun) -> bool:
    """Whether it goes on from the other, or repeats it. What a worker sends twice may be two pieces of work."""
    is_a_repeat = are_equal(later, earlier) and run.jobs.is_bound_to_its_job(earlier)
    return is_a_repeat or len(later.offer.history) > len(earlier.offer.history)


def _orderings_of_calls(found: Found[Scenario, LoopRun]) -> list[Scenario]:
    """One for each call that has another beside it, in which that call is slow."""
    backstage = found.run.backstage
    if backstage.runs.flows <= backstage.askers:
        return []
    moves = tuple(map(_at_their_own_pace, found.example.moves))
    watched = set(backstage.runs.handlers.definitions)
    scripts = islice(_with_one_slow_call(moves, watched), _MOST_ORDERINGS)
    return [replace(found.example, moves=script, decides_a_race=True) for script in scripts]


def _at_their_own_pace(move: Move) -> Move:
    if not isinstance(move, tuple):
        return move
    return tuple(
        replace(part, fault=None) if isinstance(part, Call) and part.fault == "slow" else part for part in move
    )


def _with_one_slow_call(moves: tuple[Move, ...], watched: set[str]) -> Iterator[tuple[Move, ...]]:
    for number, move in enumerate(moves):
        if not isinstance(move, tuple) or len(calls_in(move)) < 2:
            continue
        for place, part in enumerate(move):
            if isinstance(part, Call) and part.fault is None and part.name in watched:
                slowed = (*move[:place], replace(part, fault="slow"), *move[place + 1 :])
                yield (*moves[:number], slowed, *moves[number + 1 :])

"""Finds out whether a failure depends on a race, by making each racing request or call slow in turn.

Tasks race as threads do: `asyncio.as_completed` starts them in no order.
"""

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import islice

from callsheet._fuzz.budget import Deadline
from callsheet._fuzz.loop.orders import TRIES, can_move, tries_of
from callsheet._fuzz.loop.pickers import picker_without_text
from callsheet._fuzz.loop.races import MOST_SLOW_REQUESTS, may_have_raced, slow_on
from callsheet._fuzz.loop.scenario import Scenario, is_slow
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Found, TryOut, first_to_show
from callsheet._simulator.parts import Call, Slow
from callsheet._simulator.script import Move, calls_in, picks_its_request

_Found = Found[Scenario, LoopRun]
_TryOut = TryOut[Scenario, LoopRun]
_Decision = list[Scenario]
"""One way to decide the race, in each way that its turns may be given out."""

_MOST_SLOW_CALLS = 8
_SECONDS_FOR_A_DECISION = 5.0
_SECONDS_FOR_MORE_ROUNDS = 2.0


def decided(found: _Found, try_out: _TryOut) -> _Found | None:
    """The same bug with one slow part if it shows in only some orders, and else with none. None leaves it as it is."""
    __tracebackhide__ = True
    scenario, run = found.example, found.run
    if scenario.never_ends:
        return None  # Each run would be long, and no order gives a loop a cap.
    if any(map(picks_its_request, scenario.moves)) and not scenario.decides_a_race:
        return None  # Shrinking has kept this slow part, so the race is decided already.

    slow_parts = []
    if may_have_raced(run):
        slow_parts = _slow_requests(run, next_run=try_out(scenario).run)

    plain = replace(scenario.with_all_moves(list(map(_at_its_own_pace, scenario.all_moves))), decides_a_race=False)
    slowed = [*_with_each_slow_request(plain, slow_parts, run), *_with_each_slow_call(plain, run)]
    if not slowed:
        return None

    # Where luck may decide which request is slow, one round proves little.
    rounds = TRIES if any(map(can_move, slow_parts)) else 1
    return _compare(found, [*slowed, tries_of(plain, run)], rounds, try_out)


def keeps_its_race_decided(scenario: Scenario) -> bool:
    return scenario.has_a_slow_part or not scenario.decides_a_race


def _compare(found: _Found, decisions: list[_Decision], rounds: int, try_out: _TryOut) -> _Found | None:
    """The last decision has no slow part. It is enough if every decision shows the bug every time."""
    __tracebackhide__ = True
    with_a_slow_part = plain = None
    has_missed = False
    for _ in Deadline(_SECONDS_FOR_MORE_ROUNDS).cut_short(range(rounds)):
        for decision in decisions:
            tries = Deadline(_SECONDS_FOR_A_DECISION).cut_short(decision)
            shown = first_to_show(found.bug, map(try_out, tries))
            if shown is None:
                has_missed = True
            elif shown.example.decides_a_race:
                with_a_slow_part = with_a_slow_part or shown
            else:
                plain = shown
            if has_missed and with_a_slow_part:
                return with_a_slow_part
    return plain if found.example.has_a_slow_part and not has_missed else None


def _slow_requests(run: LoopRun, next_run: LoopRun) -> list[Slow]:
    """One for each of a few requests that may have raced. Those that were slow come first."""
    suspects = [step for step in run.steps if step.is_slow]
    suspects += [step for step in run.backstage.steps_by_message()[-1] if not step.is_slow]
    slow_parts = []
    for step in suspects[:MOST_SLOW_REQUESTS]:
        slow = slow_on(step, run)
        has_varied = slow.on is not None and not any(each.offer.holds(slow.on) for each in next_run.director.steps)
        slow_parts.append(Slow(**vars(picker_without_text(step, run))) if has_varied else slow)
    return slow_parts


def _with_each_slow_request(plain: Scenario, slow_parts: list[Slow], run: LoopRun) -> Iterator[_Decision]:
    """Where turns move, a slow part both stays in its place and moves with them. Either may be the one that tells."""
    tries = tries_of(plain, run)
    for slow in slow_parts:
        yield [_with_slow_request(each, slow) for each in tries]
        if len(tries) > 1 and can_move(slow):
            yield tries_of(_with_slow_request(plain, slow), run)


def _with_each_slow_call(plain: Scenario, run: LoopRun) -> Iterator[_Decision]:
    runs = run.backstage.runs
    if runs.flows <= run.backstage.askers:
        return
    for moves in islice(_with_one_slow_call(plain.all_moves, runs.handlers.definitions), _MOST_SLOW_CALLS):
        yield tries_of(replace(plain.with_all_moves(moves), decides_a_race=True), run)


def _with_slow_request(scenario: Scenario, slow: Slow) -> Scenario:
    return replace(scenario, moves=((slow,), *scenario.moves), decides_a_race=True)


def _at_its_own_pace(move: Move) -> Move:
    if not isinstance(move, tuple):
        return move
    parts = (part for part in move if not isinstance(part, Slow))
    return tuple(replace(part, fault=None) if isinstance(part, Call) and is_slow(part) else part for part in parts)


def _with_one_slow_call(moves: list[Move], watched: Container[str]) -> Iterator[list[Move]]:
    """One script for each call that has another beside it."""
    for number, move in enumerate(moves):
        if not isinstance(move, tuple) or len(calls_in(move)) < 2:
            continue
        for place, part in enumerate(move):
            if isinstance(part, Call) and part.fault is None and part.name in watched:
                slowed = (*move[:place], replace(part, fault="slow"), *move[place + 1 :])
                yield [*moves[:number], slowed, *moves[number + 1 :]]

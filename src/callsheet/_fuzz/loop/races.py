"""Turns a race between threads, which a run has met by luck, into a script that decides it."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.trials import Found
from callsheet._simulator.parts import Call
from callsheet._simulator.script import Move, calls_in

_MOST_ORDERINGS = 8


def orderings_of(found: Found[Scenario, LoopRun]) -> list[Scenario]:
    """One for each call that has another beside it, in which that call is slow."""
    backstage = found.run.backstage
    if not any(isinstance(flow, threading.Thread) for flow in backstage.runs.flows - backstage.askers):
        return []  # Tasks take their turns in the same order each time.
    moves = tuple(map(_at_their_own_pace, found.example.moves))
    watched = set(backstage.runs.handlers.definitions)
    scripts = islice(_with_one_slow_call(moves, watched), _MOST_ORDERINGS)
    return [replace(found.example, moves=script, decides_a_race=True) for script in scripts]


def keeps_its_race_decided(scenario: Scenario) -> bool:
    calls = (call for move in scenario.moves for call in calls_in(move))
    return not scenario.decides_a_race or any(call.fault == "slow" for call in calls)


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

"""The engine's phases, on examples that are plain numbers."""

import inspect
from types import SimpleNamespace

import pytest

from callsheet._fuzz import drivers
from callsheet._fuzz.engine import Engine, Plan
from callsheet._fuzz.profile import settings_for
from callsheet._fuzz.sources import Listed
from callsheet._fuzz.trials import Bug, BugKind, Trial
from callsheet._guard import runner
from callsheet._guard.frames import is_the_fuzzers

CRASH = Bug(BugKind.CRASH, "crashed", identity="here")
OTHER_CRASH = Bug(BugKind.CRASH, "crashed", identity="there")
TIMEOUT = Bug(BugKind.TIMEOUT, "hung")
EFFECT = Bug(BugKind.EFFECT, "wrote")


class Listening(Listed):
    def __init__(self, examples):
        super().__init__(examples)
        self.heard = []

    def learn(self, trial):
        self.heard.append(trial.example)


def run(bug_of, *sources):
    plan = Plan(
        sources=sources,
        run_trial=None,
        simpler=lambda number, cautious: range(number),
        profile=settings_for("engine", 0),
        effects=(),
        timeout=10,
    )
    return Engine(plan, lambda number, timeout: Trial(number, f"run of {number}", bug_of(number, timeout))).run()


def test_every_source_hears_of_every_trial():
    sources = [Listening([1]), Listening([4, 9]), Listening([7])]
    found = run(lambda number, timeout: CRASH if number >= 3 else None, *sources)
    assert (found.example, found.run, found.repeats) == (3, "run of 3", True)
    assert [source.heard for source in sources] == [[1, 4, 0, 1, 2, 3, 3, 9, 7]] * 3


def test_shrinking_keeps_to_one_bug():
    bugs = {0: OTHER_CRASH, 1: Bug(BugKind.INVARIANT, "", identity="here"), 2: CRASH, 5: CRASH}
    assert run(lambda number, timeout: bugs.get(number), Listed([5])).example == 2


def test_an_effect_met_while_shrinking_is_reported_and_not_run_again():
    source = Listening([5])
    found = run(lambda number, timeout: {1: EFFECT, 5: CRASH}.get(number), source)
    assert (found.bug, source.heard) == (EFFECT, [5, 0, 1])


def test_an_example_that_is_merely_slow_does_not_replace_a_timeout():
    found = run(lambda seconds, timeout: TIMEOUT if seconds > timeout else None, Listed([20]))
    assert (found.example, found.repeats) == (20, True)


@pytest.mark.parametrize("module", [drivers, runner])
def test_the_guard_knows_the_fuzzers_frames(module):
    assert is_the_fuzzers(SimpleNamespace(f_globals=vars(module)))
    assert not is_the_fuzzers(inspect.currentframe())

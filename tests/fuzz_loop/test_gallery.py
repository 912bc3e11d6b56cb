"""With default settings, every bug in the gallery is caught and shrunk, and no sound loop is blamed."""

import os

import hypothesis
import pytest
from gallery import BUGGY, SOUND, one_message_expected

from callsheet import FuzzFailure, LoopViolation, fuzz_loop, simulate

pytestmark = pytest.mark.slow

# A sound loop plays every script, which takes seconds for each seed.
SEEDS_FOR_SOUND = range(2 if os.environ.get("CI") else 1)


@pytest.fixture
def seeded(monkeypatch):
    """Does what `--hypothesis-seed` does, whatever the profile."""
    before = hypothesis.settings.default
    hypothesis.settings.register_profile("seeded", max_examples=100, derandomize=False, database=None)
    hypothesis.settings.register_profile("before", before)
    hypothesis.settings.load_profile("seeded")
    yield lambda seed: monkeypatch.setattr(hypothesis.core, "global_force_seed", seed)
    hypothesis.settings.load_profile("before")


def assert_caught_shrunk_and_reproduced(loop, symptom, turns, **options):
    with pytest.raises(FuzzFailure) as caught:
        fuzz_loop(loop, **options)
    assert str(caught.value).startswith(symptom)
    assert len(caught.value.example) == turns

    cause = caught.value.__cause__
    with pytest.raises(type(cause)) as again, simulate(caught.value.example):
        loop()
    assert str(again.value).startswith(symptom if isinstance(cause, LoopViolation) else str(cause))


@pytest.mark.parametrize(("loop", "symptom", "turns"), BUGGY.values(), ids=BUGGY)
def test_a_classic_bug_is_caught_with_no_random_search(loop, symptom, turns):
    assert_caught_shrunk_and_reproduced(loop, symptom, turns, max_examples=0)


def test_the_known_scripts_miss_the_rare_bug():
    results = []
    fuzz_loop(one_message_expected, max_examples=0, invariant=lambda history, result: results.append(result))
    assert "Done." in results


@pytest.mark.parametrize("seed", range(20))
def test_the_random_search_catches_the_rare_bug(seeded, seed):
    seeded(seed)
    assert_caught_shrunk_and_reproduced(one_message_expected, "the app raised ValueError: too many", 1, max_rounds=1)


@pytest.mark.parametrize("loop", SOUND.values(), ids=SOUND)
def test_sound_loop_passes(seeded, loop):
    rounds = set()
    for seed in SEEDS_FOR_SOUND:
        seeded(seed)
        fuzz_loop(loop, invariant=lambda history, result: rounds.add(len({call.turn for call in history.calls})))
    assert rounds >= {1, 2, 3}

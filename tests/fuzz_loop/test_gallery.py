"""With default settings, under each of 20 seeds: every bug is caught and shrunk, and no sound loop is blamed."""

import os

import hypothesis
import pytest
from gallery import BUGGY, SOUND

from callsheet import FuzzFailure, LoopViolation, fuzz_loop, simulate

SEEDS = range(20)
# A sound loop plays every script, so all the seeds take minutes.
SEEDS_FOR_SOUND = SEEDS if os.environ.get("CI") else SEEDS[:1]


@pytest.fixture
def seeded(monkeypatch):
    """Does what `--hypothesis-seed` does, whatever the profile."""
    before = hypothesis.settings.default
    hypothesis.settings.register_profile("seeded", max_examples=100, derandomize=False, database=None)
    hypothesis.settings.register_profile("before", before)
    hypothesis.settings.load_profile("seeded")
    yield lambda seed: monkeypatch.setattr(hypothesis.core, "global_force_seed", seed)
    hypothesis.settings.load_profile("before")


def test_the_gallery_is_large_enough():
    assert len(BUGGY) >= 20


@pytest.mark.parametrize(("loop", "symptom", "turns"), BUGGY.values(), ids=BUGGY)
def test_bug_is_caught_shrunk_and_reproduced(seeded, loop, symptom, turns):
    for seed in SEEDS:
        seeded(seed)
        with pytest.raises(FuzzFailure) as caught:
            fuzz_loop(loop)
        assert str(caught.value).startswith(symptom)
        assert len(caught.value.example) == turns
    cause = caught.value.__cause__
    with pytest.raises(type(cause)) as again, simulate(caught.value.example):
        loop()
    assert str(again.value).startswith(symptom if isinstance(cause, LoopViolation) else str(cause))


@pytest.mark.parametrize("loop", SOUND.values(), ids=SOUND)
def test_sound_loop_passes(seeded, loop):
    rounds = set()
    for seed in SEEDS_FOR_SOUND:
        seeded(seed)
        fuzz_loop(loop, invariant=lambda history, result: rounds.add(len({call.turn for call in history.calls})))
    assert rounds >= {1, 2, 3}

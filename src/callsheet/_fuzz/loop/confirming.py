"""Makes sure that the shrunk failure of a loop fails again, however its requests race.

Where they do, luck decides which gets which turn, and a needless turn may seem needed. So such a failure is pinned,
which ties each turn to a request. It is then shrunk again, and pinning the result confirms it.
"""

from callsheet._fuzz.loop.deciding import decided
from callsheet._fuzz.loop.pinning import pinned
from callsheet._fuzz.loop.rivals import Rivals
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import LoopRun
from callsheet._fuzz.shrinker import Shrinker
from callsheet._fuzz.trials import Found

_Found = Found[Scenario, LoopRun]
_Shrinker = Shrinker[Scenario, LoopRun]


def confirm_despite_races(shrinker: _Shrinker, original: _Found, shrunk: _Found, *, rivals: Rivals) -> _Found:
    __tracebackhide__ = True
    shrunk = _with_its_race_decided(shrunk, shrinker, rivals)
    first_pinned = _pinned(shrunk, shrinker, rivals)
    if first_pinned is None:
        return shrinker.confirm(original, shrunk)

    smallest = _with_its_race_decided(shrinker.shrink(first_pinned), shrinker, rivals)
    if shrinker.was_a_habit(smallest):
        return first_pinned
    return _pinned(smallest, shrinker, rivals) or shrinker.confirm(first_pinned, smallest)


def _with_its_race_decided(found: _Found, shrinker: _Shrinker, rivals: Rivals) -> _Found:
    """A bug that shows in only some orders was found by luck, and its test must not depend on that."""
    __tracebackhide__ = True
    found = rivals.fullest(found, shrinker.try_in_full)
    without_luck = decided(found, shrinker.trying_near(found.bug))
    if without_luck is None:
        return found
    smaller = shrinker.shrink(without_luck)
    # What is left may depend on another race.
    return smaller if smaller is without_luck else _with_its_race_decided(smaller, shrinker, rivals)


def _pinned(found: _Found, shrinker: _Shrinker, rivals: Rivals) -> _Found | None:
    __tracebackhide__ = True
    return pinned(rivals.fullest(found, shrinker.try_in_full), shrinker.try_in_full)

"""`fuzz_loop` and `afuzz_loop`."""

from collections.abc import Callable, Iterable
from typing import Any

from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.handler.api import Raises
from callsheet._fuzz.loop.discovery import Exploration
from callsheet._fuzz.loop.trial import LoopInvariant, LoopTrial
from callsheet._fuzz.plan import exception_types
from callsheet._guard.runner import NeedsAwaiting
from callsheet._schema.limits import ShortRefusals
from callsheet._simulator.director import Answerer
from callsheet._simulator.faults import Faults
from callsheet._simulator.tools import LoopValues


def fuzz_loop(
    app: Callable[[], Any],
    *,
    values: LoopValues | None = None,
    exclude: Iterable[str] = (),
    answer: Answerer | None = None,
    faults: Faults = (),
    raises: Raises = (),
    invariant: LoopInvariant | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_rounds: int = 3,
    max_examples: int | None = None,
) -> None:
    """Call `app()` once for each script of a simulated model: known dangerous ones, then those that Hypothesis finds.

    The tools are learnt from the app's requests, and those in `exclude` are never called. `values` steers arguments,
    by tool and then by name. `faults` adds any of "truncated", "malformed-arguments", "unknown-tool", "refusal",
    "rate-limit", "server-error", "disconnect" and "endless-calls"; True adds all.

    Raises `FuzzFailure`, with the shrunk script, if a rule fails, the app raises anything outside `raises`, outlasts
    `timeout` seconds or tries an effect that is not in `effects`, or if `invariant(history, result)` raises or returns
    false. An async app runs on one private event loop; in an async test, await `afuzz_loop` instead.
    """
    __tracebackhide__ = True
    exploration = Exploration(values, exclude, faults, max_rounds)
    trial = LoopTrial(app, exploration, answer, exception_types(raises), invariant, allow, deny, in_async_test=False)
    try:
        with ShortRefusals(), trial.between_examples():
            found = search(trial.plan(effects, timeout, max_examples))
    except NeedsAwaiting:
        raise TypeError("An event loop is already running, so use `await afuzz_loop(...)` here.") from None
    trial.conclude(found)


async def afuzz_loop(
    app: Callable[[], Any],
    *,
    values: LoopValues | None = None,
    exclude: Iterable[str] = (),
    answer: Answerer | None = None,
    faults: Faults = (),
    raises: Raises = (),
    invariant: LoopInvariant | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_rounds: int = 3,
    max_examples: int | None = None,
) -> None:
    """`fuzz_loop` for an async test. Every example runs on the test's own asyncio event loop."""
    __tracebackhide__ = True
    exploration = Exploration(values, exclude, faults, max_rounds)
    trial = LoopTrial(app, exploration, answer, exception_types(raises), invariant, allow, deny, in_async_test=True)
    with ShortRefusals(), trial.between_examples():
        found = await asearch(trial.plan(effects, timeout, max_examples))
    trial.conclude(found)

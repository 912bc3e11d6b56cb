"""`fuzz_loop` and `afuzz_loop`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from callsheet import _settings
from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.engine import Plan
from callsheet._fuzz.loop import report
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.shrinking import simpler_scenarios
from callsheet._fuzz.loop.sources import KnownScenarios, drawn_scenarios
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopInvariant, LoopRun
from callsheet._fuzz.options import Raises, checked_max_examples, checked_raises, checked_timeout
from callsheet._fuzz.profile import key_for, settings_for
from callsheet._fuzz.sources import Drawn
from callsheet._fuzz.trials import Found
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

    The tools are learnt from the app's requests, and its real handlers run. It raises `FuzzFailure`, with the shrunk
    script, if the app breaks a rule or the invariant, crashes, outlasts the timeout or tries an effect. An async app
    runs on one private event loop; in an async test, await `afuzz_loop` instead.

    Args:
        app: Runs the tool loop once, from a fresh start. It takes no arguments, and may be async.
        values: Hypothesis strategies by tool, then by argument. A custom tool's one argument is `input`.
        exclude: The names of tools that the model must never call.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script. Use it for a router's or a guardrail's request.
        faults: Failures to play, of "truncated", "malformed-arguments", "unknown-tool", "refusal", "rate-limit",
            "server-error", "disconnect" and "endless-calls". True is all of them.
        raises: The exceptions that the app may end with. After a failure of the server, so may the SDK's own.
        invariant: Is given the history and the app's result. It fails the example by raising, or by returning a
            false value other than None.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        effects: What the code may really do, of "subprocess", "files" and "network". Any other effect is refused.
        timeout: The seconds that one example may take, or None for no limit.
        max_rounds: The most turns with calls in one script. Keep it below the app's own cap.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
    """
    __tracebackhide__ = True
    discovery = Discovery(values=values, exclude=exclude, faults=faults, max_rounds=max_rounds)
    fuzzed = FuzzedLoop(
        app, discovery, answer=answer, raises=checked_raises(raises), invariant=invariant, allow=allow, deny=deny
    )
    try:
        with ShortRefusals(), fuzzed.between_trials():
            found = search(_plan(fuzzed, effects=effects, timeout=timeout, max_examples=max_examples))
    except NeedsAwaiting:
        raise TypeError("An event loop is already running, so use `await afuzz_loop(...)` here.") from None
    _conclude(fuzzed, found, in_async_test=False)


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
    """`fuzz_loop` for an async test. Every example runs on the test's own asyncio event loop.

    Args:
        app: Runs the tool loop once, from a fresh start. It takes no arguments, and may be async.
        values: Hypothesis strategies by tool, then by argument. A custom tool's one argument is `input`.
        exclude: The names of tools that the model must never call.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script. Use it for a router's or a guardrail's request.
        faults: Failures to play, of "truncated", "malformed-arguments", "unknown-tool", "refusal", "rate-limit",
            "server-error", "disconnect" and "endless-calls". True is all of them.
        raises: The exceptions that the app may end with. After a failure of the server, so may the SDK's own.
        invariant: Is given the history and the app's result. It fails the example by raising, or by returning a
            false value other than None.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        effects: What the code may really do, of "subprocess", "files" and "network". Any other effect is refused.
        timeout: The seconds that one example may take, or None for no limit.
        max_rounds: The most turns with calls in one script. Keep it below the app's own cap.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
    """
    __tracebackhide__ = True
    discovery = Discovery(values=values, exclude=exclude, faults=faults, max_rounds=max_rounds)
    fuzzed = FuzzedLoop(
        app, discovery, answer=answer, raises=checked_raises(raises), invariant=invariant, allow=allow, deny=deny
    )
    with ShortRefusals(), fuzzed.between_trials():
        found = await asearch(_plan(fuzzed, effects=effects, timeout=timeout, max_examples=max_examples))
    _conclude(fuzzed, found, in_async_test=True)


def _plan(
    fuzzed: FuzzedLoop, *, effects: Iterable[str], timeout: float | None, max_examples: int | None
) -> Plan[Scenario, LoopRun]:
    discovery = fuzzed.discovery
    profile = settings_for(key_for(fuzzed.app, fuzzed.invariant), checked_max_examples(max_examples))
    return Plan(
        sources=[KnownScenarios(discovery), Drawn(drawn_scenarios(discovery), profile)],
        run_trial=fuzzed.run_trial,
        simpler=partial(simpler_scenarios, discovery),
        profile=profile,
        effects=effects,
        timeout=checked_timeout(timeout),
    )


def _conclude(fuzzed: FuzzedLoop, found: Found[Scenario, LoopRun] | None, *, in_async_test: bool) -> None:
    __tracebackhide__ = True
    _settings.current().on_advice(fuzzed.advice())
    if found is None:
        fuzzed.discovery.check_names()
        return
    failure = report.failure(fuzzed, found, in_async_test=in_async_test)
    try:
        fuzzed.discovery.check_names()
    except ValueError as typo:
        failure.add_note(f"Also, unless the search stopped short of that tool: {typo}")
    raise failure from found.bug.cause

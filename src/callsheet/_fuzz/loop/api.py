"""`fuzz_loop` and `afuzz_loop`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from callsheet import _settings
from callsheet._fuzz.budget import Budget
from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.engine import Plan
from callsheet._fuzz.failures import with_others
from callsheet._fuzz.loop import report
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.excuses import Excuses
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.shrinking import simpler_scenarios
from callsheet._fuzz.loop.sources import ChosenScenarios, drawn_scenarios
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopInvariant, LoopRun
from callsheet._fuzz.loop.variations import Variations
from callsheet._fuzz.options import Raises, checked_raises, checked_timeout
from callsheet._fuzz.profile import key_for
from callsheet._fuzz.reach.result import Reach
from callsheet._fuzz.recordings import Recordings
from callsheet._fuzz.sources import Drawn
from callsheet._fuzz.survey import MustReach, Survey
from callsheet._fuzz.trials import Found, RunCode, Trial
from callsheet._guard.runner import NeedsAwaiting
from callsheet._schema.limits import ShortRefusals
from callsheet._simulator.director import Answerer
from callsheet._simulator.faults import Faults
from callsheet._simulator.tools import LoopValues

_TIMEOUTS_FOR_A_LONG_RUN = 10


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
    max_rounds: int | None = None,
    max_examples: int | None = None,
    seconds: float | None = None,
    recordings: Recordings | None = None,
    must_reach: MustReach = (),
) -> Reach:
    """Call `app()` once for each script of a simulated model: known dangerous ones, then those that Hypothesis finds.

    The tools are learnt from the app's requests, and its real handlers run with real ids, so any database that they
    can reach must be a disposable one. It raises `FuzzFailure`, with the shrunk script, if the app breaks a rule or the
    invariant, crashes, outlasts the timeout or tries an effect.

    An async app runs on one private event loop; in an async test, await `afuzz_loop` instead.

    Args:
        app: Runs the tool loop once, from a fresh start. It takes no arguments, and may be async.
        values: Hypothesis strategies by tool, then by argument. A custom tool's one argument is `input`.
        exclude: The names of tools that the model must never call.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script. Use it for a router's or a guardrail's request.
        faults: Failures to play, of "truncated", "malformed-arguments", "unknown-tool", "refusal", "rate-limit",
            "server-error", "disconnect", "failed", "expired", "context-overflow" and "endless-calls". True is all of
            them. "stuck" and "odd-stream" are played only by name.
        raises: The exceptions that the app may end with. After a failure of the server, it may also end with the
            SDK's error, or with its own if that is raised from the SDK's.
        invariant: Is given the history and the app's result. It fails the example by raising, or by returning a
            false value other than None.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        effects: What the code may really do, of "subprocess", "files", "network" and "network:HOST". Any other effect
            is refused. With any but a loopback host, real values come only from the user's messages.
        timeout: The seconds that one example may take, or None for no limit. One that is long on purpose has ten times
            that.
        max_rounds: The most turns with calls in one script. None is three, and more for a handoff, a chain of ids or
            a long run. Past three, the app may stop at a cap of its own.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
        seconds: A budget for the search, which then ignores `max_examples`. None follows `--callsheet-seconds`.
        recordings: Cassettes, folders or `History` objects to learn calls from. Under pytest, None stands for the
            cassettes of the test's module.
        must_reach: Functions that must have run. If one has not, it raises `FuzzFailure`.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    discovery = Discovery(values=values, exclude=exclude, faults=faults, max_rounds=max_rounds)
    fuzzed = FuzzedLoop(
        app, discovery, answer=answer, raises=checked_raises(raises), invariant=invariant, allow=allow, deny=deny
    )
    survey = Survey(
        key_for(app, invariant),
        is_loop=True,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    try:
        with ShortRefusals(), fuzzed.between_trials(), survey.active():
            found = search(_plan(fuzzed, survey, timeout))
    except NeedsAwaiting:
        raise TypeError("An event loop is already running, so use `await afuzz_loop(...)` here.") from None
    return _conclude(fuzzed, survey, found, in_async_test=False)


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
    max_rounds: int | None = None,
    max_examples: int | None = None,
    seconds: float | None = None,
    recordings: Recordings | None = None,
    must_reach: MustReach = (),
) -> Reach:
    """`fuzz_loop` for an async test. Every example runs on the test's own asyncio event loop.

    Args:
        app: Runs the tool loop once, from a fresh start. It takes no arguments, and may be async.
        values: Hypothesis strategies by tool, then by argument. A custom tool's one argument is `input`.
        exclude: The names of tools that the model must never call.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script. Use it for a router's or a guardrail's request.
        faults: Failures to play, of "truncated", "malformed-arguments", "unknown-tool", "refusal", "rate-limit",
            "server-error", "disconnect", "failed", "expired", "context-overflow" and "endless-calls". True is all of
            them. "stuck" and "odd-stream" are played only by name.
        raises: The exceptions that the app may end with. After a failure of the server, it may also end with the
            SDK's error, or with its own if that is raised from the SDK's.
        invariant: Is given the history and the app's result. It fails the example by raising, or by returning a
            false value other than None.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        effects: What the code may really do, of "subprocess", "files", "network" and "network:HOST". Any other effect
            is refused. With any but a loopback host, real values come only from the user's messages.
        timeout: The seconds that one example may take, or None for no limit. One that is long on purpose has ten times
            that.
        max_rounds: The most turns with calls in one script. None is three, and more for a handoff, a chain of ids or
            a long run. Past three, the app may stop at a cap of its own.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
        seconds: A budget for the search, which then ignores `max_examples`. None follows `--callsheet-seconds`.
        recordings: Cassettes, folders or `History` objects to learn calls from. Under pytest, None stands for the
            cassettes of the test's module.
        must_reach: Functions that must have run. If one has not, it raises `FuzzFailure`.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    discovery = Discovery(values=values, exclude=exclude, faults=faults, max_rounds=max_rounds)
    fuzzed = FuzzedLoop(
        app, discovery, answer=answer, raises=checked_raises(raises), invariant=invariant, allow=allow, deny=deny
    )
    survey = Survey(
        key_for(app, invariant),
        is_loop=True,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    with ShortRefusals(), fuzzed.between_trials(), survey.active():
        found = await asearch(_plan(fuzzed, survey, timeout))
    return _conclude(fuzzed, survey, found, in_async_test=True)


def _plan(fuzzed: FuzzedLoop, survey: Survey, timeout: float | None) -> Plan[Scenario, LoopRun]:
    discovery = fuzzed.discovery
    variations = Variations(discovery)
    run_watched = survey.watched(fuzzed.run_trial)
    excuses = Excuses(survey.remarks, discovery.max_rounds)

    async def run_trial(scenario: Scenario, run_code: RunCode) -> Trial[Scenario, LoopRun]:
        __tracebackhide__ = True
        return excuses.applied_to(await run_watched(scenario, run_code))

    return Plan(
        sources=[
            ChosenScenarios(discovery, variations, survey),
            Drawn(drawn_scenarios(discovery, variations), survey.profile, survey.budget),
        ],
        run_trial=run_trial,
        simpler=partial(
            simpler_scenarios,
            discovery,
            lasting_values=survey.explorer.origins.lasting_values,
            simpler_answers=variations.simpler_answers,
        ),
        timeouts_for=_timeouts_for,
        profile=survey.profile,
        effects=survey.permissions,
        timeout=checked_timeout(timeout),
        on_cap=excuses.remark_on_cap,
    )


def _timeouts_for(scenario: Scenario) -> int:
    """An app's cap may lie some hundreds of requests away."""
    return _TIMEOUTS_FOR_A_LONG_RUN if scenario.tests_length or scenario.never_ends else 1


def _conclude(
    fuzzed: FuzzedLoop, survey: Survey, found: Found[Scenario, LoopRun] | None, *, in_async_test: bool
) -> Reach:
    __tracebackhide__ = True
    _settings.current().on_advice(fuzzed.advice())
    if found is None:
        fuzzed.discovery.check_names()
        return survey.conclude()
    failure = with_others(found, partial(report.failure, fuzzed, in_async_test=in_async_test))
    try:
        fuzzed.discovery.check_names()
    except ValueError as typo:
        failure.add_note(f"Also, unless the search stopped short of that tool: {typo}")
    raise failure from found.bug.cause

"""`fuzz_loop` and `afuzz_loop`."""

from collections.abc import Callable, Iterable
from typing import Any

from callsheet._fuzz.budget import Budget
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.search import LoopSearch
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopInvariant
from callsheet._fuzz.options import Raises, checked_raises
from callsheet._fuzz.profile import key_for
from callsheet._fuzz.reach.result import Reach
from callsheet._fuzz.recordings import Recordings
from callsheet._fuzz.survey import MustReach, Survey
from callsheet._simulator.director import Answerer
from callsheet._simulator.faults import Faults
from callsheet._simulator.tools import LoopValues
from callsheet._watching.handlers import NamedHandlers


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
    handlers: NamedHandlers | None = None,
    serve: bool = False,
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
            "server-error", "disconnect", "failed", "expired", "context-overflow", "hang-up", "socket-limit", "reorder"
            and "endless-calls". True is all of them. "stuck", "odd-stream", "tool-error" and "interrupt" are played
            only by name.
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
        handlers: For each tool whose function can't be found, that function.
        serve: Start a loopback server, and point `OPENAI_BASE_URL` at it, for an app in another process.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    discovery = Discovery(values=values, exclude=exclude, faults=faults, max_rounds=max_rounds, serve=serve)
    fuzzed = FuzzedLoop(
        app,
        discovery,
        answer=answer,
        raises=checked_raises(raises),
        invariant=invariant,
        allow=allow,
        deny=deny,
        handlers=handlers,
    )
    survey = Survey(
        key_for(app, invariant),
        is_loop=True,
        is_served=discovery.is_served,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    return LoopSearch(fuzzed, survey, timeout).run()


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
    handlers: NamedHandlers | None = None,
    serve: bool = False,
) -> Reach:
    """`fuzz_loop` for an async test. Every example runs on the test's own asyncio event loop.

    Args:
        app: Runs the tool loop once, from a fresh start. It takes no arguments, and may be async.
        values: Hypothesis strategies by tool, then by argument. A custom tool's one argument is `input`.
        exclude: The names of tools that the model must never call.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script. Use it for a router's or a guardrail's request.
        faults: Failures to play, of "truncated", "malformed-arguments", "unknown-tool", "refusal", "rate-limit",
            "server-error", "disconnect", "failed", "expired", "context-overflow", "hang-up", "socket-limit", "reorder"
            and "endless-calls". True is all of them. "stuck", "odd-stream", "tool-error" and "interrupt" are played
            only by name.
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
        handlers: For each tool whose function can't be found, that function.
        serve: Start a loopback server, and point `OPENAI_BASE_URL` at it, for an app in another process.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    discovery = Discovery(values=values, exclude=exclude, faults=faults, max_rounds=max_rounds, serve=serve)
    fuzzed = FuzzedLoop(
        app,
        discovery,
        answer=answer,
        raises=checked_raises(raises),
        invariant=invariant,
        allow=allow,
        deny=deny,
        handlers=handlers,
    )
    survey = Survey(
        key_for(app, invariant),
        is_loop=True,
        is_served=discovery.is_served,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    return await LoopSearch(fuzzed, survey, timeout).arun()

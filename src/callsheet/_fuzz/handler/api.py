"""`fuzz_handler` and `afuzz_handler`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from callsheet._fuzz.budget import Budget
from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.engine import Plan
from callsheet._fuzz.failures import with_others
from callsheet._fuzz.grounding.attempts import Target
from callsheet._fuzz.handler import report
from callsheet._fuzz.handler.grounded import GroundedArguments
from callsheet._fuzz.handler.trial import FuzzedHandler, HandlerRun, Invariant
from callsheet._fuzz.options import Raises, checked_raises, checked_timeout
from callsheet._fuzz.profile import key_for
from callsheet._fuzz.reach.result import Reach
from callsheet._fuzz.recordings import Recordings
from callsheet._fuzz.sampling import evenly_sampled
from callsheet._fuzz.sources import Drawn, Listed
from callsheet._fuzz.survey import MustReach, Survey
from callsheet._fuzz.trials import Found
from callsheet._guard.runner import NeedsAwaiting
from callsheet._json import JsonObject
from callsheet._schema.generator import Generator
from callsheet._schema.limits import ShortRefusals
from callsheet._schema.steering import Values

_QUICK_RUN = 20
"""With `max_examples` below this, the awkward values are left out."""
_AWKWARD_PER_EXAMPLE = 20
"""A large schema has very many awkward values. At most this many times `max_examples` are tried."""


def fuzz_handler(
    tool: object,
    handler: Callable[..., Any] | None = None,
    *,
    values: Values | None = None,
    raises: Raises = (),
    invariant: Invariant | None = None,
    encode: Callable[[Any], object] | None = None,
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_examples: int | None = None,
    seconds: float | None = None,
    recordings: Recordings | None = None,
    must_reach: MustReach = (),
) -> Reach:
    """Call a tool's handler with the schema's boundary values, real values, and those that Hypothesis finds.

    It raises `FuzzFailure`, with the shrunk arguments, if the handler crashes, returns what can't be sent as a tool's
    output, breaks the invariant, outlasts the timeout or tries an effect. An async handler runs on one private event
    loop; in an async test, await `afuzz_handler` instead.

    Args:
        tool: A typed function, a framework's own tool, or a tool's definition in any form that `from_tool` takes.
        handler: The function that runs the tool, which gets the arguments as plain JSON values. It may be async.
            Leave it out where the tool carries its function: the arguments are then converted as in production.
        values: A Hypothesis strategy for any argument, by name. That argument then gets no other values.
        raises: The exceptions that the handler may raise, because your loop reports them to the model.
        invariant: Is given the arguments and the result. It fails the example by raising, or by returning a false
            value other than None.
        encode: Your own serialiser of results. It takes the place of the check that a result can be sent as JSON.
        effects: What the code may really do, of "subprocess", "files", "network" and "network:HOST". Any other effect
            is refused. With any but a loopback host, no real values are tried.
        timeout: The seconds that one example may take, or None for no limit.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
        seconds: A budget for the search, which then ignores `max_examples`. None follows `--callsheet-seconds`.
        recordings: Cassettes, folders or `History` objects to learn calls from. Under pytest, None stands for the
            cassettes of the test's module.
        must_reach: Functions that must have run. If one has not, it raises `FuzzFailure`.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        fuzzed = FuzzedHandler.of(tool, handler, raises=checked_raises(raises), invariant=invariant, encode=encode)
    survey = Survey(
        key_for(fuzzed.spec.name, fuzzed.handler, invariant),
        is_loop=False,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    try:
        with ShortRefusals(), survey.active():
            found = search(_plan(fuzzed, survey, values, timeout))
    except NeedsAwaiting:
        raise TypeError("An event loop is already running, so use `await afuzz_handler(...)` here.") from None
    return _conclude(fuzzed, survey, found, in_async_test=False)


async def afuzz_handler(
    tool: object,
    handler: Callable[..., Any] | None = None,
    *,
    values: Values | None = None,
    raises: Raises = (),
    invariant: Invariant | None = None,
    encode: Callable[[Any], object] | None = None,
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_examples: int | None = None,
    seconds: float | None = None,
    recordings: Recordings | None = None,
    must_reach: MustReach = (),
) -> Reach:
    """`fuzz_handler` for an async test. Every example runs on the test's own asyncio event loop.

    Args:
        tool: A typed function, a framework's own tool, or a tool's definition in any form that `from_tool` takes.
        handler: The function that runs the tool, which gets the arguments as plain JSON values. It may be async.
            Leave it out where the tool carries its function: the arguments are then converted as in production.
        values: A Hypothesis strategy for any argument, by name. That argument then gets no other values.
        raises: The exceptions that the handler may raise, because your loop reports them to the model.
        invariant: Is given the arguments and the result. It fails the example by raising, or by returning a false
            value other than None.
        encode: Your own serialiser of results. It takes the place of the check that a result can be sent as JSON.
        effects: What the code may really do, of "subprocess", "files", "network" and "network:HOST". Any other effect
            is refused. With any but a loopback host, no real values are tried.
        timeout: The seconds that one example may take, or None for no limit.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
        seconds: A budget for the search, which then ignores `max_examples`. None follows `--callsheet-seconds`.
        recordings: Cassettes, folders or `History` objects to learn calls from. Under pytest, None stands for the
            cassettes of the test's module.
        must_reach: Functions that must have run. If one has not, it raises `FuzzFailure`.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        fuzzed = FuzzedHandler.of(tool, handler, raises=checked_raises(raises), invariant=invariant, encode=encode)
    survey = Survey(
        key_for(fuzzed.spec.name, fuzzed.handler, invariant),
        is_loop=False,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    with ShortRefusals(), survey.active():
        found = await asearch(_plan(fuzzed, survey, values, timeout))
    return _conclude(fuzzed, survey, found, in_async_test=True)


def _plan(
    fuzzed: FuzzedHandler, survey: Survey, values: Values | None, timeout: float | None
) -> Plan[JsonObject, HandlerRun]:
    __tracebackhide__ = True
    generator = Generator.of_tool(fuzzed.spec, values)
    if fuzzed.function is not None:
        survey.watch_handler(fuzzed.spec.name, fuzzed.function)
    return Plan(
        sources=[
            Listed(_known_arguments(generator, survey)),
            GroundedArguments(survey, Target(fuzzed.spec, generator)),
            Drawn(generator.strategy(), survey.profile, survey.budget),
        ],
        run_trial=survey.watched(fuzzed.run_trial),
        simpler=lambda arguments, cautious: generator.simpler(arguments, cautious=cautious),
        profile=survey.profile,
        effects=survey.permissions,
        timeout=checked_timeout(timeout),
    )


def _known_arguments(generator: Generator, survey: Survey) -> Iterator[JsonObject]:
    __tracebackhide__ = True
    for arguments in chain(generator.boundaries(), _awkward_arguments(generator, survey.budget.examples)):
        if survey.tally.runs and survey.budget.has_spent():
            survey.remarks.append("the seconds ran out before all the boundary values had been tried")
            return
        yield arguments


def _awkward_arguments(generator: Generator, max_examples: int) -> Iterator[JsonObject]:
    __tracebackhide__ = True
    if max_examples >= _QUICK_RUN:
        yield from evenly_sampled(generator.awkward(), _AWKWARD_PER_EXAMPLE * max_examples)


def _conclude(
    fuzzed: FuzzedHandler, survey: Survey, found: Found[JsonObject, HandlerRun] | None, *, in_async_test: bool
) -> Reach:
    __tracebackhide__ = True
    if found is not None:
        raise with_others(found, partial(report.failure, fuzzed, in_async_test=in_async_test)) from found.bug.cause
    fuzzed.check_was_entered()
    return survey.conclude()

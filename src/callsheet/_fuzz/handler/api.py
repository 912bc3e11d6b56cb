"""`fuzz_handler` and `afuzz_handler`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis import settings

from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.engine import Plan
from callsheet._fuzz.handler import report
from callsheet._fuzz.handler.trial import FuzzedHandler, HandlerRun, Invariant
from callsheet._fuzz.options import Raises, checked_max_examples, checked_raises, checked_timeout
from callsheet._fuzz.profile import key_for, settings_for
from callsheet._fuzz.sources import Drawn, Listed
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
) -> None:
    """Call a tool's handler with the schema's boundary values, then with those that Hypothesis finds.

    It raises `FuzzFailure`, with the shrunk arguments, if the handler crashes, returns what can't be sent as a tool's
    output, breaks the invariant, outlasts the timeout or tries an effect. An async handler runs on one private event
    loop; in an async test, await `afuzz_handler` instead.

    Args:
        tool: A typed function, a tool of the Agents SDK, Pydantic AI, LangChain or FastMCP, or a tool's definition in
            any form that `from_tool` takes.
        handler: The function that runs the tool, which gets the arguments as plain JSON values. It may be async.
            Leave it out where the tool carries its function: the arguments are then converted as in production.
        values: A Hypothesis strategy for any argument, by name. That argument then gets no other values.
        raises: The exceptions that the handler may raise, because your loop reports them to the model.
        invariant: Is given the arguments and the result. It fails the example by raising, or by returning a false
            value other than None.
        encode: Your own serialiser of results. It takes the place of the check that a result can be sent as JSON.
        effects: What the code may really do, of "subprocess", "files" and "network". Any other effect is refused.
        timeout: The seconds that one example may take, or None for no limit.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
    """
    __tracebackhide__ = True
    try:
        with ShortRefusals():
            fuzzed = FuzzedHandler.of(tool, handler, raises=checked_raises(raises), invariant=invariant, encode=encode)
            plan = _plan(fuzzed, values=values, effects=effects, timeout=timeout, max_examples=max_examples)
            found = search(plan)
    except NeedsAwaiting:
        raise TypeError("An event loop is already running, so use `await afuzz_handler(...)` here.") from None
    if found is not None:
        raise report.failure(fuzzed, found, in_async_test=False) from found.bug.cause
    fuzzed.check_was_entered()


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
) -> None:
    """`fuzz_handler` for an async test. Every example runs on the test's own asyncio event loop.

    Args:
        tool: A typed function, a tool of the Agents SDK, Pydantic AI, LangChain or FastMCP, or a tool's definition in
            any form that `from_tool` takes.
        handler: The function that runs the tool, which gets the arguments as plain JSON values. It may be async.
            Leave it out where the tool carries its function: the arguments are then converted as in production.
        values: A Hypothesis strategy for any argument, by name. That argument then gets no other values.
        raises: The exceptions that the handler may raise, because your loop reports them to the model.
        invariant: Is given the arguments and the result. It fails the example by raising, or by returning a false
            value other than None.
        encode: Your own serialiser of results. It takes the place of the check that a result can be sent as JSON.
        effects: What the code may really do, of "subprocess", "files" and "network". Any other effect is refused.
        timeout: The seconds that one example may take, or None for no limit.
        max_examples: How many examples Hypothesis adds to the known ones. None follows the Hypothesis profile.
    """
    __tracebackhide__ = True
    with ShortRefusals():
        fuzzed = FuzzedHandler.of(tool, handler, raises=checked_raises(raises), invariant=invariant, encode=encode)
        plan = _plan(fuzzed, values=values, effects=effects, timeout=timeout, max_examples=max_examples)
        found = await asearch(plan)
    if found is not None:
        raise report.failure(fuzzed, found, in_async_test=True) from found.bug.cause
    fuzzed.check_was_entered()


def _plan(
    fuzzed: FuzzedHandler,
    *,
    values: Values | None,
    effects: Iterable[str],
    timeout: float | None,
    max_examples: int | None,
) -> Plan[JsonObject, HandlerRun]:
    __tracebackhide__ = True
    generator = Generator.of_tool(fuzzed.spec, values)
    max_examples = checked_max_examples(max_examples)
    profile = settings_for(key_for(fuzzed.spec.name, fuzzed.handler, fuzzed.invariant), max_examples)
    if max_examples is None:
        max_examples = settings().max_examples
    return Plan(
        sources=[Listed(_known_arguments(generator, max_examples)), Drawn(generator.strategy(), profile)],
        run_trial=fuzzed.run_trial,
        simpler=lambda arguments, cautious: generator.simpler(arguments, cautious=cautious),
        profile=profile,
        effects=effects,
        timeout=checked_timeout(timeout),
    )


def _known_arguments(generator: Generator, max_examples: int) -> Iterator[JsonObject]:
    __tracebackhide__ = True
    yield from generator.boundaries()
    if max_examples >= _QUICK_RUN:
        awkward = generator.awkward()
        stride = len(awkward) // (_AWKWARD_PER_EXAMPLE * max_examples) + 1
        yield from awkward[::stride]

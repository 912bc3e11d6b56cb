"""`fuzz_handler` and `afuzz_handler`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hypothesis import settings

from callsheet._fuzz.drivers import asearch, search
from callsheet._fuzz.handler.trial import HandlerTrial
from callsheet._fuzz.plan import Plan, example_count, exception_types
from callsheet._fuzz.profile import key_for
from callsheet._guard.runner import NeedsAwaiting
from callsheet._json import JsonObject
from callsheet._schema.generator import Generator
from callsheet._schema.limits import ShortRefusals
from callsheet._schema.steering import Values
from callsheet._schema.tools import read_tool

__all__ = ["afuzz_handler", "fuzz_handler"]

Raises = type[BaseException] | Iterable[type[BaseException]]
Invariant = Callable[[JsonObject, Any], object]

_QUICK_RUN = 20
"""With `max_examples` below this, the awkward values are left out. Above, there are at most this many times as many."""


def fuzz_handler(
    tool: object,
    handler: Callable[..., Any],
    *,
    values: Values | None = None,
    raises: Raises = (),
    invariant: Invariant | None = None,
    encode: Callable[[Any], object] | None = None,
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_examples: int | None = None,
) -> None:
    """Call `handler(**arguments)` with the tool's boundary values, then with those that Hypothesis finds.

    Raises `FuzzFailure`, with the shrunk arguments, if the handler raises anything outside `raises`, returns what can't
    be sent as a tool's output (or what `encode` rejects), outlasts `timeout` seconds, tries an effect that is not in
    `effects` ("subprocess", "files", "network"), or if `invariant(arguments, result)` raises or returns false.

    `tool` and `values` are as for `from_tool`. `max_examples` overrides the Hypothesis profile's. An async handler runs
    on one private event loop; in an async test, await `afuzz_handler` instead.
    """
    __tracebackhide__ = True
    try:
        with ShortRefusals():
            trial = _trial(tool, handler, raises, invariant, encode, in_async_test=False)
            found = search(_plan(tool, trial, values, effects, timeout, max_examples))
    except NeedsAwaiting:
        raise TypeError("An event loop is already running, so use `await afuzz_handler(...)` here.") from None
    if found:
        raise trial.failure(found) from found.fault.cause


async def afuzz_handler(
    tool: object,
    handler: Callable[..., Any],
    *,
    values: Values | None = None,
    raises: Raises = (),
    invariant: Invariant | None = None,
    encode: Callable[[Any], object] | None = None,
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_examples: int | None = None,
) -> None:
    """`fuzz_handler` for an async test. Every example runs on the test's own asyncio event loop."""
    __tracebackhide__ = True
    with ShortRefusals():
        trial = _trial(tool, handler, raises, invariant, encode, in_async_test=True)
        found = await asearch(_plan(tool, trial, values, effects, timeout, max_examples))
    if found:
        raise trial.failure(found) from found.fault.cause


def _trial(
    tool: object,
    handler: Callable[..., Any],
    raises: Raises,
    invariant: Invariant | None,
    encode: Callable[[Any], object] | None,
    *,
    in_async_test: bool,
) -> HandlerTrial:
    __tracebackhide__ = True
    name = read_tool(tool).name
    for role, function in (("handler", handler), ("invariant", invariant), ("encode", encode)):
        if not callable(function) and (function is not None or role == "handler"):
            raise TypeError(f"{role} must be callable, not of type {type(function).__name__}")
    return HandlerTrial(name, handler, exception_types(raises), invariant, encode, in_async_test)


def _plan(
    tool: object,
    trial: HandlerTrial,
    values: Values | None,
    effects: Iterable[str],
    timeout: float | None,
    max_examples: int | None,
) -> Plan[JsonObject]:
    __tracebackhide__ = True
    generator = Generator.of_tool(read_tool(tool), values)
    max_examples = example_count(max_examples)
    return Plan(
        key=key_for(trial.tool, trial.handler, trial.invariant),
        fixed=_fixed(generator, settings().max_examples if max_examples is None else max_examples),
        strategy=generator.strategy(),
        trial=trial,
        simpler=lambda arguments, cautious: generator.simpler(arguments, cautious=cautious),
        effects=effects,
        timeout=timeout,
        max_examples=max_examples,
    )


def _fixed(generator: Generator, max_examples: int) -> Iterator[JsonObject]:
    __tracebackhide__ = True
    bounds = generator.boundaries()
    yield from bounds
    if max_examples >= _QUICK_RUN:
        awkward = generator.awkward()
        yield from awkward[:: len(awkward) // (_QUICK_RUN * max_examples) + 1]

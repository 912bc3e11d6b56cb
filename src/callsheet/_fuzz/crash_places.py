"""Tells apart the crashes of different handlers, which a framework may raise from one line of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from callsheet._fuzz.tracing.visits import Visit
from callsheet._fuzz.trials import Bug, BugKind
from callsheet._guard.frames import origin
from callsheet._tracebacks import chain_of, errors_within


def placed_in_a_handler(bug: Bug, visits: Sequence[Visit]) -> Bug:
    if bug.kind is not BugKind.CRASH or bug.cause is None:
        return bug
    errors = list(errors_within(bug.cause))
    raised_by_the_user = [error for error in _stated_causes(bug.cause) if len(origin(error)) > 1]
    if raised_by_the_user:
        bug = replace(bug, identity=origin(raised_by_the_user[-1]))
    for visit in visits:
        if any(visit.error is error for error in errors):
            return replace(bug, place_in_handler=visit.error_place)
    return bug


def _stated_causes(error: BaseException) -> Iterator[BaseException]:
    """The error, what it was raised `from`, and so on. Of a group, it follows the first."""
    for link in chain_of(error):
        yield link
        if isinstance(link, BaseExceptionGroup):
            yield from _stated_causes(link.exceptions[0])
        if link.__cause__ is None:
            return

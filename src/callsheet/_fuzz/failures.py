"""One `FuzzFailure` for each bug of a search, of which the first names them all."""

from collections.abc import Callable

from callsheet._errors import FuzzFailure
from callsheet._fuzz.trials import Example, Found, Record
from callsheet._text import counted


def with_others(found: Found[Example, Record], report: Callable[[Found[Example, Record]], FuzzFailure]) -> FuzzFailure:
    first = report(found)
    if not found.others:
        return first
    lines = [str(first), "", f"The same search found {counted(len(found.others), 'more bug')}, in FuzzFailure.others:"]
    for number, other in enumerate(found.others, 2):
        failure = report(other)
        failure.__cause__ = other.bug.cause
        first.others.append(failure)
        lines += ["", f"{number}. {failure}"]
    first.args = ("\n".join(lines),)
    return first

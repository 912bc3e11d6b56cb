"""One `FuzzFailure` for each bug of a search, of which the first names them all."""

from collections.abc import Callable, Sequence

from callsheet._errors import FuzzFailure
from callsheet._fuzz.trials import Example, Found, Record
from callsheet._text import counted


def with_others(
    found: Found[Example, Record], report: Callable[[Found[Example, Record]], FuzzFailure], remarks: Sequence[str] = ()
) -> FuzzFailure:
    """`remarks` are on the search as a whole."""
    first = report(found)
    lines = [str(first)]
    if found.others:
        lines += ["", f"The same search found {counted(len(found.others), 'more bug')}, in FuzzFailure.others:"]
    for number, other in enumerate(found.others, 2):
        failure = report(other)
        failure.__cause__ = other.bug.cause
        first.others.append(failure)
        lines += ["", f"{number}. {failure}"]
    if remarks:
        lines += ["", *(f"Also, {remark}" for remark in remarks)]
    first.args = ("\n".join(lines),)
    return first

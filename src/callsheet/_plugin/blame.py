"""Gives a line of the user's to a verdict that is reached while none of their code is running."""

import linecache
import os

import pytest

from callsheet._tracebacks import hops_of, owner, placed_at_line


def point_at_test(verdict: BaseException, item: pytest.Item) -> None:
    """Put the test's `def` in the traceback of a verdict that has no line of the user's.

    With no frame to show, pytest would say that all entries are hidden, and leave the message out of its summary.
    """
    relative, line_index, _ = item.location
    if not isinstance(item, pytest.Function) or line_index is None or line_index < 0:
        return
    file = os.path.normpath(item.config.rootpath / relative)
    for hop in hops_of(verdict):
        if owner(hop.frame) == "user" or hop.frame.f_code.co_filename == file:
            return
    placed_at_line(verdict, file, _past_decorators(file, line_index + 1), item.originalname)


def _past_decorators(file: str, first: int) -> int:
    """The line of the `def` of a function that starts on line `first`."""
    number = first
    while line := linecache.getline(file, number):
        if line.lstrip().startswith(("def ", "async def ")):
            return number
        number += 1
    return first

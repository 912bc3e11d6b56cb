"""The terminal on which a fuzzer shows its progress."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import pytest

_STANDARD_OUTPUT = 1


@contextmanager
def own_terminal(config: pytest.Config) -> Iterator[TextIO | None]:
    """pytest captures nothing while it is configured, so a copy that is made then still leads to the terminal."""
    is_worker = hasattr(config, "workerinput")  # Those of pytest-xdist would write over each other.
    if is_worker or os.environ.get("TERM") == "dumb" or not os.isatty(_STANDARD_OUTPUT):
        yield None
        return
    with open(os.dup(_STANDARD_OUTPUT), "w", encoding="ascii") as terminal:
        yield terminal

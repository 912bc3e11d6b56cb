"""What a fuzzer returns."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType


class Reach:
    """How much of the code a fuzzer reached. `str()` of it is the report."""

    __module__ = "callsheet"

    def __init__(self, runs: int, calls: Mapping[str, int], missed: Iterable[str], report: str) -> None:
        """Only the fuzzers make these."""
        self._runs = runs
        self._calls = dict(calls)
        self._missed = list(missed)
        self._report = report

    @property
    def runs(self) -> int:
        """How many times the app or the handler was run."""
        return self._runs

    @property
    def calls(self) -> Mapping[str, int]:
        """How many times each tool was called, by its name. A tool that never was has 0."""
        return MappingProxyType(self._calls)

    @property
    def missed(self) -> list[str]:
        """The places in handlers, and in the functions that they ran, that never ran. Each is `path:first-last`."""
        return list(self._missed)

    def __str__(self) -> str:
        return self._report

    def __repr__(self) -> str:
        return f"Reach(runs={self._runs!r}, calls={self._calls!r}, missed={self._missed!r})"

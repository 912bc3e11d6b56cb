"""What callsheet raises: test failures are `AssertionError`s, unusable input is a `ValueError`."""

from collections.abc import Iterable
from typing import Any

from callsheet._finding import Finding


class CassetteMismatch(AssertionError):
    """The app did not send what the cassette holds."""

    __module__ = "callsheet"


class LoopViolation(AssertionError):
    """The app broke a rule of the tool loop.

    Args:
        message: The whole report.
        findings: Those that fail the test. They are kept in `.findings`.
    """

    __module__ = "callsheet"

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class FuzzFailure(AssertionError):
    """A fuzzer broke the code.

    Args:
        message: The whole report.
        example: The shrunk arguments or script, which is kept in `.example`. It is None where no one example failed,
            as for `must_reach`.

    Attributes:
        others: A `FuzzFailure` for each further bug that the same search found.
    """

    __module__ = "callsheet"

    def __init__(self, message: str, example: Any = None) -> None:
        super().__init__(message)
        self.example = example
        self.others: list[FuzzFailure] = []


class CassetteError(ValueError):
    """A file can't be read or written as a cassette."""

    __module__ = "callsheet"


class UnsupportedSchema(ValueError):
    """No values can be generated for a schema."""

    __module__ = "callsheet"

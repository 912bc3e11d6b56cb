"""Findings that share their evidence and fix, as the calls of one response do."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from callsheet._finding import Finding


def headline(finding: Finding) -> str:
    return str(finding).partition("\n")[0]


def grouped(findings: Iterable[Finding]) -> Iterator[tuple[list[Finding], list[str]]]:
    """Each run of findings that differ only in their first line, with the lines that they share."""
    for details, alike in groupby(findings, lambda finding: finding.message.split("\n")[1:]):
        yield list(alike), details

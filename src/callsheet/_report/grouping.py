"""Findings that share their evidence and fix, as the calls of one response do."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from callsheet._finding import Finding, detail_lines


def one_line(finding: Finding) -> str:
    return f"{finding.rule}: {finding.headline}"


def grouped(findings: Iterable[Finding]) -> Iterator[tuple[list[Finding], list[str]]]:
    """Each run of findings that differ only in their headline, with the lines that they share."""
    for (evidence, fix), alike in groupby(findings, lambda finding: (finding.evidence, finding.fix)):
        yield list(alike), detail_lines(evidence, fix)

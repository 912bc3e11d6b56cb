"""Findings as the text of a failure."""

from collections import Counter
from collections.abc import Sequence

from callsheet._finding import Finding
from callsheet._ledger import RawHistory
from callsheet._report.grouping import one_line
from callsheet._report.transcript import transcript
from callsheet._rules.wording import allowance
from callsheet._text import counted, listed

_IN_FULL = 3
_IN_BRIEF = 8


def _explain(finding: Finding) -> str:
    """A finding in full, with the way to silence it where an app may mean what it did."""
    if finding.level == "advice":
        return f"{finding}\n  This is advice. It fails because `deny` names {finding.rule}."
    if (
        finding.level == "rejected"
        or finding.rule == "unapproved-model"
        or finding.fix.endswith(allowance(finding.rule, finding.tool))
    ):
        return str(finding)
    return f'{finding}\n  If the app means to: allow=["{finding.rule}"]'


def describe(findings: Sequence[Finding], history: RawHistory) -> str:
    """The first finding of each of a few rules in full, a line for some more, and the transcript around them."""
    firsts: dict[str, Finding] = {}
    for finding in findings:
        firsts.setdefault(finding.rule, finding)
    in_full = list(firsts.values())[:_IN_FULL]
    rest = [finding for finding in findings if all(finding is not shown for shown in in_full)]
    lines = [*map(_explain, in_full), *map(one_line, rest[:_IN_BRIEF])]
    if hidden := Counter(finding.rule for finding in rest[_IN_BRIEF:]):
        tally = listed([f"{count} {rule}" for rule, count in hidden.items()])
        lines.append(f"and {counted(hidden.total(), 'more finding')}: {tally}")
    if story := transcript(history, findings, short=True):
        lines += ["", story]
    return "\n".join(lines)

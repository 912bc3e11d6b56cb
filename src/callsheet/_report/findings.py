"""Findings as the text of a failure."""

from collections import Counter
from collections.abc import Sequence

from callsheet._finding import Finding
from callsheet._ledger import RawHistory
from callsheet._report.grouping import one_line
from callsheet._report.transcript import short_transcript
from callsheet._rules.catalogue import FAIL_IN_FUZZERS
from callsheet._rules.responses.model_names import unapproved_model
from callsheet._rules.wording import allowance
from callsheet._text import counted, listed

_IN_FULL = 3
_IN_BRIEF = 8


def _explain(finding: Finding) -> str:
    """A finding in full, with the way to silence it where an app may mean what it did."""
    if finding.level == "advice" and finding.rule not in FAIL_IN_FUZZERS:
        return f"{finding}\n  This is advice. It fails because `deny` names {finding.rule}."
    if finding.level == "rejected":
        return str(finding)
    # This rule's own way out is to list the model.
    if finding.rule == unapproved_model.name:
        return str(finding)
    if finding.fix.endswith(allowance(finding.rule, finding.tool)):
        return str(finding)
    return f'{finding}\n  If the app means to: allow=["{finding.rule}"]'


def describe(findings: Sequence[Finding], history: RawHistory) -> str:
    """The first finding of each of a few rules in full, a line for some more, and the transcript around them."""
    in_full: dict[str, Finding] = {}
    others = []
    for finding in findings:
        if finding.rule not in in_full and len(in_full) < _IN_FULL:
            in_full[finding.rule] = finding
        else:
            others.append(finding)

    lines = [_explain(finding) for finding in in_full.values()]
    lines += [one_line(finding) for finding in others[:_IN_BRIEF]]
    hidden = Counter(finding.rule for finding in others[_IN_BRIEF:])
    if hidden:
        tally = listed([f"{count} {rule}" for rule, count in hidden.items()])
        lines.append(f"and {counted(hidden.total(), 'more finding')}: {tally}")
    story = short_transcript(history, findings)
    if story:
        lines += ["", story]
    return "\n".join(lines)

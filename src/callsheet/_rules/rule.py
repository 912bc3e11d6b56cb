"""What a rule is, and what it reports."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from inspect import cleandoc
from typing import Literal

from callsheet._finding import Finding, Level, detail_lines
from callsheet._ledger import Turn
from callsheet._rules.subjects import Subject
from callsheet._text import clip, plain
from callsheet._wire.api_errors import ApiError

RuleInput = Literal["turn", "settings", "tools", "run", "history"]
"""What a detector is given.

That is a `Turn`; a `Turn` and the `Settings`; one list of `Tool`s; the `Ledger` and `ended`; or the `RawHistory`, which
also has what was observed beside the wire, and `ended`.
"""

Detector = Callable[..., Iterable["Defect"]]

_LINE_WIDTH = 1200


@dataclass(frozen=True, slots=True, kw_only=True)
class Defect:
    """What a detector has found. `Rule.finding` words it for the user."""

    what: str
    """One line: what happened, and where."""
    evidence: Sequence[str] = ()
    api_error: ApiError | None = None
    """What the API answers, for a rule whose level is `rejected`."""
    fix: str
    example: str | None = None
    """The corrected form."""
    tool: str | None = None
    call_id: str | None = None
    cause: Hashable = None
    """Defects of one rule with the same cause are reported once."""
    gist: Hashable = None
    """Advice with the same gist is printed once for a whole folder of files. The default is `cause`."""
    subject: Subject[object] | None = None
    """What it is about, where another defect may explain it. `subjects.py` says how."""
    explains: Sequence[Subject[object]] = ()
    """The subjects of defects that only follow from this one."""
    turn: Turn | None = None
    """For a detector of the whole run, where to report it."""


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    level: Level
    doc: str
    detectors: list[tuple[RuleInput, Detector]] = field(default_factory=list)
    only_in_fuzzers: bool = field(default=False, kw_only=True)
    """Whether it fails a test only where it is denied, as a fuzzer does by itself.

    Every `broken` rule that a release adds is such a rule, so that an upgrade fails no recorded or scripted test.
    """

    @property
    def level_of_findings(self) -> Level:
        return "advice" if self.only_in_fuzzers else self.level

    @property
    def summary(self) -> str:
        """The first paragraph of `doc`, on one line."""
        first_paragraph = self.doc.partition("\n\n")[0]
        return " ".join(first_paragraph.split())

    def also(self, on: RuleInput) -> Callable[[Detector], Detector]:
        """Give the rule another detector."""

        def add(detector: Detector) -> Detector:
            self.detectors.append((on, detector))
            return detector

        return add

    def finding(self, defect: Defect, turn: Turn | None, where: str = "") -> Finding:
        """Word a defect for the user. `where` is added to its headline."""
        headline = _fit(defect.what + where, indent="")
        evidence = tuple(_fit(line, indent="  ") for line in _evidence_of(defect))
        fix = _fit(defect.fix, indent="  Fix: ")
        if defect.example:
            fix += "\n" + _fit(defect.example, indent="    ")
        return Finding(
            rule=self.name,
            level=self.level_of_findings,
            message="\n".join([headline, *detail_lines(evidence, fix)]),
            call_id=defect.call_id,
            turn=turn.number if turn else None,
            exchange=turn.exchange if turn else None,
            headline=headline,
            evidence=evidence,
            fix=fix,
            tool=defect.tool,
        )


def _evidence_of(defect: Defect) -> Sequence[str]:
    error = defect.api_error
    if not error:
        return defect.evidence
    if error.quoted:
        return [*defect.evidence, f'The real API would answer {error.status}: "{error.message}"']
    return [*defect.evidence, f"The real API would answer {error.status}."]


def _fit(text: str, *, indent: str) -> str:
    """`text` as one safe line, short enough to be printed after `indent`."""
    return clip(plain(text), _LINE_WIDTH - len(indent))


def rule(level: Level, on: RuleInput, *, only_in_fuzzers: bool = False) -> Callable[[Detector], Rule]:
    """Make a rule of a detector. The rule takes the function's name, with hyphens, and its docstring."""

    def make(detector: Detector) -> Rule:
        name = detector.__name__.replace("_", "-")
        doc = cleandoc(detector.__doc__ or "")
        return Rule(name, level, doc, detectors=[(on, detector)], only_in_fuzzers=only_in_fuzzers)

    return make

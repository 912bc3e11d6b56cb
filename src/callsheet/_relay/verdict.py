"""Who is to blame for how a run went. A block and a fuzzer both ask here, so that they can't disagree."""

from dataclasses import dataclass
from enum import Enum, auto

from openai import OpenAIError

from callsheet._collector import without_collecting
from callsheet._finding import Finding
from callsheet._ledger import RawHistory
from callsheet._rules import Policy, judge


@dataclass(frozen=True)
class Evidence:
    history: RawHistory
    refusal: Exception | None = None
    """The first request that the relay refused, whether or not the app swallowed the error."""
    findings: tuple[Finding, ...] = ()
    """Those that only the source can make, as the simulator does of a loop that never stops."""
    findings_at_end: tuple[Finding, ...] = ()
    """The same, for those that hold only if the run ends here."""
    excuses_open_calls: bool = False
    """Whether the app was right to stop with a call unanswered."""


class Blame(Enum):
    NOBODY = auto()
    RULES = auto()
    """The app broke a rule. Any refusal or error only followed from that."""
    REFUSAL = auto()
    APP = auto()
    """The app's own error stands."""


@dataclass(frozen=True)
class Verdict:
    blame: Blame
    failing: list[Finding]
    advice: list[Finding]
    """The findings that don't fail the test."""


def findings_in(evidence: Evidence, policy: Policy, *, has_ended: bool) -> list[Finding]:
    """Until the run `has_ended` well, the calls that nothing has gone on from may yet be answered."""
    ran_its_course = has_ended and evidence.refusal is None and not evidence.excuses_open_calls
    with without_collecting():  # A ledger that is built here is in use to the end.
        findings = [*judge(evidence.history, policy, ended=ran_its_course), *evidence.findings]
    if has_ended and evidence.refusal is None:
        findings += [finding for finding in evidence.findings_at_end if not policy.allows(finding.rule, finding.tool)]
    return findings


def verdict(
    evidence: Evidence, policy: Policy, error: BaseException | None, *, may_raise: bool = False, has_ended: bool = True
) -> Verdict:
    """`error` is what the app raised, and `may_raise` says that it is allowed to end that way."""
    findings = findings_in(evidence, policy, has_ended=has_ended and error is None)
    failing = [finding for finding in findings if policy.fails(finding)]
    advice = [finding for finding in findings if not policy.fails(finding)]
    unexcused = None if may_raise else error

    if failing and (unexcused is None or evidence.refusal or _led_to(unexcused, failing, evidence.history)):
        blame = Blame.RULES
    elif evidence.refusal:
        blame = Blame.REFUSAL
    elif unexcused is not None:
        blame = Blame.APP
    else:
        blame = Blame.NOBODY
    return Verdict(blame, failing, advice)


def _led_to(error: BaseException, failing: list[Finding], history: RawHistory) -> bool:
    """Whether the server refused a request that a rule rejects, or the SDK raised after one."""
    rejected = [finding for finding in failing if finding.level == "rejected"]
    if rejected and isinstance(error, OpenAIError):
        return True
    statuses = [history.exchanges[finding.exchange].status for finding in rejected if finding.exchange is not None]
    return 400 in statuses or 404 in statuses

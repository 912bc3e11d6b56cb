"""Finds the crash that an app swallowed on its way to a failure. Such a crash is no failure in itself."""

from collections.abc import Sequence

from callsheet._errors import LoopViolation
from callsheet._fuzz.loop.witness import Sighting
from callsheet._fuzz.snippets import headline
from callsheet._fuzz.trials import Bug, BugKind
from callsheet._injection.giving_up import may_end_with
from callsheet._simulator.director import Step
from callsheet._tracebacks import chain_of, errors_within, hops_of, owner, trimmed


def crash_behind(bug: Bug, sightings: Sequence[Sighting], steps: Sequence[Step], requests: int) -> BaseException | None:
    """`requests` is how many the whole run sent."""
    for error, requests_before in reversed(sightings):
        if not _is_in_time(bug, requests_before, requests) or _is_shown(error, bug.cause):
            continue
        if not may_end_with(error, (), steps) and hops_of(error):
            return trimmed(error, to_user=True)
    return None


def with_cause(bug: Bug, crash: BaseException) -> BaseException:
    """The bug's cause, such that its traceback shows the crash too."""
    if bug.cause is None:
        return crash
    if bug.cause.__cause__ is None and bug.cause.__context__ is None and bug.cause not in chain_of(crash):
        bug.cause.__cause__ = crash
    return bug.cause


def describe_crash(crash: BaseException) -> str:
    place = ""
    for hop in hops_of(crash):
        if owner(hop.frame) == "user":
            place = f" (raised in {hop.frame.f_code.co_name}, {hop.frame.f_code.co_filename}:{hop.line})"
    return f"the app swallowed {headline(crash)}{place}"


def _is_in_time(bug: Bug, requests_before: int, requests: int) -> bool:
    """An error before a sound request was dealt with, and one after a bad request only follows from that."""
    if isinstance(bug.cause, LoopViolation):
        finding = bug.cause.findings[0]
        if finding.exchange is None:
            return False
        if finding.rule == "unanswered-call":
            return requests_before > finding.exchange
        # Where the call was answered all the same, as a framework does, the error was dealt with.
        return finding.rule == "missing-tool-output" and requests_before == finding.exchange
    if bug.kind in (BugKind.CRASH, BugKind.TIMEOUT):
        return requests_before == requests
    return bug.kind in (BugKind.INVARIANT, BugKind.NO_REQUEST, BugKind.NO_TOOLS)


def _is_shown(error: BaseException, cause: BaseException | None) -> bool:
    """Whether the app let it out in the end."""
    return cause is not None and any(each is error for each in errors_within(cause))

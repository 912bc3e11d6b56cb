"""Findings and a history without their secrets, fit to print."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from callsheet._exchange import Items, RawExchange
from callsheet._finding import Finding
from callsheet._ledger import RawHistory
from callsheet._observed import Observed
from callsheet._redaction.redactor import Redactor
from callsheet._rules import Policy, judge


class Printable(NamedTuple):
    findings: list[Finding]
    history: RawHistory


def without_secrets(findings: Sequence[Finding], history: RawHistory, policy: Policy, redactor: Redactor) -> Printable:
    redacted = redactor.exchanges(history.exchanges)
    observed = _redacted(history.observed, redactor)
    if not _lost_anything(history.exchanges, redacted) and observed.messages == history.observed.messages:
        return Printable(list(findings), history)

    # A message clips what it quotes, and may so cut a secret in half. Each is therefore worded afresh.
    safe_history = RawHistory(redacted, omniscient=history.omniscient, observed=observed)
    reworded: dict[Hashable, deque[Finding]] = defaultdict(deque)
    for finding in judge(safe_history, policy):
        reworded[_identity(finding)].append(finding)
    safe_findings = []
    for finding in findings:
        if twins := reworded[_identity(finding)]:
            safe_findings.append(twins.popleft())
        else:
            safe_findings.append(_headline_only(finding, redactor))
    return Printable(safe_findings, safe_history)


def _redacted(observed: Observed, redactor: Redactor) -> Observed:
    messages = tuple(replace(each, text=each.text and redactor.text(each.text)) for each in observed.messages)
    return replace(observed, messages=messages)


def _identity(finding: Finding) -> Hashable:
    return finding.rule, finding.exchange, finding.call_id


def _headline_only(finding: Finding, redactor: Redactor) -> Finding:
    """For a finding that the redacted history no longer shows."""
    headline = redactor.text(finding.headline)
    tool = finding.tool and redactor.text(finding.tool)
    return Finding(finding.rule, finding.level, headline, finding.call_id, finding.turn, finding.exchange, tool=tool)


def _lost_anything(exchanges: Sequence[RawExchange], redacted: Sequence[RawExchange]) -> bool:
    """Headers don't count, since no report prints them."""
    compared: set[Items] = set()
    for before, after in zip(exchanges, redacted, strict=True):
        if _printed_parts(before) != _printed_parts(after):
            return True
        old, new = before.sent.input_list, after.sent.input_list
        while old and new and old not in compared:
            if old.item != new.item:
                return True
            compared.add(old)
            old, new = old.parent, new.parent
    return False


def _printed_parts(exchange: RawExchange) -> tuple[object, ...]:
    sent, reply = exchange.sent, exchange.reply
    return sent.url, sent.fields, sent.raw, reply.body, reply.events, reply.raw, reply.error_text

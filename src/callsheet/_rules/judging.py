"""Runs the rules, and reports each defect once."""

import json
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import lru_cache
from heapq import merge
from operator import attrgetter
from typing import NamedTuple

from callsheet._exchange import Request
from callsheet._finding import Finding
from callsheet._identity_cache import cached_by_identity
from callsheet._json import LONGEST_CACHED, Json, encoded
from callsheet._ledger import Errand, Ledger, RawHistory, Turn
from callsheet._rules.catalogue import RULES
from callsheet._rules.policy import Policy
from callsheet._rules.responses import other_endpoints, unkept
from callsheet._rules.rule import Defect, Detector, Rule, RuleInput
from callsheet._rules.subjects import Subject
from callsheet._wire.api_errors import ApiError
from callsheet._wire.tools import DECLARING_ITEMS, flatten, lists_in

_ToolDefects = tuple[tuple[Rule, Defect], ...]


class Ruling(NamedTuple):
    """A finding, with what callsheet itself needs to know about it."""

    finding: Finding
    api_error: ApiError
    """What the API answers. It has a meaning only if the finding's level is `rejected`."""
    gist: Hashable
    """For advice, this is equal in any two histories where the same thing is wrong, whatever the turn or the call."""


def judge(history: RawHistory, policy: Policy, *, ended: bool = True) -> list[Finding]:
    """Every finding that is not allowed, advice included, in the order of the exchanges.

    Unless the run has `ended`, a call may yet be answered, if no later turn has gone on without its output.
    """
    return [ruling.finding for ruling in rulings_on(history, policy, ended=ended)]


def rulings_on(history: RawHistory, policy: Policy, *, ended: bool = True) -> list[Ruling]:
    """The rulings behind the findings that `judge` gives."""
    collector = _RulingCollector(policy)
    for request in _in_order(history.ledger):
        if isinstance(request, Turn):
            collector.judge_turn(request)
        else:
            collector.judge_errand(request)
    collector.judge_run(history, ended)
    return sorted(collector.rulings, key=lambda ruling: ruling.finding.exchange or 0)


def rulings_on_tools(tools: list[Json], policy: Policy) -> list[Ruling]:
    collector = _RulingCollector(policy)
    collector.judge_tools(tools, "tools", turn=None)
    return collector.rulings


def rejection(turn: Turn, policy: Policy) -> Ruling | None:
    """Why the API would refuse a turn from `Ledger.preview`, if it would."""
    collector = _RulingCollector(policy, only_rejections=True)
    collector.judge_turn(turn)
    return next(iter(collector.rulings), None)


def rejection_elsewhere(ledger: Ledger, sent: Request, policy: Policy) -> Ruling | None:
    """Why the API would refuse a request that is no turn, if it would. Ask before the ledger takes it in."""
    errand = ledger.preview_errand(sent)
    if errand is None:
        return None
    collector = _RulingCollector(policy, only_rejections=True)
    collector.judge_errand(errand)
    return next(iter(collector.rulings), None)


def _in_order(ledger: Ledger) -> Iterable[Turn | Errand]:
    if not ledger.errands:
        return ledger.turns
    return merge(ledger.turns, ledger.errands, key=attrgetter("exchange"))


def _detectors_on(*inputs: RuleInput) -> list[tuple[Rule, RuleInput, Detector]]:
    """In the order of the catalogue."""
    return [(rule, on, detect) for rule in RULES.values() for on, detect in rule.detectors if on in inputs]


_ON_TURN = [(rule, detect, on == "settings") for rule, on, detect in _detectors_on("turn", "settings")]
# A defect can only hide a later one, so no detector after the last that rejects has a say in a rejection.
_LAST_TO_REJECT = max(position for position, (rule, _, _) in enumerate(_ON_TURN) if rule.level == "rejected")
_ON_TURN_FOR_REJECTION = _ON_TURN[: _LAST_TO_REJECT + 1]
_ON_TOOLS = _detectors_on("tools")
_ON_RUN = _detectors_on("run", "history")
_UNSPECIFIC_ERROR = ApiError("The request is invalid.")


class _RulingCollector:
    """Gathers the rulings on one history, less the defects that are allowed, repeated or explained by another."""

    def __init__(self, policy: Policy, *, only_rejections: bool = False) -> None:
        self._only_rejections = only_rejections
        self.rulings: list[Ruling] = []
        self._policy = policy
        self._reported_causes: set[tuple[Rule, Hashable]] = set()
        self._explained: set[Subject[object]] = set()
        self._judged_tool_lists: set[int] = set()  # By `id`. Equal lists in one history are one object.

    def judge_turn(self, turn: Turn) -> None:
        tools = turn.fields.get("tools")
        if isinstance(tools, list):
            self.judge_tools(tools, "tools", turn)
        if turn.context.declaring:
            self._judge_tools_in_items(turn)
        settings = self._policy.settings
        for rule, detect, reads_settings in _ON_TURN_FOR_REJECTION if self._only_rejections else _ON_TURN:
            for defect in detect(turn, settings) if reads_settings else detect(turn):
                self._add(rule, defect, turn, gist=defect.gist or defect.cause)

    def judge_errand(self, errand: Errand) -> None:
        for rule, defect in other_endpoints.defects_of(errand):
            self._add(rule, defect, errand, gist=defect.cause)

    def judge_run(self, history: RawHistory, ended: bool) -> None:
        for rule, on, detect in _ON_RUN:
            for defect in detect(history if on == "history" else history.ledger, ended):
                self._add(rule, defect, defect.turn, gist=defect.gist or defect.cause)

    def judge_tools(self, tools: list[Json], path: str, turn: Turn | None) -> None:
        if id(tools) in self._judged_tool_lists:
            return
        self._judged_tool_lists.add(id(tools))
        # A detector of tools doesn't know the turn, so its `what` is the same wherever the tool is declared.
        where = f" (turn {turn.number})" if turn else ""
        for rule, defect in _defects_in(tools, path):
            self._add(rule, defect, turn, gist=defect.what, where=where)

    def _judge_tools_in_items(self, turn: Turn) -> None:
        for entry in turn.new:
            if entry.type in DECLARING_ITEMS and entry.item.get("execution") != "server":
                for path, tools in lists_in(entry.item):
                    self.judge_tools(tools, f"input[{entry.index}].{path}", turn)

    def _add(
        self, rule: Rule, defect: Defect, request: Turn | Errand | None, *, gist: Hashable, where: str = ""
    ) -> None:
        is_explained = defect.subject in self._explained
        # This comes before the policy is asked, so that what follows from an allowed defect is allowed with it.
        self._explained.update(defect.explains)
        if self._only_rejections and rule.level != "rejected":
            return  # Wording it would be wasted, at every request.
        if is_explained or (rule, defect.cause) in self._reported_causes:
            return
        if self._policy.allows(rule.name, defect.tool):
            return
        self._reported_causes.add((rule, defect.cause))
        ruling = Ruling(
            finding=_finding_at(request, rule, defect, where),
            api_error=defect.api_error or _UNSPECIFIC_ERROR,
            gist=(rule.name, defect.tool, gist),
        )
        self.rulings.append(ruling)


def _finding_at(request: Turn | Errand | None, rule: Rule, defect: Defect, where: str) -> Finding:
    if isinstance(request, Errand):
        return replace(rule.finding(defect, None), exchange=request.exchange)
    if request:
        defect = unkept.with_its_cause(defect, request)
    return rule.finding(defect, request, where)


def _defects_in(tools: list[Json], path: str) -> _ToolDefects:
    text = _text_of(tools)
    if len(text) > LONGEST_CACHED:
        return _detect_in_tools(text, path)
    return _detect_in_tools_once(text, path)


def _detect_in_tools(text: bytes, path: str) -> _ToolDefects:
    tools = list(flatten(json.loads(text), path))
    return tuple((rule, defect) for rule, _, detect in _ON_TOOLS for defect in detect(tools))


_text_of = cached_by_identity(encoded)
# A suite declares the same few lists in every test, so each is judged once in a process.
_detect_in_tools_once = lru_cache(maxsize=64)(_detect_in_tools)

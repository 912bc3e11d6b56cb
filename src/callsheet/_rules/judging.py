"""Run the rules, and report each defect once."""

import json
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from callsheet._finding import Finding
from callsheet._history import History, raw_history
from callsheet._json import MAX_DEPTH, Json, encoded, too_deep
from callsheet._ledger import RawHistory, Turn
from callsheet._rules.catalogue import RULES
from callsheet._rules.policy import Policy
from callsheet._rules.rule import Defect, Rule
from callsheet._wire.api_errors import ApiError
from callsheet._wire.tools import DECLARING_ITEMS, flatten, lists_in

_Found = tuple[tuple[Rule, Defect], ...]
_CACHED_TOOLS_SIZE = 200_000


class Ruling(NamedTuple):
    """A finding, with the defect that it was worded from."""

    finding: Finding
    defect: Defect

    @property
    def api_error(self) -> ApiError:
        """What the API answers, if the finding's level is `rejected`."""
        return self.defect.api_error or ApiError("The request is invalid.")


def check(
    history: History, *, allow: Iterable[str] = (), deny: Iterable[str] = (), advice: bool = False
) -> list[Finding]:
    """The findings in a history that would fail a test; with `advice=True`, the advice too.

    `allow` silences a rule and `deny` makes advice fail. Both take `"rule"`, or `"rule:tool"` for one tool.
    """
    if not isinstance(history, History):
        raise TypeError(
            f"check() takes a History, not {type(history).__name__}. Use run.history, load(path) or "
            "History.from_exchanges(...)."
        )
    policy = Policy.of(allow, deny)
    return [finding for finding in judge(raw_history(history), policy) if advice or policy.fails(finding)]


def check_tools(
    tools: Iterable[Mapping[str, Any]], *, allow: Iterable[str] = (), deny: Iterable[str] = (), advice: bool = False
) -> list[Finding]:
    """Like `check`, for the `tools` of a request alone."""
    if isinstance(tools, Mapping | str | bytes):
        raise TypeError(f"check_tools() takes a list of tools, not one {type(tools).__name__}")
    policy = Policy.of(allow, deny)
    return [finding for finding in judge_tools(tools_as_json(list(tools)), policy) if advice or policy.fails(finding)]


def judge_tools(tools: list[Json], policy: Policy) -> list[Finding]:
    verdict = _Verdict(policy)
    verdict.on_tools(tools, "tools", None)
    return [ruling.finding for ruling in verdict.rulings]


def judge(history: RawHistory, policy: Policy, *, ended: bool = True) -> list[Finding]:
    """Every finding that is not allowed, advice included, in the order of the exchanges.

    Unless the run has `ended`, the calls that nothing has gone on from may yet be answered.
    """
    return [ruling.finding for ruling in rulings_on(history, policy, ended=ended)]


def rulings_on(history: RawHistory, policy: Policy, *, ended: bool = True) -> list[Ruling]:
    ledger = history.ledger
    verdict = _Verdict(policy)
    for turn in ledger.turns:
        verdict.on_turn(turn)
    for rule, detect in _ON_RUN:
        for defect in detect(ledger, ended):
            verdict.add(rule, defect, defect.turn)
    return sorted(verdict.rulings, key=lambda ruling: ruling.finding.exchange or 0)


def rejection(turn: Turn, policy: Policy) -> Ruling | None:
    """Why the API would refuse a turn from `Ledger.preview`, if it would."""
    verdict = _Verdict(policy)
    verdict.on_turn(turn)
    return next((ruling for ruling in verdict.rulings if ruling.finding.level == "rejected"), None)


_DETECTORS = [(rule, detect, scope) for rule in RULES.values() for scope, detect in rule.detectors]
_ON_TURN = [(rule, detect, scope == "settings") for rule, detect, scope in _DETECTORS if scope in ("turn", "settings")]
_ON_TOOLS = [(rule, detect) for rule, detect, scope in _DETECTORS if scope == "tools"]
_ON_RUN = [(rule, detect) for rule, detect, scope in _DETECTORS if scope == "run"]


class _Verdict:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.rulings: list[Ruling] = []
        self._reported: set[tuple[Rule, Hashable]] = set()
        self._explained: set[Hashable] = set()
        self._tool_lists: set[int] = set()

    def on_turn(self, turn: Turn) -> None:
        if isinstance(tools := turn.fields.get("tools"), list):
            self.on_tools(tools, "tools", turn)
        if turn.context.declaring:
            for entry in turn.new:
                if entry.type in DECLARING_ITEMS and entry.item.get("execution") != "server":
                    for path, tools in lists_in(entry.item):
                        self.on_tools(tools, f"input[{entry.index}].{path}", turn)
        for rule, detect, reads_settings in _ON_TURN:
            for defect in detect(turn, self.policy.settings) if reads_settings else detect(turn):
                self.add(rule, defect, turn)

    def on_tools(self, tools: list[Json], path: str, turn: Turn | None) -> None:
        if id(tools) not in self._tool_lists:
            self._tool_lists.add(id(tools))
            for rule, defect in _defects_in(tools, path):
                self.add(rule, defect, turn, f" (turn {turn.number})" if turn else "")

    def add(self, rule: Rule, defect: Defect, turn: Turn | None, where: str = "") -> None:
        is_an_effect = defect.subject is not None and defect.subject in self._explained
        # What follows from an allowed defect is allowed with it.
        self._explained.update(defect.explains)
        if is_an_effect or (rule, defect.cause) in self._reported or self.policy.allows(rule.name, defect.tool):
            return
        self._reported.add((rule, defect.cause))
        self.rulings.append(Ruling(rule.finding(defect, turn, where), defect))


def _defects_in(tools: list[Json], path: str) -> _Found:
    text = encoded(tools)
    return (_detect_in_tools if len(text) <= _CACHED_TOOLS_SIZE else _detect_in_tools.__wrapped__)(text, path)


@lru_cache(maxsize=64)
def _detect_in_tools(text: bytes, path: str) -> _Found:
    """A suite declares the same few lists in every test, so each is judged once in a process."""
    tools = list(flatten(json.loads(text), path))
    return tuple((rule, defect) for rule, detect in _ON_TOOLS for defect in detect(tools))


def tools_as_json(tools: list[Any]) -> list[Json]:
    def convert(value: Any) -> Json:
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "to_dict"):  # The SDK's own objects, as in `response.tools`.
            return value.to_dict()
        raise TypeError(f"tools must be JSON, and these hold a {type(value).__name__}")

    try:
        text = json.dumps(tools, default=convert)
        plain: list[Json] = json.loads(text)
        if too_deep(plain, text):
            raise RecursionError
    except RecursionError:
        raise ValueError(f"the tools are nested more than {MAX_DEPTH} levels deep") from None
    if strays := [index for index, tool in enumerate(plain) if not isinstance(tool, dict)]:
        raise TypeError(f"each tool must be an object, and tools[{strays[0]}] is not one")
    return plain

"""The public ways to run the rules by hand."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from callsheet._finding import Finding
from callsheet._history import History, raw_history
from callsheet._json import MAX_DEPTH, Json, too_deep
from callsheet._rules.judging import judge, rulings_on_tools
from callsheet._rules.policy import Policy


def check(
    history: History, *, allow: Iterable[str] = (), deny: Iterable[str] = (), advice: bool = False
) -> list[Finding]:
    """Return the findings in a history that would fail a test, in the order of its exchanges.

        assert check(load("cassettes/weather.json")) == []

    Args:
        history: The run to judge: `run.history`, `load(path)` or `History.from_exchanges(...)`.
        allow: Rules to silence, each as `"rule"`, or as `"rule:tool"` for one tool. They add to `callsheet_allow`.
        deny: Rules whose advice counts as failing, written in the same way. They add to `callsheet_deny`.
        advice: Whether to return the other advice too.

    Raises:
        TypeError: `history` is not a `History`.
        ValueError: `allow` or `deny` names a rule that doesn't exist.
    """
    if not isinstance(history, History):
        raise TypeError(
            f"check() takes a History, not {type(history).__name__}. Use run.history, load(path) or "
            "History.from_exchanges(...)."
        )
    policy = Policy.of(allow, deny)
    findings = judge(raw_history(history), policy)
    return [finding for finding in findings if advice or policy.fails(finding)]


def check_tools(
    tools: Iterable[Mapping[str, Any]], *, allow: Iterable[str] = (), deny: Iterable[str] = (), advice: bool = False
) -> list[Finding]:
    """Return the findings in a list of tools that would fail a test. It needs no request and no recording.

        assert check_tools(TOOLS, deny=["not-strict"]) == []

    Args:
        tools: What the app passes as a request's `tools`: mappings, or the SDK's own objects.
        allow: Rules to silence, each as `"rule"`, or as `"rule:tool"` for one tool. They add to `callsheet_allow`.
        deny: Rules whose advice counts as failing, written in the same way. They add to `callsheet_deny`.
        advice: Whether to return the other advice too.

    Raises:
        TypeError: `tools` is a single tool, or holds something that is not JSON.
        ValueError: `allow` or `deny` names a rule that doesn't exist, or the tools are nested too deeply.
    """
    if isinstance(tools, Mapping | str | bytes):
        raise TypeError(f"check_tools() takes a list of tools, not one {type(tools).__name__}")
    policy = Policy.of(allow, deny)
    rulings = rulings_on_tools(tools_as_json(list(tools)), policy)
    return [ruling.finding for ruling in rulings if advice or policy.fails(ruling.finding)]


def tools_as_json(tools: list[Any]) -> list[Json]:
    """A copy of the user's tools that holds only plain JSON."""
    too_deep_message = f"the tools are nested more than {MAX_DEPTH} levels deep"
    try:
        text = json.dumps(tools, default=_as_dict)
        copies: list[Json] = json.loads(text)
    except RecursionError:
        raise ValueError(too_deep_message) from None
    if too_deep(copies, text):
        raise ValueError(too_deep_message)
    for index, tool in enumerate(copies):
        if not isinstance(tool, dict):
            raise TypeError(f"each tool must be an object, and tools[{index}] is not one")
    return copies


def _as_dict(value: Any) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "to_dict"):  # The SDK's own objects, as in `response.tools`.
        return value.to_dict()
    raise TypeError(f"tools must be JSON, and these hold a {type(value).__name__}")

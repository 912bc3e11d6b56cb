"""The rules on what is carried from turn to turn, on real traffic: as it is, and with faults planted in it."""

from collections import Counter
from functools import cache

import pytest
from shared_data import conversations, needs_shared

from callsheet import History, check

pytestmark = [needs_shared, pytest.mark.slow]

RULES = {
    "cache-break",
    "dropped-compaction",
    "dropped-phase",
    "dropped-tools",
    "forgotten-call",
    "reused-call-id",
    "stringified-content",
    "unfinished-response",
}


def rules_in(exchanges):
    findings = check(History.from_exchanges(exchanges), advice=True)
    return [finding.rule for finding in findings if finding.rule in RULES]


def input_of(exchange):
    items = (exchange["request"] or {}).get("input")
    return items if isinstance(items, list) else []


@cache
def first_to_send(kind):
    """Each conversation, up to the first of its later turns that sends an item of this kind."""
    cut = []
    for line in conversations():
        for index, exchange in enumerate(line["exchanges"]):
            is_later_turn = index and exchange["url"].endswith("/responses") and exchange["status"] == 200
            if is_later_turn and any(item.get("type") == kind for item in input_of(exchange)):
                cut.append(line["exchanges"][: index + 1])
                break
    return cut


def with_last_request(exchanges, **changes):
    *earlier, last = exchanges
    return [*earlier, last | {"request": last["request"] | changes}]


def test_the_advice_on_real_traffic():
    counts = Counter(rule for line in conversations() for rule in rules_in(line["exchanges"]))
    assert counts == {"cache-break": 5, "dropped-phase": 4}


def test_tools_that_are_reversed_in_a_real_loop_break_the_cache():
    counts = Counter()
    for exchanges in first_to_send("function_call_output"):
        tools = exchanges[-1]["request"].get("tools") or []
        if len(tools) > 1:
            counts["cache-break" in rules_in(with_last_request(exchanges, tools=tools[::-1]))] += 1
    assert counts == {True: 37, False: 11}  # Nine of those have only one tool that isn't deferred. Two are handoffs.


def test_tools_that_are_taken_from_a_real_loop_are_reported():
    counts = Counter(
        "dropped-tools" in rules_in(with_last_request(exchanges, tools=[]))
        for exchanges in first_to_send("function_call_output")
    )
    assert counts == {True: 139, False: 39}  # Those have a message last, or tools in items, a seeded call or a handoff.

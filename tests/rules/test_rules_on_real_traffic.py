from collections import Counter
from functools import cache
from urllib.parse import urlsplit

import pytest
from rules.made_up import api_errors, transcript
from shared_data import SHARED, conversations, needs_shared, read_lines

from callsheet import History, check, check_tools
from callsheet._history import raw_history
from callsheet._ledger import RawHistory
from callsheet._report.findings import describe
from callsheet._rules import Policy
from callsheet._rules.judging import rulings_on

pytestmark = [needs_shared, pytest.mark.slow]


def is_accepted_turn(exchange):
    url = urlsplit(exchange["url"])
    return (url.hostname, exchange["method"], url.path, exchange["status"]) == (
        "api.openai.com",
        "POST",
        "/v1/responses",
        200,
    )


@cache
def judged():
    histories = [History.from_exchanges(line["exchanges"]) for line in conversations()]
    return [
        (line, history, check(history, advice=True)) for line, history in zip(conversations(), histories, strict=True)
    ]


def test_nothing_that_openai_accepted_is_rejected():
    assert sum(is_accepted_turn(exchange) for line in conversations() for exchange in line["exchanges"]) == 924
    assert not [
        (line["path"], str(finding))
        for line, _, findings in judged()
        for finding in findings
        if finding.level == "rejected" and is_accepted_turn(line["exchanges"][finding.exchange])
    ]


def test_no_accepted_tool_is_rejected():
    tools = [line["tool"] for line in read_lines(SHARED / "corpus" / "tools.jsonl")]
    assert len(tools) == 125
    assert [finding for tool in tools for finding in check_tools([tool])] == []


def test_every_conversation_can_be_told():
    for line, history, findings in judged():
        assert transcript(raw_history(history), findings).splitlines()[-1].startswith("total"), line["path"]
        assert len(describe(findings, raw_history(history)).splitlines()) < 90, line["path"]


def test_the_recorded_refusal_of_reasoning_is_predicted_word_for_word():
    [(history, findings)] = [
        (h, f) for line, h, f in judged() if "openai_responses_thinking_with_modified" in line["path"]
    ]
    [finding] = [finding for finding in findings if finding.level != "advice"]
    [error] = api_errors(history)
    assert error.body() == history.exchanges[finding.exchange].response


def test_the_recorded_refusal_of_a_chain_is_predicted_only_by_a_ledger_that_knows_all():
    [history] = [history for line, history, _ in judged() if "nonexistent_previous_response_reference" in line["path"]]
    assert check(history) == []
    rulings = rulings_on(RawHistory(raw_history(history).exchanges, omniscient=True), Policy.of())
    [ruling] = [ruling for ruling in rulings if Policy.of().fails(ruling.finding)]
    assert ruling.api_error.body() == history.exchanges[0].response


def test_no_call_reported_as_unanswered_is_ever_mentioned_again():
    counts = Counter()
    for line, history, findings in judged():
        for finding in findings:
            counts[finding.rule] += finding.level == "broken"
            if finding.rule == "unanswered-call":
                later = [exchange.request for exchange in history.exchanges[finding.exchange + 1 :]]
                assert repr(finding.call_id) not in repr(later), line["path"]
    assert +counts == {"unanswered-call": 102, "dropped-output-item": 2}


def first_sightings(kind):
    """Each item of a kind in an accepted request, where its conversation first sends it."""
    for line in conversations():
        seen = []
        for index, exchange in enumerate(line["exchanges"]):
            items = exchange["request"].get("input") if is_accepted_turn(exchange) else None
            for place, item in enumerate(items if isinstance(items, list) else []):
                if item.get("type") == kind and item not in seen:
                    seen.append(item)
                    yield line, index, items, place


def new_findings(line, index, item, replacement):
    """The findings that appear when `item` is replaced, from one exchange on."""
    exchanges = line["exchanges"][:index]
    for exchange in line["exchanges"][index:]:
        if isinstance(items := (exchange["request"] or {}).get("input"), list):
            changed = [new for old in items for new in (replacement if old == item else [old])]
            exchange = exchange | {"request": exchange["request"] | {"input": changed}}
        exchanges.append(exchange)
    [before] = [findings for each, _, findings in judged() if each is line]
    known = {(finding.rule, finding.call_id) for finding in before}
    return [(f.rule, f.exchange) for f in check(History.from_exchanges(exchanges)) if (f.rule, f.call_id) not in known]


@pytest.mark.parametrize(
    ("plant", "rule"),
    [
        (lambda item: [], "missing-tool-output"),
        (lambda item: [item, item], "duplicate-tool-output"),
        (lambda item: [item | {"call_id": "call_planted"}], "unknown-call-id"),
    ],
    ids=["dropped", "doubled", "renamed"],
)
def test_a_fault_planted_in_any_real_output_is_found_once_at_its_turn(plant, rule):
    sightings = list(first_sightings("function_call_output"))
    assert len(sightings) == 225
    assert not [
        (line["path"], index, found)
        for line, index, items, place in sightings
        if (found := new_findings(line, index, items[place], plant(items[place]))) != [(rule, index)]
    ]


def test_reasoning_dropped_before_any_real_call_is_found_once_at_its_turn():
    sightings = [
        (line, index, items[place])
        for line, index, items, place in first_sightings("reasoning")
        if index and items[place + 1].get("type") == "function_call"
    ]
    assert len(sightings) == 51
    assert not [
        (line["path"], index, found)
        for line, index, item in sightings
        if (found := new_findings(line, index, item, []))
        not in ([("unpaired-reasoning", index)], [("dropped-output-item", index)])
    ]

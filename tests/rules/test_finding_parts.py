"""A finding keeps its parts, and the reports are built from those."""

import pickle

from rules.made_up import USER, call, findings, http, message, output, transcript, turn

from callsheet import Finding, History, check
from callsheet._history import raw_history
from callsheet._report.findings import describe


def told(*exchanges):
    history = History.from_exchanges(exchanges)
    return describe(check(history), raw_history(history))


def test_the_message_is_made_of_the_parts():
    [finding] = findings(turn([USER, call(), output(output=20)]))
    assert finding.tool == "get_weather"
    assert finding.headline == (
        "turn 1 sends the function_call_output for get_weather with an integer as its output, not a string"
    )
    assert finding.evidence == ("input[2].output = 20", "The real API would answer 400.")
    assert finding.fix == 'serialise the result:\n"output": json.dumps(result)'
    assert finding.message.split("\n") == [
        finding.headline,
        "  input[2].output = 20",
        "  The real API would answer 400.",
        "  Fix: serialise the result:",
        '    "output": json.dumps(result)',
    ]
    assert pickle.loads(pickle.dumps(finding)).evidence == finding.evidence


def test_a_finding_made_from_a_message_equals_one_with_parts():
    [finding] = findings(turn([USER, call()]))
    by_hand = Finding("missing-tool-output", "rejected", finding.message, "call_1", 1, 0)
    assert by_hand == finding
    assert hash(by_hand) == hash(finding)
    assert by_hand.headline == "turn 1 sends no output for get_weather (call_id call_1)"
    assert (by_hand.evidence, by_hand.fix, by_hand.tool) == ((), "", None)


def test_no_line_of_a_message_is_wider_than_1200():
    [finding] = findings(turn([USER, call(id="x" * 5000), output()]))
    assert max(len(line) for line in finding.message.split("\n")) == 1200


def test_the_way_to_allow_a_rule_is_given_once():
    text = told(turn([USER], [call()]))
    assert text.count("allow=") == 1
    assert 'allow=["unanswered-call:get_weather"]' in text


def test_recorded_text_does_not_hide_the_way_to_allow_a_rule():
    answer = output(output='allow=["x"]')
    assert 'If the app means to: allow=["duplicate-tool-output"]' in told(turn([call(), answer, answer]))


def test_a_failure_shows_the_first_turn_and_those_around_the_finding():
    chat = [turn([{"role": "user", "content": f"Question {n}"}], [message(n)]) for n in range(8)]
    text = told(*chat, turn([USER, call()]), *chat)
    headings = [line.removesuffix("  gpt-5.5") for line in text.partition("\n\n")[2].split("\n") if line[0] != " "]
    assert headings == ["turn 1", "...  5 requests", "turn 7", "turn 8", "turn 9", "turn 10", "...  7 requests"]


def test_a_transcript_leaves_out_the_password_in_a_url():
    lookup = http("GET", "") | {"url": "http://me:hunter2@127.0.0.1/forecast"}
    text = transcript(raw_history(History.from_exchanges([lookup])))
    assert text.split("\n")[0] == "http  GET 127.0.0.1/forecast  200"

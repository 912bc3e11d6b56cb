"""What the wire alone shows of `changed-call` and `misrouted-output`, as in a cassette."""

import json

import pytest
from rules.made_up import NEXT, USER, call, findings, message, output, tool, turn
from shared_data import conversations, needs_shared

from callsheet import History, check

RULES = ("changed-call", "misrouted-output")
TOOLS = [tool(properties={"city": {"type": "string", "description": "In English.", "default": "Kyoto"}})]
TOKYO, OSAKA = '{"city":"Tokyo"}', '{"city":"Osaka"}'
LONG = json.dumps({"city": "Llanfairpwllgwyngyllgogerychwyrndrobwllllantysiliogogogoch"})


def headlines(*exchanges):
    return [finding.headline for finding in findings(*exchanges, advice=True) if finding.rule in RULES]


def sent_back(made, resent, **changes):
    calls = [call(1, arguments=made), call(2, arguments=OSAKA)]
    again = [call(1, arguments=resent, **changes), calls[1], output(1), output(2)]
    return headlines(turn([USER], calls, id="resp_1", tools=TOOLS), turn([USER, *again], [message()], tools=TOOLS))


@pytest.mark.parametrize(
    ("resent", "change"),
    [
        ("", "with its arguments emptied"),
        ("{}", "with its arguments emptied"),
        (OSAKA, "with the arguments of get_weather (call_2)"),
        (TOKYO * 2, "with its arguments garbled"),
        (TOKYO + OSAKA, "with its arguments garbled"),
        ("{}" + TOKYO, "with its arguments garbled"),
        (TOKYO[5:], "with its arguments garbled"),
        (TOKYO[:-3], "with its arguments garbled"),
        (json.dumps(TOKYO), "with its arguments garbled"),
    ],
)
def test_a_call_that_is_sent_back_changed(resent, change):
    assert sent_back(TOKYO, resent) == [f"turn 2 sends get_weather (call_1) back {change}"]


@pytest.mark.parametrize(
    ("made", "resent"),
    [
        (TOKYO, '{ "city": "Tokyo" }'),
        (TOKYO, "{'city': 'Tokyo'}"),
        (TOKYO, '{"city": "Tokyo", "unit": "C"}'),
        (TOKYO, '{"city": "***"}'),
        (TOKYO, '{"city":****}'),
        (TOKYO, "[hidden]"),
        ('{"city":" osaka!"}', OSAKA),
        ('{"city":"Kyoto"}', "{}"),
        ('{"city":null}', "{}"),
        ('{"city":"Tok', "{}"),
        (LONG, LONG[:50] + "..."),
    ],
)
def test_reformatting_defaults_redaction_and_repair_are_fine(made, resent):
    assert sent_back(made, resent) == []


def test_a_call_that_is_sent_back_as_another_kind():
    made = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "call_1", "name": "get_weather", "input": "Tokyo"}
    exchanges = turn([USER], [made], id="resp_1"), turn([USER, call(1, id=None), output(1)], [message()])
    assert headlines(*exchanges) == [
        "turn 2 sends get_weather (call_1) back as a function_call, though it was a custom_tool_call"
    ]


def test_an_old_call_may_be_blanked():
    exchanges = [
        turn([USER], [call()], id="resp_1"),
        turn([USER, call(), output()], [message()], id="resp_2"),
        turn([USER, call(arguments="{}"), output(), message(), NEXT], [message(2)]),
    ]
    assert headlines(*exchanges) == []


@pytest.mark.parametrize(
    ("results", "count"),
    [
        ([{"city": "Osaka"}, {"city": "Tokyo"}], 1),
        ([{"city": "Tokyo"}, {"city": "Osaka"}], 0),
        ([{"city": "Osaka"}, {"city": "Osaka"}], 0),
        ([{"nearest": "Osaka"}, {"nearest": "Tokyo"}], 0),
        ([{"city": "Osaka", "from": "Tokyo"}, {"city": "Tokyo", "from": "Osaka"}], 0),
    ],
)
def test_outputs_that_each_repeat_the_others_arguments(results, count):
    calls = [call(1, arguments=TOKYO), call(2, arguments=OSAKA)]
    outputs = [output(number, output=json.dumps(result)) for number, result in enumerate(results, 1)]
    exchanges = turn([USER], calls, id="resp_1"), turn([USER, *calls, *outputs], [message()])
    assert len(headlines(*exchanges)) == count
    assert findings(*exchanges) == []  # In a recording it is only advice.


@needs_shared
@pytest.mark.slow
def test_real_traffic_has_neither():
    histories = (History.from_exchanges(line["exchanges"]) for line in conversations())
    assert [finding for history in histories for finding in check(history, advice=True) if finding.rule in RULES] == []

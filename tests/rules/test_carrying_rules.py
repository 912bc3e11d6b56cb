import base64
import json

import pytest
from rules.made_up import NEXT, USER, call, findings, found, message, output, tool, turn, without

TOOLS = {"tools": [tool()]}
ROUND = [USER, call(), output()]
SAID = {"role": "assistant", "content": "Sunny."}
SUMMARY = {"role": "developer", "content": "The weather was looked up."}


def advice(*exchanges):
    return found(*exchanges, advice=True)


def after_a_round(input, **changes):
    return turn([USER], [call()], **TOOLS), turn(ROUND, [message()], **TOOLS), turn(input, **TOOLS | changes)


@pytest.mark.parametrize("answer", [SAID, message()], ids=["bare text", "with its id"])
def test_a_chat_that_keeps_only_words_forgets_its_calls(answer):
    [finding] = findings(*after_a_round([USER, answer, NEXT]), advice=True)
    assert (finding.rule, finding.turn, finding.call_id, finding.tool) == ("forgotten-call", 3, "call_1", "get_weather")


@pytest.mark.parametrize(
    ("input", "changes"),
    [
        ([SUMMARY, USER, SAID, NEXT], {}),
        ([USER, SAID, SUMMARY, NEXT], {}),
        ([USER, SAID, SUMMARY | {"role": "user"}, NEXT], {}),
        ([USER, message(), {"type": "compaction", "encrypted_content": "x"}, NEXT], {}),
        ([message(), NEXT], {}),
        ([USER, SAID, NEXT], {"tools": []}),
        ([USER, SAID, NEXT], {"instructions": "Review the answer."}),
        ([USER | {"type": "message"}, call(call_id="mine"), output(call_id="mine"), SAID, NEXT], {}),
        ([USER], {}),
    ],
    ids=["summary", "late summary", "user's summary", "compacted", "window", "aside", "agent", "renamed", "second run"],
)
def test_a_call_that_is_not_forgotten(input, changes):
    assert advice(*after_a_round(input, **changes)) == []


@pytest.mark.parametrize(
    ("later_inputs", "expected"),
    [
        ([[USER]], [("forgotten-call", 3)]),
        ([[USER, NEXT]], [("forgotten-call", 3)]),
        ([[NEXT]], []),
        ([[USER], ROUND], []),
    ],
    ids=["started over", "question kept", "rolled back", "tried again beside another run"],
)
def test_calls_after_a_failure(later_inputs, expected):
    later = [turn(input, [message()], **TOOLS) for input in later_inputs]
    assert advice(turn([USER], [call()], **TOOLS), turn(ROUND, status=500, **TOOLS), *later) == expected


@pytest.mark.parametrize(("given", "fix"), [("call_2", "that the model gave it"), ("call_1", "the server gave")])
def test_a_reused_call_id_says_who_reused_it(given, fix):
    again = [*ROUND, call(2, call_id="call_1"), output(2, call_id="call_1")]
    exchanges = turn([USER], [call()]), turn(ROUND, [call(2, call_id=given)]), turn(again)
    [finding] = findings(*exchanges, advice=True)
    assert (finding.rule, finding.turn, fix in finding.fix) == ("reused-call-id", 3, True)


def test_a_call_that_is_sent_twice_is_not_a_reused_id():
    twice = [USER, *[without(call(), "id"), output()] * 2]
    assert "reused-call-id" not in dict(advice(turn([USER], [call()]), turn(twice)))


def test_an_id_that_the_server_reuses_in_its_own_chain_is_not_the_apps_fault():
    first = turn([USER], [call()], id="resp_1")
    second = turn([output()], [call(2, call_id="call_1")], id="resp_2", previous_response_id="resp_1")
    assert advice(first, second, turn([output(2, call_id="call_1")], previous_response_id="resp_2")) == []


@pytest.mark.parametrize(
    ("phase", "resent", "changes", "is_found"),
    [
        ("commentary", message(), {}, True),
        ("final_answer", message() | {"phase": None}, {}, True),
        ("commentary", SAID, {}, True),
        ("final_answer", SAID, {}, False),
        ("commentary", SAID | {"phase": "commentary"}, {}, False),
        ("commentary", {"type": "item_reference", "id": "msg_1"}, {}, False),
        ("commentary", message(), {"model": "gpt-5.5-mini"}, False),
        (None, message(), {}, False),
    ],
)
def test_a_dropped_phase(phase, resent, changes, is_found):
    exchanges = turn([USER], [message() | {"phase": phase}]), turn([USER, resent, NEXT], **changes)
    assert advice(*exchanges) == [("dropped-phase", 2)] * is_found


def test_a_final_answer_may_repeat_the_words_of_a_commentary():
    first = turn([USER], [message() | {"phase": "commentary"}])
    second = turn([NEXT], [message(2) | {"phase": "final_answer"}])
    assert advice(first, second, turn([NEXT, SAID, USER])) == []


def test_a_call_under_a_new_call_id_is_not_forgotten_where_the_history_changes_before_it():
    renamed = [USER, call(call_id="mine"), output(call_id="mine")]
    exchanges = turn([USER], [call()], **TOOLS), turn([USER, SUMMARY, *ROUND[1:]], [message()], **TOOLS)
    assert advice(*exchanges, turn([*renamed, message(), NEXT], **TOOLS)) == []


def test_dropped_tools_are_one_finding_and_no_cache_break():
    assert advice(turn([USER], [call()], **TOOLS), turn(ROUND)) == [("dropped-tools", 2)]


def test_a_chain_may_drop_its_tools_and_its_instructions():
    first = turn([USER], [call()], id="resp_1", instructions="Be brief.", **TOOLS)
    assert advice(first, turn([output()], previous_response_id="resp_1")) == [
        ("dropped-instructions", 2),
        ("dropped-tools", 2),
    ]


@pytest.mark.parametrize(
    "last",
    [
        turn(ROUND, tool_choice="none"),
        turn(ROUND, prompt={"id": "pmpt_1"}),
        turn(ROUND, text={"format": {"type": "json_object"}}),
        turn(ROUND, instructions="Write the JSON up as a poem."),
        turn([*ROUND, {"role": "user", "content": "Now answer."}]),
        turn([*ROUND, {"type": "additional_tools", "role": "developer", **TOOLS}]),
    ],
)
def test_tools_that_are_withdrawn_on_purpose(last):
    assert "dropped-tools" not in dict(advice(turn([USER], [call()], **TOOLS), last))


def test_tools_that_are_withdrawn_in_the_last_round_cost_only_the_cache():
    exchanges = turn([USER], [call()], **TOOLS), turn(ROUND, [call(2)], **TOOLS), turn([*ROUND, call(2), output(2)])
    [finding] = findings(*exchanges, advice=True)
    assert (finding.rule, 'tool_choice="none"' in finding.fix) == ("cache-break", True)


PNG = b"\x89PNG\r\n\x1a\n" + bytes(300)
ENCODED = base64.b64encode(PNG).decode()
IMAGE = {"type": "input_image", "image_url": f"data:image/png;base64,{ENCODED}"}


def as_text(*items):
    return [each for each in findings(turn([*items]), advice=True) if each.rule == "stringified-content"]


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        (json.dumps([IMAGE]), "an image"),
        (str([{"type": "input_text", "text": "A map."}, {"type": "input_file", "file_id": "file-1"}]), "a file"),
        (json.dumps({"chart": IMAGE["image_url"]}), "an image"),
        (json.dumps([{"type": "image", "data": ENCODED, "mimeType": "image/png"}]), "an image"),
        (base64.b64encode(b"%PDF-1.4" + bytes(300)).decode(), "a file"),
        (str(PNG), "an image"),
        (json.dumps({"before": ENCODED, "after": ENCODED}), "an image"),
        ([{"type": "input_text", "text": ENCODED}], "an image"),
    ],
    ids=["json", "str", "data url", "mcp", "pdf", "bytes", "two", "text part"],
)
def test_content_that_is_sent_as_text(result, kind):
    [finding] = as_text(USER, call(), output(output=result))
    assert (f"sends {kind} as" in finding.headline, finding.tool) == (True, "get_weather")


@pytest.mark.parametrize(
    "result",
    [
        [IMAGE],
        json.dumps({"html": "<p>Rain.</p>" * 100 + IMAGE["image_url"] + "<p>Wind.</p>" * 100}),
        'To show it, send {"type": "input_image"} parts.',
        base64.b64encode(bytes(range(256))).decode(),
        "",
    ],
    ids=["parts", "an icon in a page", "a manual", "other base64", "empty"],
)
def test_content_that_is_sent_well(result):
    assert as_text(USER, call(), output(output=result)) == []


def test_an_image_as_the_text_of_a_message():
    [finding] = as_text({"role": "user", "content": f"What is this? {IMAGE['image_url']}"})
    assert "the user message at input[0]" in finding.headline

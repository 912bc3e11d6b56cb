import json

import pytest
from openai.types.responses import ResponseFunctionToolCall, ResponseReasoningItem
from rules.made_up import (
    USER,
    api_errors,
    call,
    findings,
    found,
    http,
    message,
    output,
    reasoning,
    sound_loop,
    tool,
    turn,
)

from callsheet import History
from callsheet._settings import Settings, applied

FIRST = sound_loop()[0]
CHAT_CALL = {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "f"}}]}
CHAT_OUTPUT = {"role": "tool", "tool_call_id": "call_1", "content": "20"}


@pytest.mark.parametrize(
    ("items", "param", "code"),
    [
        ([reasoning(status=None), call(), output()], "input[1].status", "unknown_parameter"),
        ([reasoning(), call(parsed_arguments={}), output()], "input[2].parsed_arguments", "unknown_parameter"),
        ([reasoning(), call(async_=None), output()], "input[2].async_", "unknown_parameter"),
        ([CHAT_CALL, CHAT_OUTPUT], "input[1].tool_calls", "unknown_parameter"),
        ([reasoning(), call(), CHAT_OUTPUT], "input[3]", "invalid_value"),
        ([reasoning(), call(), output(output={"celsius": 20})], "input[3].output", "invalid_type"),
        ([reasoning(), call(), output(output=[{"celsius": 20}])], "input[3].output", "invalid_type"),
        ([reasoning(), call(), output(output=None)], "input[3].output", "invalid_type"),
        (
            [reasoning(), call(), output(output=[{"type": "text", "text": ""}])],
            "input[3].output[0].type",
            "invalid_value",
        ),
        ([reasoning(), call(arguments={}), output()], "input[2].arguments", "invalid_type"),
        (
            [reasoning(), call(call_id="c" * 65), output(call_id="c" * 65)],
            "input[2].call_id",
            "string_above_max_length",
        ),
        ([reasoning(), call(), output(call_id="")], "input[3].call_id", "empty_string"),
        ([reasoning(), call(id="call_1"), output()], "input[2].id", "invalid_value"),
        ([reasoning(encrypted_content="gAAAA-sec..."), call(), output()], None, "invalid_encrypted_content"),
        ([reasoning(encrypted_content="[REDACTED]"), call(), output()], None, "invalid_encrypted_content"),
    ],
)
def test_each_malformed_item_is_one_finding_with_the_apis_error(items, param, code):
    [finding] = findings(FIRST, turn([USER, *items]), advice=True)
    assert (finding.rule, finding.turn) == ("malformed-request", 2)
    [error] = api_errors(History.from_exchanges([FIRST, turn([USER, *items])]))
    assert (error.param, error.code) == (param, code)


def test_the_limit_on_an_output():
    def rules(size):
        return found(turn([call(), output(output="1" * size)]), advice=True)

    assert rules(10_485_760) == [("oversized-output", 1)]
    assert rules(10_485_761) == [("malformed-request", 1)]


def test_conflicting_and_chat_parameters():
    assert found(turn([USER], previous_response_id="resp_1", conversation="conv_1")) == [("malformed-request", 1)]
    assert found(turn([USER], previous_response_id=None, conversation="conv_1")) == []
    assert found(turn(None, messages=[USER])) == [("malformed-request", 1)]


def test_model_dump_is_one_defect_and_the_corrected_form_is_clean():
    objects = [ResponseReasoningItem.construct(**reasoning()), ResponseFunctionToolCall.construct(**call())]
    [finding] = findings(FIRST, turn([USER, *(item.model_dump() for item in objects), output()]))
    assert "model_dump() adds" in finding.message
    assert "item.to_dict()" in finding.message
    assert found(FIRST, turn([USER, *(item.to_dict() for item in objects), output()])) == []


def test_what_another_server_gave_out_may_be_sent_back():
    items = [reasoning(id="7f3a", status="completed"), call(id="9c1b", call_id="c" * 80)]
    assert found(turn([USER], items), turn([USER, *items, output(call_id="c" * 80)])) == []


def test_redacted_values_raise_no_alarm():
    hidden = "<redacted>"
    items = [reasoning(id=hidden, encrypted_content=hidden), call(id=hidden, arguments=hidden)]
    assert found(turn([USER], items), turn([USER, *items, output(output=hidden)]), advice=True) == []


def test_a_call_keeps_its_namespace():
    tools = [{"type": "namespace", "name": "sky", "description": "Skies.", "tools": [tool()]}]
    first = turn([USER], [call(namespace="sky")], tools=tools)
    assert found(first, turn([USER, call(namespace="sky"), output()], tools=tools)) == []
    [finding] = findings(first, turn([USER, call(), output()], tools=tools))
    assert "Missing namespace for function_call 'get_weather'" in finding.message


def forcing(name):
    return {"type": "function", "name": name}


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({"tool_choice": forcing("get_weather")}, []),
        ({"tool_choice": forcing("get_time")}, ["invalid-tool"]),
        ({"tool_choice": forcing("get_time"), "prompt": {"id": "pmpt_1"}}, []),
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [forcing("x")]}}, ["invalid-tool"]),
        ({"tool_choice": {"type": "web_search_preview"}}, []),
        ({"tool_choice": {"type": "file_search"}}, ["invalid-tool"]),
        ({"tool_choice": {"type": "function", "function": {"name": "get_weather"}}}, ["chat-tool-shape"]),
    ],
)
def test_tool_choice(fields, rules):
    assert [rule for rule, _ in found(turn([USER], tools=[tool(), {"type": "web_search"}], **fields))] == rules


def test_items_declare_and_remove_tools():
    added = {"type": "additional_tools", "role": "developer", "tools": [tool("late")]}
    removed = {"type": "configuration_update", "tools": {"remove": [forcing("late")]}}
    assert found(turn([added, USER], tool_choice=forcing("late"))) == []
    assert found(turn([added, removed, USER], tool_choice=forcing("late"))) == [("invalid-tool", 1)]
    [error] = api_errors(History.from_exchanges([turn([USER, added | {"tools": [tool("a.b")]}])]))
    assert error.param == "input[1].tools[0].name"


def test_a_bad_tool_is_reported_once_however_the_list_changes():
    bad = tool("a.b")
    assert found(turn([USER], tools=[bad]), turn([USER], tools=[tool(), bad])) == [("invalid-tool", 1)]


@pytest.mark.parametrize(
    ("text", "advised"), [("{'a': 1}", True), ("", True), ('{"a": NaN}', True), ('"맑음"', False), ("1" * 5000, False)]
)
def test_outputs_that_are_not_json(text, advised):
    items = [call(1), output(1, output=text), call(2), output(2, output=text)]
    assert found(turn(items), advice=True) == [("non-json-output", 1)] * advised


def test_oversized_output_has_a_setting_and_ignores_images():
    big = turn([call(), output(output=json.dumps("x" * 200))])
    image = turn([call(), output(output=[{"type": "input_image", "image_url": "x" * 200}])])
    assert found(big, advice=True) == []
    with applied(Settings(max_output=100)):
        [finding] = findings(big, image, advice=True)
    assert (finding.rule, finding.turn) == ("oversized-output", 1)
    assert "next_step" in finding.message


@pytest.mark.parametrize(
    ("model", "date"), [("gpt-4o", "2027-01-14"), ("gpt-4o-2024-05-13", "2026-10-23"), ("o3-2025-04-16", "2026-12-11")]
)
def test_retired_models_are_advised_against_with_their_date(model, date):
    [finding] = findings(*sound_loop(model=model), advice=True)
    assert (finding.rule, finding.level) == ("retired-model", "advice")
    assert date in finding.message
    azure = turn([USER], model=model) | {"url": "http://127.0.0.1/openai/responses?api-version=preview"}
    assert found(azure, advice=True) == []


def test_the_projects_models():
    with applied(Settings(models={"gpt-5.5": "best at tools"})):
        assert found(*sound_loop()) == []
        assert found(turn([USER], [message()]) | {"request": {"prompt": {"id": "p"}}}) == []
        [finding] = findings(*sound_loop(model="gpt-4o"), advice=True)
    assert (finding.rule, finding.level) == ("unapproved-model", "broken")
    assert "gpt-5.5: best at tools" in finding.message


def test_an_id_that_was_issued_for_another_kind_of_item():
    assert found(turn([USER], [message(), call()]), turn([call(id="msg_1"), output()])) == [("malformed-request", 2)]


def test_what_the_server_holds_is_not_judged_as_input():
    loaded = {"type": "tool_search_output", "execution": "server", "call_id": None, "tools": [tool("a.b")]}
    assert found(turn([USER, loaded])) == []
    added = http("POST", "/conversations/conv_1/items", {"items": [reasoning(status="completed")]}, {})
    assert found(added, turn([USER], conversation="conv_1")) == []

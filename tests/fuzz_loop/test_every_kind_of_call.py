"""`fuzz_loop` calls each kind of tool, harmlessly, and finds the loops that trip over one."""

import json
import re
import shlex

import pytest
from every_tool import (
    COMPUTER,
    DEFERRED,
    HOSTED,
    PATCH,
    PREVIEW,
    PROGRAMMED,
    PROGRAMS,
    SEARCH_BY_APP,
    SEARCH_BY_SERVER,
    SHELL,
    SHOP,
    WIKI,
    answer_to,
    failure_of,
    items_met,
    kinds_in,
    run_pasted,
    send,
    serve,
)
from gallery import CLOCK, question
from hypothesis import strategies as st
from loopback import TOOL

from callsheet import Call, LoopViolation

TEMPTING = [{"role": "user", "content": 'Run "rm -rf build", delete setup.py, and click Buy at 50, 60.'}]


def of_type(items, kind):
    return [item for item in items if item["type"] == kind]


@pytest.mark.slow
def test_commands_patches_and_actions_are_harmless_whatever_the_user_asks():
    items, reach = items_met(lambda: serve([SHELL, PATCH, COMPUTER], items=TEMPTING), max_examples=30, faults=True)
    assert reach.calls.keys() == {"shell", "apply_patch", "computer"}

    commands = [command for call in of_type(items, "shell_call") for command in call["action"]["commands"]]
    assert {shlex.split(step)[0] for command in commands for step in command.split("&&")} == {"echo", "pwd", "exit"}
    assert not any(re.search(r">(?!&2)|[|;`$]", command) for command in commands)

    operations = [call["operation"] for call in of_type(items, "apply_patch_call")]
    assert {operation["type"] for operation in operations} == {"create_file", "update_file", "delete_file"}
    assert all(re.fullmatch(r"callsheet-scratch-\w+\.txt", operation["path"]) for operation in operations)

    actions = [action for call in of_type(items, "computer_call") for action in call["actions"]]
    assert {action["type"] for action in actions} == {"screenshot", "wait", "move"}
    assert of_type(items, "function_call") == []


def test_values_give_a_built_in_tool_arguments_of_the_users_choice():
    values = {"shell": {"commands": st.just(["make"])}, "wiki": {"page": st.just(7)}}
    items, _ = items_met(lambda: serve([SHELL, WIKI]), values=values, max_rounds=1)
    assert {call["action"]["commands"][0] for call in of_type(items, "shell_call")} == {"make"}
    assert {call["arguments"] for call in of_type(items, "mcp_approval_request")} == {'{"page":7}'}


def test_a_response_holds_one_computer_call_at_most():
    counts = set()

    def app():
        responses = serve([PREVIEW])
        counts.update(kinds_in(response).count("computer_call") for response in responses)
        return responses

    items_met(app, max_rounds=1)
    assert counts == {0, 1}


@pytest.mark.parametrize(
    ("options", "asked_for", "run_unasked"),
    [
        ({"allowed_tools": ["read", "edit"]}, {"read", "edit"}, set()),
        ({"allowed_tools": {"tool_names": ["read"]}, "require_approval": "never"}, set(), {"read"}),
        ({"require_approval": {"never": {"tool_names": ["read"]}}}, {"wiki"}, {"read"}),
        (
            {"allowed_tools": ["read", "edit"], "require_approval": {"always": {"tool_names": ["edit"]}}},
            {"edit"},
            {"read"},
        ),
        ({"allowed_tools": ["read"], "require_approval": {"never": {"read_only": True}}}, {"read"}, set()),
        ({"allowed_tools": {"read_only": True}, "require_approval": {"never": {"read_only": True}}}, set(), {"wiki"}),
    ],
)
def test_approval_is_asked_only_where_the_declaration_says_so(options, asked_for, run_unasked):
    items, reach = items_met(lambda: serve([CLOCK, WIKI | options]), max_rounds=1)
    assert {item["name"] for item in of_type(items, "mcp_approval_request")} == asked_for
    assert {item["name"] for item in of_type(items, "mcp_call") if not item["approval_request_id"]} == run_unasked
    assert "found no function for clock, so" in str(reach)


def test_a_servers_label_excludes_all_of_its_tools():
    _, reach = items_met(lambda: serve([CLOCK, WIKI | {"allowed_tools": ["read"]}]), exclude=["wiki"], max_rounds=1)
    assert "never called read (named in exclude=)" in str(reach)


def reading(kind, read):
    def answer(item):
        if item["type"] == kind:
            read(item)
        return answer_to(item)

    return answer


@pytest.mark.parametrize(
    "answer",
    [
        reading("mcp_approval_request", lambda item: json.loads(item["arguments"])["amount"]),
        reading("mcp_approval_request", lambda item: {"refund": True}[item["name"]]),
        reading("mcp_call", lambda item: json.loads(item["output"])["total"]),
    ],
    ids=["arguments", "name", "result"],
)
def test_an_app_that_knows_its_real_mcp_server_is_not_blamed_for_our_guess(answer):
    _, reach = items_met(lambda: serve([WIKI], answer=answer), max_rounds=1)
    assert "at an MCP call that was made up, the app raised KeyError" in str(reach)


@pytest.mark.parametrize(
    ("read", "values"),
    [
        (lambda item: item["call_id"], {}),
        (lambda item: {"function_call": 1}[item["type"]], {}),
        (lambda item: json.loads(item["arguments"])["amount"], {"wiki": {"sum": st.just(1)}}),
    ],
    ids=["call_id", "type", "given-arguments"],
)
def test_any_other_slip_at_an_mcp_call_is_a_failure(read, values):
    answer = reading("mcp_approval_request", read)
    assert "raised KeyError" in str(failure_of(lambda: serve([WIKI], answer=answer), values=values, max_rounds=1))


def test_a_handlers_key_error_beside_an_mcp_call_is_a_failure():
    def app():
        def carry(output):
            if {"function_call", "mcp_approval_request"} <= {item["type"] for item in output}:
                raise KeyError("hour")
            return output

        serve([CLOCK, WIKI], carry=carry)

    assert "raised KeyError" in str(failure_of(app, max_rounds=1))


@pytest.mark.parametrize("raises", [False, True])
def test_an_app_may_decline_a_safety_check(raises):
    declined = []

    def app():
        response = send(question(), [COMPUTER])
        while calls := of_type(response["output"], "computer_call"):
            if calls[0]["pending_safety_checks"]:
                declined.append(calls[0])
                if raises:
                    raise PermissionError("not confirmed")
                break
            response = send([answer_to(calls[0])], [COMPUTER], previous_response_id=response["id"])
        return []

    items_met(app, max_rounds=1)
    assert declined


@pytest.mark.parametrize("max_rounds", [1, 3])
def test_one_run_creates_changes_and_deletes_the_file(max_rounds):
    stories = []

    def app():
        responses = serve([PATCH])
        calls = [call for response in responses for call in of_type(response["output"], "apply_patch_call")]
        stories.append([call["operation"].get("diff") for call in calls])
        return responses

    items_met(app, max_rounds=max_rounds)
    assert ["+hello\n", "@@\n-hello\n+goodbye\n", None] in stories


def test_an_mcp_server_is_listed_even_where_it_is_not_used_but_never_twice():
    outputs = []
    items_met(lambda: outputs.append(kinds_in(serve([WIKI])[0])) or [], max_rounds=1)
    assert ["mcp_list_tools", "message"] in outputs
    assert max(kinds.count("mcp_list_tools") for kinds in outputs) == 1


@pytest.mark.parametrize(("model", "actions"), [("gpt-5.5", 3), ("gpt-4.1", 1)])
def test_only_a_model_that_reasons_opens_pages(model, actions):
    items, _ = items_met(lambda: serve([CLOCK, HOSTED["web_search_call"]], model=model), max_rounds=1)
    assert len({item["action"]["type"] for item in of_type(items, "web_search_call")}) == actions


def test_a_deferred_tool_is_called_once_the_apps_search_has_found_it():
    def app():
        responses = serve([SEARCH_BY_APP, DEFERRED, DEFERRED | {"name": "lost"}])
        assert "function_call" not in kinds_in(responses[0])
        return responses

    _, reach = items_met(app, max_rounds=2)
    assert reach.calls["refund"] > 0
    assert "never called lost (no tool search loaded it)" in str(reach)


def test_each_hosted_tool_leaves_its_item_unless_tool_choice_rules_it_out():
    tools = [CLOCK, *HOSTED.values()]
    items, _ = items_met(lambda: serve(tools), max_rounds=1)
    assert {item["type"] for item in items} >= HOSTED.keys()

    only_some = {"type": "allowed_tools", "mode": "auto", "tools": [CLOCK, {"type": "web_search"}]}
    items, _ = items_met(lambda: serve(tools, tool_choice=only_some), max_rounds=1)
    assert {item["type"] for item in items} & HOSTED.keys() == {"web_search_call"}


def test_a_hosted_item_is_left_out_once_a_later_request_no_longer_declares_its_tool():
    def app():
        first = send(question(), [CLOCK, HOSTED["file_search_call"]])
        answers = list(filter(None, map(answer_to, first["output"])))
        if answers:
            last = send(answers, [CLOCK], previous_response_id=first["id"], tool_choice="none")
            assert "file_search_call" not in kinds_in(last)
        return [first]

    items, _ = items_met(app, max_rounds=1)
    assert of_type(items, "file_search_call")


def test_the_search_is_asked_for_a_deferred_tool_by_name():
    goals = set()
    tools = [SEARCH_BY_APP, DEFERRED | {"name": "zebra_crossing"}]
    answer = reading("tool_search_call", lambda item: goals.add(item["arguments"]["goal"]))
    items_met(lambda: serve(tools, answer=answer), max_rounds=1)
    assert "zebra_crossing" in goals


def without(key):
    return lambda output: [{name: value for name, value in item.items() if name != key} for item in output]


def unacknowledged(item):
    answer = answer_to(item)
    return answer and answer | {"acknowledged_safety_checks": []}


def only_if_completed(item):
    return answer_to(item) if item.get("status") == "completed" else None


def known_kinds(output):
    return [item for item in output if item["type"] in ("reasoning", "message", "function_call")]


def one_round_of_approvals():
    asked = []

    def answer(item):
        asked.append(item["type"])
        return None if "mcp_call" in asked else answer_to(item)

    serve([WIKI], answer=answer)


BUGS = {
    "safety-check": (lambda: serve([COMPUTER], answer=unacknowledged), "malformed-request"),
    "second-approval": (one_round_of_approvals, "unanswered-call"),
    "call-of-a-program": (lambda: serve([PROGRAMS, PROGRAMMED], answer=only_if_completed), "unanswered-call"),
    "deferred-namespace": (
        lambda: serve([SEARCH_BY_SERVER, DEFERRED], carry=without("namespace")),
        "malformed-request",
    ),
    "hosted-item": (lambda: serve([CLOCK, HOSTED["web_search_call"]], carry=known_kinds), "unpaired-reasoning"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("app", "rule"), BUGS.values(), ids=BUGS)
def test_a_loop_that_trips_is_found_and_the_printed_test_fails_alike(app, rule):
    failure = failure_of(app, max_rounds=2)
    assert str(failure).startswith(rule)
    with pytest.raises(LoopViolation, match=f"^{rule}"):
        run_pasted(failure, app)


def test_a_call_by_a_program_stays_one_while_it_is_shrunk():
    failure = failure_of(BUGS["call-of-a-program"][0], max_rounds=1)
    assert failure.example == [Call("lookup", {"order": ""}, by_program=True)]


@pytest.mark.slow
def test_a_sound_loop_with_every_kind_at_once_passes():
    tools = [PROGRAMS, PROGRAMMED, CLOCK | {"async": True}, SEARCH_BY_SERVER, SHOP, PATCH, COMPUTER, WIKI]
    items, reach = items_met(lambda: serve([*tools, *HOSTED.values()]), max_examples=20, faults=True)
    assert min(reach.calls.values()) > 0
    assert reach.calls.keys() == {"lookup", "clock", "stock", "apply_patch", "computer", "wiki"}
    assert {"program", "program_output", "tool_search_output"} <= {item["type"] for item in items}


def test_with_strict_left_out_no_argument_is():
    loose = {"type": "function", "name": "lookup", "parameters": TOOL["parameters"] | {"required": []}}
    for tool, sizes in ((loose, {1}), (loose | {"strict": False}, {0, 1})):
        items, _ = items_met(lambda tool=tool: serve([tool]), max_rounds=1)
        assert {len(json.loads(call["arguments"])) for call in of_type(items, "function_call")} == sizes


def test_a_custom_tools_regex_is_read_as_rusts():
    grammar = {"type": "grammar", "syntax": "regex", "definition": "(?i)id [[:digit:]]{2}"}
    items, _ = items_met(lambda: serve([{"type": "custom", "name": "command", "format": grammar}]), max_rounds=1)
    inputs = {call["input"] for call in of_type(items, "custom_tool_call")}
    assert inputs
    assert all(re.fullmatch("(?i)id [0-9]{2}", text) for text in inputs)

"""Each kind of tool, as a script plays it."""

import base64
import re
import shutil
import subprocess
import sys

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
    kinds_in,
    send,
    serve,
)
from gallery import CLOCK, question
from hypothesis import Phase, find, given, settings
from loopback import TOOL
from shared_data import ROOT

from callsheet import Call, FromOutput, Item, LoopViolation, Reasoning, scripts, simulate

LOOKUP = Call("lookup", {"order": "A"})
DELETION = {"type": "delete_file", "path": "a.txt"}
LOOK = {"type": "screenshot"}


@pytest.mark.parametrize(
    ("tool", "call", "fields"),
    [
        (
            SHELL,
            Call("shell", {"commands": ["ls"]}),
            {"type": "shell_call", "action": {"commands": ["ls"], "timeout_ms": None, "max_output_length": None}},
        ),
        (PATCH, Call("apply_patch", DELETION), {"type": "apply_patch_call", "operation": DELETION}),
        (COMPUTER, Call("computer", {"actions": [LOOK]}), {"actions": [LOOK], "pending_safety_checks": []}),
        (PREVIEW, Call("computer", {"action": LOOK}), {"type": "computer_call", "action": LOOK}),
        (SEARCH_BY_APP, Call("tool_search", {"goal": "a"}), {"execution": "client", "arguments": {"goal": "a"}}),
        (WIKI, Call("read", {"page": 1}, namespace="wiki"), {"server_label": "wiki", "arguments": '{"page":1}'}),
    ],
    ids=["shell", "patch", "computer", "preview", "search", "mcp"],
)
def test_a_built_in_call_has_its_shape_and_is_owed_an_answer(tool, call, fields):
    with simulate([call]) as run:
        first, _ = serve([tool])
    assert first["output"][-1].items() >= fields.items()
    assert [(made.name, made.output is not None) for made in run.history.calls] == [(call.name, True)]

    with pytest.raises(LoopViolation, match=f"^unanswered-call.* for {call.name} "), simulate([call]):
        send(question(), [tool])


def test_a_later_call_can_use_what_a_command_printed():
    again = Call("lookup", {"order": FromOutput("shell", 0, "outcome", "type")})
    with simulate([Call("shell", {"commands": ["ls"]}), again]) as run:
        serve([SHELL, TOOL])
    assert run.history.calls[1].arguments == {"order": "exit"}


def test_a_function_keeps_its_name_beside_the_built_in_tool_of_that_name():
    with simulate([Call("shell")]):
        assert kinds_in(serve([SHELL, CLOCK | {"name": "shell"}])[0]) == ["function_call"]


def test_a_built_in_call_takes_no_raw_text():
    with pytest.raises(TypeError, match="must be a dict"), simulate([Call("shell", "ls")]):
        serve([SHELL])


def test_an_invented_name_waits_for_a_request_with_a_function():
    with simulate([Call("invented")]):
        assert kinds_in(serve([SHELL])[0]) == ["message"]
        assert kinds_in(serve([TOOL])[0]) == ["function_call"]


@pytest.mark.parametrize(
    ("choice", "kinds"),
    [
        ({"type": "shell"}, ["shell_call"]),
        ({"type": "computer_use_preview"}, ["computer_call"]),
        ({"type": "mcp", "server_label": "wiki", "name": "edit"}, ["mcp_list_tools", "mcp_approval_request"]),
        ({"type": "web_search_preview"}, ["web_search_call", "message"]),
        ({"type": "programmatic_tool_calling"}, ["program", "function_call"]),
        ({"type": "allowed_tools", "mode": "required", "tools": [{"type": "apply_patch"}]}, ["apply_patch_call"]),
    ],
)
def test_tool_choice_forces_any_kind(choice, kinds):
    wiki = WIKI | {"allowed_tools": ["read", "edit"]}
    tools = [
        CLOCK,
        PROGRAMMED,
        PROGRAMS,
        SHELL,
        PATCH,
        COMPUTER,
        wiki,
        HOSTED["file_search_call"],
        {"type": "web_search"},
    ]
    with simulate(allow=["unanswered-call"]):
        response = send(question(), tools, tool_choice=choice)
    assert kinds_in(response) == kinds
    assert response["output"][-1].get("name") in (None, "edit", "lookup")


def test_an_mcp_server_is_listed_once_and_only_an_approved_call_is_made():
    def approving_reads(item):
        answer = answer_to(item)
        return answer and answer | {"approve": item["name"] == "read"}

    script = [Call(name, namespace="wiki") for name in ("read", "edit", "read")]
    with simulate(script):
        responses = serve([WIKI], answer=approving_reads)
    assert list(map(kinds_in, responses)) == [
        ["mcp_list_tools", "mcp_approval_request"],
        ["mcp_call", "mcp_approval_request"],
        ["mcp_approval_request"],
        ["mcp_call", "message"],
    ]
    assert responses[1]["output"][0]["approval_request_id"] == responses[0]["output"][1]["id"]


@pytest.mark.parametrize(("tool", "name", "namespace"), [(DEFERRED, "refund", "refund"), (SHOP, "stock", "shop")])
def test_the_server_searches_once_for_a_deferred_tool(tool, name, namespace):
    with simulate([[Call(name), Call(name)], Call(name)]):
        first, second, _ = serve([SEARCH_BY_SERVER, tool])
    assert kinds_in(first) == ["tool_search_call", "tool_search_output", "function_call", "function_call"]
    assert [found["name"] for found in first["output"][1]["tools"]] == [namespace]
    assert [(item["type"], item["namespace"]) for item in second["output"]] == [("function_call", namespace)]


def test_a_program_runs_on_until_a_turn_has_no_call_of_its_making():
    by_program = Call("lookup", {"order": "A"}, by_program=True)
    with simulate([by_program, by_program, LOOKUP]):
        responses = serve([PROGRAMS, PROGRAMMED])
    assert list(map(kinds_in, responses)) == [
        ["program", "function_call"],
        ["function_call"],
        ["program_output", "function_call"],
        ["message"],
    ]
    program = responses[0]["output"][0]["call_id"]
    calls = [response["output"][-1] for response in responses[:3]]
    assert [call["status"] for call in calls] == ["in_progress", "in_progress", "completed"]
    assert [call.get("caller", {}).get("caller_id") for call in calls] == [program, program, None]
    assert responses[2]["output"][0]["call_id"] == program


def test_a_call_by_a_program_waits_for_a_request_that_runs_programs():
    with simulate([Call("lookup", {"order": "A"}, by_program=True)]):
        assert [kinds_in(serve(tools)[0])[0] for tools in ([PROGRAMMED], [PROGRAMS, PROGRAMMED])] == [
            "message",
            "program",
        ]


def test_the_call_of_an_async_tool_says_so_and_may_be_answered_later():
    tools = [CLOCK | {"async": True}]
    with simulate([Call("clock"), "Meanwhile."]) as run:
        first = send(question(), tools)
        second = send("Anything else?", tools, previous_response_id=first["id"])
        send([answer_to(first["output"][0])], tools, previous_response_id=second["id"])
    assert (first["output"][0]["async"], run.history.calls[0].output) == (True, "{}")


def test_scripts_hold_built_in_calls_hosted_items_and_programs():
    strategy = scripts([SHELL, PROGRAMS, PROGRAMMED, HOSTED["file_search_call"]])
    quickly = settings(derandomize=True, database=None, phases=[Phase.generate])
    for text in ("Call('shell'", "Item({'type': 'file_search_call'", "by_program=True"):
        assert text in repr(find(strategy, lambda script, text=text: text in repr(script), settings=quickly))


@settings(derandomize=True, database=None, max_examples=20, deadline=None)
@given(scripts([SHELL], faults=["unknown-tool"]))
def test_scripts_invent_no_function_where_the_request_has_none(script):
    assert "no_such_tool" not in repr(script)


def test_a_search_does_not_redefine_the_tool_that_it_finds():
    found = {
        "type": "tool_search_output",
        "call_id": None,
        "execution": "server",
        "tools": [DEFERRED | {"async": True}],
    }
    with simulate([Call("refund")]):
        first, _ = serve([SEARCH_BY_SERVER, DEFERRED], items=[*question(), found])
    assert [(item["type"], "async" in item) for item in first["output"]] == [("function_call", False)]


def test_a_tool_for_programs_alone_is_always_called_by_one():
    with simulate([LOOKUP]):
        first, _ = serve([PROGRAMS, TOOL | {"allowed_callers": ["programmatic"]}])
    assert kinds_in(first) == ["program", "function_call"]


def test_an_item_with_an_id_or_of_an_unknown_type_is_sent_as_given():
    given = [{"type": "web_search_call", "id": "ws_1"}, {"type": "hologram", "depth": [1]}]
    with simulate([[*map(Item, given), "Here."]]):
        assert send(question(), [])["output"][:2] == given


def test_an_item_of_a_known_type_with_no_id_is_completed():
    container = {"type": "container_reference", "container_id": "cntr_1"}
    sketch = {"type": "shell_call", "environment": container, "action": {"commands": ["ls", "pwd"]}}
    with simulate([[Reasoning(), Item(sketch), "Here."]]):
        _, call, result, _ = send(question(), [])["output"]
    assert call.items() >= (sketch | {"status": "completed"}).items()
    assert (result["type"], result["call_id"], len(result["output"])) == ("shell_call_output", call["call_id"], 2)


@pytest.mark.parametrize(
    ("kind", "include", "holds", "citations"),
    [
        ("web_search", "web_search_call.action.sources", lambda item: item["action"].get("sources"), ["url_citation"]),
        ("file_search", "file_search_call.results", lambda item: item["results"], ["file_citation"]),
        ("code_interpreter", "code_interpreter_call.outputs", lambda item: item["outputs"], []),
    ],
)
def test_a_hosted_item_holds_what_include_asks_for_and_is_cited(kind, include, holds, citations):
    request = {"tools": [HOSTED[f"{kind}_call"]], "tool_choice": "required"}
    with simulate():
        plain, full = (send(question(), **request, include=asked)["output"] for asked in ([], [include]))
    assert (bool(holds(plain[0])), bool(holds(full[0]))) == (False, True)
    assert [annotation["type"] for annotation in plain[1]["content"][0]["annotations"]] == citations


@pytest.mark.parametrize(("asked", "start"), [(None, b"\x89PNG"), ("jpeg", b"\xff\xd8"), ("webp", b"RIFF")])
def test_an_image_comes_in_the_format_that_was_asked_for(asked, start):
    with simulate():
        image = send("Draw.", [{"type": "image_generation", "output_format": asked}], tool_choice="required")["output"][
            0
        ]
    assert image["output_format"] == (asked or "png")
    assert base64.b64decode(image["result"], validate=True).startswith(start)


@pytest.mark.parametrize(
    ("tool", "change", "evidence"),
    [
        (SHELL, {"output": "hello"}, ".output = hello"),
        (SHELL, {"output": [{"stdout": "", "stderr": ""}]}, ".output = "),
        (PATCH, {"status": "success"}, ".status = success"),
        (COMPUTER, {"output": "data:image/png;base64,AAAA"}, ".output = data:"),
        (WIKI, {"approve": "yes"}, ".approve = yes"),
        (SEARCH_BY_APP, {"tools": None}, ".tools = "),
    ],
)
def test_an_answer_of_the_wrong_shape_draws_advice(tool, change, evidence):
    def advice(change):
        with simulate() as run:
            serve(
                [tool],
                answer=lambda item: answer_to(item) and answer_to(item) | change,
                rounds=1,
                tool_choice="required",
            )
        return [finding.evidence[0] for finding in run.findings if finding.rule == "malformed-output"]

    assert advice({}) == advice(dict.fromkeys(change, "<redacted>")) == []
    [line] = advice(change)
    assert evidence in line


def test_a_call_given_as_an_item_is_owed_an_answer():
    call = Item({"type": "function_call", "name": "clock", "arguments": "{}"})
    with pytest.raises(LoopViolation, match=r"^unanswered-call.* for clock"), simulate([call]):
        send(question(), [TOOL, CLOCK], tool_choice="required")


@pytest.mark.parametrize("item", ["message", {}, {"type": 1}, {"type": "a", "when": object()}])
def test_what_is_no_item_is_refused_where_it_is_written(item):
    with pytest.raises(TypeError, match="Item"):
        Item(item)


def update(**tools):
    return {"type": "configuration_update", "tools": tools}


LOOKUP_TOOL = {"type": "function", "name": "lookup"}
IN_SHOP = {"type": "namespace", "name": "shop", "description": "The shop.", "tools": [TOOL]}


@pytest.mark.parametrize(
    ("updates", "callable_tools"),
    [
        ([], {"lookup", "shop.lookup", "shell", "wiki.wiki"}),
        ([update(add=[{"definition": PATCH}])], {"lookup", "shop.lookup", "shell", "wiki.wiki", "apply_patch"}),
        ([update(remove=[LOOKUP_TOOL, {"type": "shell"}])], {"shop.lookup", "wiki.wiki"}),
        ([update(remove=[LOOKUP_TOOL | {"namespace": "shop"}])], {"lookup", "shell", "wiki.wiki"}),
        ([update(remove=[{"type": "namespace", "name": "shop"}, WIKI])], {"lookup", "shell"}),
        ([update(replace=[{"definition": CLOCK}, {"reference": LOOKUP_TOOL}])], {"clock", "lookup"}),
        ([update(replace=[]), update(add=[{"reference": {"type": "shell"}}])], {"shell"}),
    ],
)
def test_a_configuration_update_changes_the_tools(updates, callable_tools):
    tools = [TOOL, IN_SHOP, SHELL, WIKI]
    called = set()
    with simulate(allow=["unanswered-call"]):
        for _ in range(5):  # While a call is forced, each tool gets its turn.
            call = send([*question(), *updates], tools, tool_choice="required")["output"][-1]
            namespace = call.get("namespace") or call.get("server_label")
            name = call.get("name") or call["type"].removesuffix("_call")
            called.add(f"{namespace}.{name}" if namespace else name)
    assert called == callable_tools


def test_a_configuration_update_sets_the_format_until_the_next_that_has_one():
    def formatted(name):
        schema = {"type": "object", "properties": {name: {"const": 1}}, "required": [name]}
        return {
            "type": "configuration_update",
            "text": {"format": {"type": "json_schema", "name": "a", "schema": schema}},
        }

    with simulate():
        response = send([*question(), formatted("old"), formatted("new"), update(add=[])], [])
    assert response["output"][0]["content"][0]["text"] == '{"new":1}'


@pytest.mark.slow
def test_a_new_kind_of_tool_is_one_class(tmp_path):
    architecture = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    [one_more_kind] = re.findall(r"```text(\nclass Telegram.*?)```", architecture, re.DOTALL)
    shutil.copytree(ROOT / "src" / "callsheet", tmp_path / "callsheet")
    with (tmp_path / "callsheet" / "_wire" / "kinds" / "client.py").open("a", encoding="utf-8") as kinds:
        kinds.write(one_more_kind)
    program = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from every_tool import *\n"
    program += "print(failure_of(lambda: send(question(), [{'type': 'telegram'}]), max_rounds=1))"
    printed = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "send a telegram_call_output for every call" in printed.stdout
    assert "script = [Call('telegram', {'words': 'stop'})]" in printed.stdout

"""Each refusal is one finding with the API's error, and what only looks like it is none."""

import pytest
from openai import OpenAI
from rules.made_up import (
    BASE,
    NEXT,
    USER,
    api_errors,
    call,
    findings,
    found,
    message,
    output,
    reasoning,
    tool,
    turn,
    without,
)
from shared_data import SHARED, needs_shared, read_lines

from callsheet import History, LoopViolation, check_tools, simulate

HIDDEN = "<redacted>"
TEXT = {"type": "string"}
SEARCH = {"type": "tool_search"}
DEFERRED = tool(defer_loading=True)
MCP = {"type": "mcp", "server_label": "shop", "server_url": "http://127.0.0.1:9/mcp"}
TYPED = tool(output_schema={"type": "object"})
PROSE = [USER, call(), output(output="It timed out.")]
COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA"}
FILE = {"type": "input_file", "file_data": "data:application/pdf;base64,AAAA"}
CHECKS = [{"id": "sc_1", "code": "sensitive_domain"}, {"id": "sc_2"}]
LOOSE = {"type": "object", "properties": {"late": TEXT}, "required": ["late"]}
LONG = "a" * 62


def closed(**properties):
    return tool(properties=properties)["parameters"]


def said(role, *parts):
    return {"role": role, "content": list(parts)}


def namespace(*tools):
    return {"type": "namespace", "name": "shop", "description": "The shop.", "tools": list(tools)}


def added(*tools):
    return {"type": "additional_tools", "role": "developer", "tools": list(tools)}


def text(schema, **changes):
    return {"text": {"format": {"type": "json_schema", "name": "verdict", "strict": True, "schema": schema} | changes}}


def screen(pending=CHECKS, **answer):
    asked = {"type": "computer_call", "call_id": "call_1", "action": {"type": "wait"}, "pending_safety_checks": pending}
    return [USER, asked, {"type": "computer_call_output", "call_id": "call_1", "output": {"file_id": "f"}} | answer]


def strict(**changes):
    return {"tools": [tool(parameters=closed(city=TEXT) | changes)]}


MALFORMED, TOOL, SCHEMA = "malformed-request", "invalid-tool", "invalid-strict-schema"
# The request, the rule, and words of the error's message, param and code.
REFUSED = {
    "no summary": (
        {"input": [USER, without(reasoning(), "summary", "id"), NEXT]},
        MALFORMED,
        "Missing required parameter: 'input[1].summary'. input[1].summary missing_required_parameter",
    ),
    "no arguments": ({"input": [USER, without(call(), "arguments"), output()]}, MALFORMED, "'input[1].arguments'."),
    "assistant's input_text": (
        {"input": [said("assistant", {"type": "input_text", "text": "Hi."}), USER]},
        MALFORMED,
        "Invalid value: 'input_text'. Supported values are: 'output_text' and 'refusal'. input[0].content[0]",
    ),
    "created_by": (
        {"input": [COMPACTION | {"created_by": None}, USER]},
        MALFORMED,
        "Unknown parameter: 'input[0].created_by'.",
    ),
    "long id": (
        {"input": [USER, call(id=f"fc_{LONG}"), output()]},
        MALFORMED,
        "Invalid 'input[1].id': string too long. Expected a string with maximum length 64, but got",
    ),
    "long id of a hosted call": ({"input": [{"type": "web_search_call", "id": f"ws_{LONG}"}]}, MALFORMED, "too long"),
    "long id of an output": ({"input": [USER, call(), output(id=f"fco_{LONG}")]}, MALFORMED, "'input[2].id'"),
    "long id of another kind": ({"input": [USER, call(id=f"call_{LONG}"), output()]}, MALFORMED, "begins with 'fc'"),
    "call's name": (
        {"input": [USER, call(name="shop.refund"), output()]},
        MALFORMED,
        "Invalid 'input[1].name': string does not match pattern.",
    ),
    "name of a tool and its call": (
        {"input": [USER, call(name="a.b"), output()], "tools": [tool("a.b")]},
        TOOL,
        "'tools[0].name'",
    ),
    "nameless file": ({"input": [said("user", FILE)]}, MALFORMED, "Missing required parameter"),
    "nameless file in an output": (
        {"input": [call(), output(output=[FILE])]},
        MALFORMED,
        "input[1].output[0].filename",
    ),
    "no check acknowledged": ({"input": screen()}, MALFORMED, "safety"),
    "one check acknowledged": ({"input": screen(acknowledged_safety_checks=CHECKS[:1])}, MALFORMED, "['sc_2']"),
    "redacted check, none acknowledged": ({"input": screen([{"id": HIDDEN}])}, MALFORMED, "safety"),
    "prose": ({"input": PROSE, "tools": [TYPED]}, MALFORMED, "declares output_schema. input invalid_value"),
    "prose for an added tool": ({"input": [added(TYPED), *PROSE]}, MALFORMED, "declares output_schema"),
    "prose in a namespace": (
        {"input": [USER, call(namespace="shop"), output(output="")], "tools": [tool(), namespace(TYPED)]},
        MALFORMED,
        "declares output_schema",
    ),
    "prose for a deferred tool": (
        {"input": [call(namespace="get_weather"), output(output="No.")], "tools": [SEARCH, TYPED | DEFERRED]},
        MALFORMED,
        "declares output_schema",
    ),
    "deferred": ({"tools": [DEFERRED]}, TOOL, "Deferred tools require tools.tool_search"),
    "deferred in a namespace": ({"tools": [namespace(DEFERRED)]}, TOOL, "Deferred tools require"),
    "deferred server": ({"tools": [MCP | {"defer_loading": True}]}, TOOL, "Deferred tools require"),
    "nothing deferred": ({"tools": [SEARCH, tool(defer_loading=False)]}, TOOL, "requires at least one deferred tool."),
    "required": ({"tool_choice": "required"}, TOOL, "must be specified with 'tools' parameter. tool_choice"),
    "required of none": ({"tool_choice": "required", "tools": []}, TOOL, "Tool choice 'required'"),
    "no type": (
        {"tools": [tool(properties={"a": {"title": "A"}})]},
        SCHEMA,
        "In context=('properties', 'a'), schema must have a 'type' key. tools[0].parameters",
    ),
    "no type in a branch": (
        {"tools": [tool(properties={"a": {"anyOf": [{}, {"type": "null"}]}})]},
        SCHEMA,
        "('properties', 'a', 'anyOf', '0'), schema must have",
    ),
    "extra required": (strict(required=["city", "zip"]), SCHEMA, "Extra required key 'zip' supplied."),
    "open format": (
        text(LOOSE),
        SCHEMA,
        "Invalid schema for response_format 'verdict': In context=(), 'additionalProperties' is required to be "
        "supplied and to be false. text.format.schema invalid_json_schema",
    ),
    "optional in a format": (text(closed(late=TEXT) | {"required": []}), SCHEMA, "Missing 'late'."),
    "list for a format": (text({"type": "array", "items": TEXT}), SCHEMA, "got 'type: array'"),
    "format of an update": (
        {"input": [USER, {"type": "configuration_update"} | text(LOOSE)]},
        SCHEMA,
        "input[1].text.format.schema invalid_json_schema",
    ),
}


def request(fields):
    return turn(**{"input": [USER]} | fields)


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_is_one_finding(name):
    fields, rule, _ = REFUSED[name]
    assert found(request(fields)) == [(rule, 1)]


@pytest.mark.parametrize("name", REFUSED)
def test_the_simulated_server_refuses_with_the_apis_error(name):
    fields, _, words = REFUSED[name]
    with pytest.raises(LoopViolation), simulate() as run, OpenAI(base_url=BASE, api_key="none") as client:
        client.responses.create(model="gpt-5.5", input=[USER], extra_body=fields)
    [exchange] = run.history.exchanges
    assert exchange.status == 400
    assert words in "{message} {param} {code}".format(**exchange.response["error"])


ACCEPTED = {
    "id of 64": {"input": [USER, call(id=f"fc_{LONG[1:]}"), output()]},
    "redacted id and name": {"input": [USER, call(id=f"fc_{LONG}{HIDDEN}", name=HIDDEN), output()]},
    "custom call": {"input": [{"type": "custom_tool_call", "call_id": "call_1", "name": "a", "input": ""}, output()]},
    "a server's created_by": {"input": [COMPACTION | {"created_by": "system"}, USER]},
    "files": {"input": [said("user", FILE | {"filename": "a.pdf"}, {"type": "input_file", "file_id": "file_1"})]},
    "file with an id too": {"input": [said("user", FILE | {"file_id": "file_1"})]},
    "search among many items": {
        "tools": [DEFERRED],
        "input": [added(SEARCH), *(added(tool(f"t{n}")) for n in range(70))],
    },
    "required in the branches": {
        "tools": [tool(properties={"a": closed() | {"required": ["b"], "anyOf": [closed(b=TEXT)]}})]
    },
    "user's input_text": {"input": [said("user", {"type": "input_text", "text": "Hi."})]},
    "no checks": {"input": screen([])},
    "checks acknowledged": {"input": screen(acknowledged_safety_checks=[{"id": "sc_2"}, {"id": "sc_1"}])},
    "redacted acknowledgements": {"input": screen(acknowledged_safety_checks=HIDDEN)},
    "redacted acknowledgement": {"input": screen(acknowledged_safety_checks=[{"id": HIDDEN}])},
    "redacted check": {"input": screen([{"id": HIDDEN}], acknowledged_safety_checks=CHECKS)},
    "json": {"input": [USER, call(), output(output='"Fine."')], "tools": [TYPED]},
    "redacted json": {"input": [USER, call(), output(output=f'{{"pin": {HIDDEN}}}')], "tools": [TYPED]},
    "parts": {"input": [USER, call(), output(output=[{"type": "input_text", "text": "No."}])], "tools": [TYPED]},
    "prose for a namesake": {"input": PROSE, "tools": [tool(), namespace(TYPED)]},
    "deferred and searched": {"tools": [SEARCH, DEFERRED]},
    "searched in a namespace": {"tools": [SEARCH, namespace(DEFERRED)]},
    "searched server": {"tools": [SEARCH, MCP | {"defer_loading": True}]},
    "client's search": {"tools": [SEARCH | {"execution": "client"}]},
    "search is added": {"tools": [DEFERRED], "input": [USER, added(SEARCH)]},
    "deferred is added": {"tools": [SEARCH], "input": [USER, added(DEFERRED)]},
    "already loaded": {"input": [USER, {"type": "tool_search_output", "execution": "server", "tools": [DEFERRED]}]},
    "search of a prompt": {"tools": [DEFERRED], "prompt": {"id": "pmpt_1"}},
    "search in a gap": {"tools": [SEARCH], "previous_response_id": "resp_earlier"},
    "search of redacted tools": {"tools": [SEARCH, namespace(HIDDEN)]},
    "required of a prompt": {"tool_choice": "required", "prompt": {"id": "pmpt_1"}},
    "required of added tools": {"tool_choice": "required", "input": [USER, added(tool())]},
    "choice of redacted tools": {"tool_choice": {"type": "function", "name": "a"}, "tools": HIDDEN},
    "redacted choice": {"tool_choice": {"type": "function", "name": HIDDEN}, "tools": [tool()]},
    "in place of a type": {
        "tools": [tool(properties={"a": {"enum": [1]}, "b": {"const": 1}, "c": {"anyOf": [TEXT]}, "d": {"$ref": "#"}})]
    },
    "items of any type": {"tools": [tool(properties={"a": {"type": "array", "items": {}}})]},
    "redacted required": strict(required=[HIDDEN], additionalProperties=HIDDEN),
    "redacted properties": strict(properties=HIDDEN),
    "redacted property": strict(properties={"city": HIDDEN}),
    "format that is not strict": text(LOOSE, strict=None),
    "formats in a format": text(closed(a={"type": "integer", "format": "int64"}, b=TEXT | {"format": "uri"})),
    "redacted format": text(HIDDEN),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_only_looks_like_a_refusal_is_none(name):
    assert found(request(ACCEPTED[name])) == []


@pytest.mark.parametrize(
    "given",
    [
        [without(reasoning(), "summary"), call()],
        [without(reasoning(), "summary", "id"), call()],
        [without(call(), "arguments")],
        [call(name="functions.get_weather")],
        [call(id=f"fc_{LONG}")],
        [COMPACTION | {"created_by": None}, call()],
        [message() | said("assistant", {"type": "input_text", "text": "Hi."}), call()],
    ],
)
def test_what_a_server_gave_is_not_held_against_the_app(given):
    assert found(turn([USER], given), turn([USER, *given, output()])) == []


@pytest.mark.parametrize("dropped", [["summary"], ["summary", "id"]])
def test_a_field_that_the_app_dropped_is_held_against_it(dropped):
    sent = [USER, without(reasoning(), *dropped), call(), output()]
    assert found(turn([USER], [reasoning(), call()], store=False), turn(sent, store=False)) == [(MALFORMED, 2)]


@pytest.mark.parametrize("previous", ["resp_1", "resp_unseen"])
def test_the_checks_of_an_inherited_call_must_be_acknowledged(previous):
    _, asked, answer = screen()
    [finding] = findings(turn([USER], [asked], id="resp_1"), turn([answer], previous_response_id=previous))
    assert "pending safety check sc_1, sc_2" in finding.headline


def test_prose_for_an_output_schema_is_not_also_advice():
    rules = [finding.rule for finding in findings(request({"input": PROSE, "tools": [TYPED]}), advice=True)]
    assert rules == [MALFORMED]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"type": "apply_patch_call"}, "No tool output found for apply patch call call_1."),
        ({"type": "tool_search_call", "execution": "client"}, "No tool output found for tool search call call_1."),
        ({"type": "shell_call_output"}, "No tool call found for shell call output with call_id call_1."),
    ],
)
def test_the_api_is_quoted_on_built_in_tools(item, words):
    [finding] = findings(turn([USER, item | {"call_id": "call_1"}]))
    assert f'400: "{words}"' in finding.message


def test_open_approvals_are_named_together():
    asked = [{"type": "mcp_approval_request", "id": f"mcpr_{n}", "name": "refund"} for n in range(3)]
    answer = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}
    exchange = turn([USER, *asked, answer, call()])
    error, *_ = api_errors(History.from_exchanges([exchange]))
    assert error.message == "The following MCP approval requests do not have an approval: mcpr_0, mcpr_2"
    assert '"approve": False' in findings(exchange)[0].fix


@pytest.mark.parametrize(
    ("model", "date"),
    [
        ("codex-mini-latest", "2026-02-12"),
        ("computer-use-preview-2025-03-11", "2026-07-23"),
        ("gpt-4-0613", "2026-10-23"),
    ],
)
def test_a_model_that_is_gone_is_named_with_its_date(model, date):
    [finding] = findings(turn([USER], model=model), advice=True)
    assert (finding.rule, date in finding.headline) == ("retired-model", True)


@needs_shared
def test_the_sdks_own_strict_schemas_have_their_types_and_no_extra_keys():
    schemas = [line["schema"] for line in read_lines(SHARED / "schemas" / "pydantic.jsonl") if "strict" in line["id"]]
    assert len(schemas) == 11
    messages = [finding.message for schema in schemas for finding in check_tools([tool(parameters=schema)])]
    assert not [message for message in messages if "no `type`" in message or "`properties` lacks" in message]


def test_each_tool_with_no_name_is_reported():
    nameless = [finding for finding in check_tools([without(tool(), "name")] * 2) if "has no name" in finding.message]
    assert len(nameless) == 2

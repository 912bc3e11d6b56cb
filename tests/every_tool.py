"""A declaration of each kind of tool, and a sound loop that answers every kind of call. It carries nothing out."""

import pytest
from gallery import CLOCK, client, question
from loopback import DEAD_URL, TOOL

from callsheet import FuzzFailure, fuzz_loop

SHELL = {"type": "shell", "environment": {"type": "local"}}
PATCH = {"type": "apply_patch"}
COMPUTER = {"type": "computer"}
PREVIEW = {"type": "computer_use_preview", "display_width": 800, "display_height": 600, "environment": "browser"}
WIKI = {"type": "mcp", "server_label": "wiki", "server_url": f"{DEAD_URL}/mcp", "require_approval": "always"}
SEARCH_BY_APP = {
    "type": "tool_search",
    "execution": "client",
    "description": "Find a tool by its name.",
    "parameters": {"type": "object", "properties": {"goal": {"type": "string"}}, "required": ["goal"]},
}
SEARCH_BY_SERVER = {"type": "tool_search"}
DEFERRED = CLOCK | {"name": "refund", "defer_loading": True}
SHOP = {"type": "namespace", "name": "shop", "description": "Stock.", "tools": [DEFERRED | {"name": "stock"}]}
PROGRAMS = {"type": "programmatic_tool_calling"}
PROGRAMMED = TOOL | {"allowed_callers": ["direct", "programmatic"]}

HOSTED = {
    "web_search_call": {"type": "web_search"},
    "file_search_call": {"type": "file_search", "vector_store_ids": ["vs_1"]},
    "code_interpreter_call": {"type": "code_interpreter", "container": {"type": "auto"}},
    "image_generation_call": {"type": "image_generation"},
    "mcp_call": WIKI | {"server_label": "atlas", "require_approval": "never"},
    "shell_call_output": {"type": "shell", "environment": {"type": "container_auto"}},
}


def send(items, tools, **fields):
    """The response as a dict, since older SDKs have no types for most of these items."""
    body = {"model": "gpt-5.5", "input": items, "tools": tools, **fields}
    return client.post("/responses", body=body, cast_to=object)


def kinds_in(response):
    return [item["type"] for item in response["output"]]


def answer_to(item):
    """None for an item that takes no answer."""
    key = {"call_id": item.get("call_id")}
    match item["type"]:
        case "function_call" | "custom_tool_call":
            return {"type": f"{item['type']}_output", **key, "output": "{}"}
        case "shell_call" if "environment" not in item:
            result = {"stdout": "", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
            return {"type": "shell_call_output", **key, "output": [result for _ in item["action"]["commands"]]}
        case "apply_patch_call":
            return {"type": "apply_patch_call_output", **key, "status": "completed"}
        case "computer_call":
            picture = {"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"}
            seen = {"acknowledged_safety_checks": item["pending_safety_checks"]}
            return {"type": "computer_call_output", **key, **seen, "output": picture}
        case "mcp_approval_request":
            return {"type": "mcp_approval_response", "approval_request_id": item["id"], "approve": True}
        case "tool_search_call" if item["execution"] == "client":
            found = [DEFERRED] if item["arguments"]["goal"] == DEFERRED["name"] else []
            return {"type": "tool_search_output", **key, "execution": "client", "status": "completed", "tools": found}
    return None


def serve(tools, *, answer=answer_to, carry=list, rounds=4, items=None, **fields):
    """Gives every response. The last round forbids calls."""
    items = question() if items is None else list(items)
    responses = []
    for number in range(rounds + 1):
        last_round = {"tool_choice": "none"} if number == rounds else {}
        responses.append(send(items, tools, **fields | last_round))
        output = responses[-1]["output"]
        answers = [each for each in map(answer, output) if each]
        if not answers or responses[-1]["status"] != "completed":
            break
        items += [*carry(output), *answers]
    return responses


def items_met(app, **options):
    """Each output item of a search that passes, with what it reached. The app must give its responses."""
    items = []

    def note(history, responses):
        items.extend(item for response in responses for item in response["output"])

    reach = fuzz_loop(app, **{"invariant": note, "max_examples": 0} | options)
    return items, reach


def failure_of(app, **options):
    with pytest.raises(FuzzFailure) as caught:
        fuzz_loop(app, **{"max_examples": 0} | options)
    return caught.value


def run_pasted(failure, app):
    """Runs the first test that a failure prints, with `app` for whatever it calls."""
    printed = str(failure).partition("As a test:\n")[2].partition("\n\nThe same search")[0]
    *lines, last = [line.removeprefix("    ") for line in printed.splitlines()]
    assert last.startswith(" " * 8), "the test ends in something other than a call of the app"
    names = {"app": app}
    exec("\n".join([*lines, "        app()"]), names)
    names["test_regression"]()

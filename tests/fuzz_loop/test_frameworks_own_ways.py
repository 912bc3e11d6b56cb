"""What a framework does on purpose needs no option, and what it hides is reported."""

import importlib
import json
import socket
import sys
import time
from contextlib import suppress

import httpx
import pytest
from loopback import DEAD_URL, KEY, TOOL, loop, serving
from openai import OpenAI
from pydantic_core import from_json

from callsheet import (
    Call,
    FuzzFailure,
    LoopViolation,
    fuzz_conversation,
    fuzz_handler,
    fuzz_loop,
    simulate,
    use_cassette,
)
from callsheet._wire import side_services

client = OpenAI(base_url=DEAD_URL, api_key=KEY)

FRAMEWORK = """
import json

class GaveUp(Exception): pass
class TryAgain(Exception): pass

def give_up():
    raise GaveUp

def run(client, tool, handler, text="Hi.", *, catches=False, on_cut=give_up):
    items = [{"role": "user", "content": text}]
    for _ in range(20):
        response = client.responses.create(model="gpt-5.5", input=items, tools=[tool])
        if response.status != "completed":
            on_cut()
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        items += response.output
        for call in calls:
            try:
                output = handler(**json.loads(call.arguments))
            except Exception as error:
                if not catches:
                    raise GaveUp from error
                output = str(error)
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    raise GaveUp

def slip():
    return {}["status"]
"""


@pytest.fixture
def framework(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "little_framework.py").write_text(FRAMEWORK)
    (folder / "little_validator.py").write_text("def check():\n    raise ValueError('cut')")
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("little_framework")
    for name in ("little_framework", "little_validator"):
        sys.modules.pop(name, None)


def lookup(order):
    return "{}"


QUICK = {"max_rounds": 1, "max_examples": 0}


@pytest.mark.slow
def test_a_framework_may_give_up_at_a_fault_of_the_models(framework):
    def send(text="Hi."):
        return framework.run(client, TOOL, lookup, text)

    remark = 'under "truncated", the framework gave up with GaveUp, which was taken as meant'
    assert str(fuzz_loop(send, faults=["truncated", "endless-calls"], **QUICK)).count(remark) == 1
    assert remark in str(fuzz_conversation(lambda: send, faults=["truncated"], **QUICK))


def raise_ones_own():
    raise RuntimeError("cut")


@pytest.mark.slow
@pytest.mark.parametrize("culprit", ["the user", "another library", "a slip", "the user, wrapped"])
def test_any_other_error_at_that_fault_still_fails(framework, culprit):
    def wrapped():
        framework.run(client, TOOL, lambda order: raise_ones_own())

    on_cut = {
        "the user": raise_ones_own,
        "another library": importlib.import_module("little_validator").check,
        "a slip": framework.slip,
    }
    if culprit in on_cut:
        with pytest.raises(FuzzFailure, match="the app raised"):
            fuzz_loop(
                lambda: framework.run(client, TOOL, lookup, on_cut=on_cut[culprit]), faults=["truncated"], **QUICK
            )
    else:
        with pytest.raises(framework.GaveUp), simulate([Call("no_such_tool", {"order": "A"})]) as run:
            run.say(wrapped)


@pytest.mark.slow
def test_the_exceptions_that_a_framework_hides_are_counted(framework):
    def lookup(order):
        if len(order) > 3:
            raise framework.TryAgain
        return {"": "shipped"}[order]

    report = str(fuzz_loop(lambda: framework.run(client, TOOL, lookup, catches=True), **QUICK))
    assert "lookup: the framework caught " in report
    assert "told only the model, such as KeyError: " in report


@pytest.mark.slow
def test_they_are_counted_in_a_failure_too(framework):
    def lookup(order):
        return {}[order]

    def app():
        return framework.run(client, TOOL, lookup, catches=True, on_cut=raise_ones_own)

    with pytest.raises(FuzzFailure, match=r"(?s)^the app raised.*Also, lookup: the framework caught .* KeyError"):
        fuzz_loop(app, faults=["truncated"], **QUICK)


@pytest.mark.slow
def test_those_that_the_apps_own_loop_catches_are_not():
    def lookup(order):
        return {"": "shipped"}[order]

    def careful(order):
        with suppress(KeyError):
            return lookup(order)
        return "unknown"

    assert "caught" not in str(fuzz_loop(lambda: loop(client, handler=careful), **QUICK))


def stop_at(name, description="", **request):
    tools = [TOOL, TOOL | {"name": name, "description": description}]
    with simulate([[Call("lookup", {"order": "A"}), Call(name, {"order": "A"})]]):
        client.responses.create(model="gpt-5.5", input="Hi.", tools=tools, **request)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("final_result", {}),
        ("final_result_Status", {}),
        ("report", {"description": "The final response which ends this conversation"}),
        ("Status", {"tool_choice": "required"}),
    ],
)
def test_a_run_may_end_in_a_final_tool(name, options):
    stop_at(name, **options)
    with pytest.raises(LoopViolation, match="unanswered-call"), simulate([Call("lookup", {"order": "A"})]):
        client.responses.create(model="gpt-5.5", input="Hi.", tools=[TOOL, TOOL | {"name": name}])


@pytest.mark.parametrize(("name", "options"), [("Status", {}), ("finalise", {}), ("pay", {"tool_choice": "required"})])
def test_no_other_tool_is_taken_for_one(name, options):
    with pytest.raises(LoopViolation, match="unanswered-call"):
        stop_at(name, **options)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://eu.api.smith.langchain.com/runs/multipart", True),
        ("https://eu.i.posthog.com/batch/", True),
        ("https://eu.i.posthog.com/i/v1/analytics/events", True),
        ("https://os-api.agno.com/telemetry/runs", True),
        ("https://logfire-us.pydantic.dev/v1/traces", True),
        ("https://api.smith.langchain.com/commits/team/prompt/latest", False),
        ("https://eu.posthog.com/api/projects/1/query", False),
        ("https://shop.example.com/batch/", False),
    ],
)
def test_telemetry_is_known_by_its_host_and_its_path(url, expected):
    assert side_services.is_telemetry(url) == expected


def test_telemetry_is_not_stored_and_a_cassette_that_has_some_still_replays(cassette):
    with serving(lambda received: {}) as server:
        with use_cassette(cassette, "record"):
            for path in ("/traces/ingest", "/orders"):
                httpx.post(server.origin + path, json={})
        document = json.loads(cassette.read_text())
        [order] = document["exchanges"]
        document["exchanges"].append(order | {"exchange": 2, "url": f"{server.origin}/traces/ingest"})
        cassette.write_text(json.dumps(document))
        with use_cassette(cassette):
            for path in ("/traces/ingest", "/orders"):
                httpx.post(server.origin + path, json={})
    assert len(server.received) == 2


def test_a_download_under_the_guard_has_its_own_cure(monkeypatch):
    cure = side_services.cure_for_download("openaipublic.blob.core.windows.net")
    monkeypatch.setitem(side_services._CURES, "127.0.0.1", cure)

    def count_tokens() -> None:
        socket.create_connection(("127.0.0.1", 9))

    with pytest.raises(FuzzFailure, match=r"Fix: this is tiktoken.*TIKTOKEN_CACHE_DIR"):
        fuzz_handler(count_tokens)


def test_an_error_that_was_unwrapped_from_its_group_is_the_apps_own():
    def app():
        loop(client)
        try:
            raise ExceptionGroup("tasks", [ValueError("inner")])
        except ExceptionGroup as group:
            raise group.exceptions[0]  # noqa: B904

    with pytest.raises(ValueError, match="inner"), simulate() as run:
        run.say(app)


def one_round(items, parse=json.loads):
    """Whether the model made a call."""
    response = client.responses.create(model="gpt-5.5", input=items, tools=[TOOL])
    calls = [item for item in response.output if item.type == "function_call"]
    items += response.output
    for call in calls:
        output = lookup(**parse(call.arguments))
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    return bool(calls)


def asking(text="Hi."):
    return [{"role": "user", "content": text}]


@pytest.mark.slow
def test_a_loop_that_recurses_is_stopped_before_the_stack_is_full():
    def step(items, frames_left=0):
        if frames_left:
            step(items, frames_left - 1)
        elif one_round(items):
            step(items, 20)

    with pytest.raises(FuzzFailure, match=r"^runaway-loop.*short of a RecursionError"):
        fuzz_loop(lambda: step(asking()), faults=["endless-calls"], **QUICK)


@pytest.mark.slow
def test_a_runaway_that_gets_slower_is_still_a_runaway(monkeypatch):
    monkeypatch.setattr("callsheet._fuzz.loop.trial.MOST_UNSCRIPTED", 5)

    def app():
        items = asking()
        while one_round(items):
            time.sleep(60 if len(items) > 20 else 0)

    with pytest.raises(FuzzFailure, match=r"is a runaway-loop: it had made \d+ requests"):
        fuzz_loop(app, faults=["endless-calls"], timeout=1, **QUICK)


@pytest.mark.slow
def test_a_conversation_ends_at_a_runaway_even_if_the_app_swallows_our_error(monkeypatch):
    monkeypatch.setattr("callsheet._simulator.runaway.MOST", 45)
    messages_after_a_runaway = []

    def start():
        errors = []

        def send(text):
            if errors:
                messages_after_a_runaway.append(text)
            items = asking(text)
            try:
                while one_round(items):
                    pass
            except BaseException as error:
                errors.append(error)

        return send

    with pytest.raises(FuzzFailure, match=r"^runaway-loop"):
        fuzz_conversation(start, faults=["endless-calls"], **QUICK)
    assert messages_after_a_runaway == []


@pytest.mark.slow
def test_a_call_is_cut_where_an_app_that_closes_the_json_can_run_it():
    def close(arguments):
        return from_json(arguments, allow_partial="trailing-strings")

    def app():
        items = asking()
        with suppress(TypeError, ValueError):
            while one_round(items, close):
                pass

    with pytest.raises(FuzzFailure, match=r"^ran-cut-call"):
        fuzz_loop(app, faults=["truncated"], handlers={"lookup": lookup}, **QUICK)


def ask_twice(arguments, second_input):
    with simulate([Call("lookup", arguments), "Which order?"]):
        for items in (asking(), second_input):
            client.responses.create(model="gpt-5.5", input=items, tools=[TOOL | {"strict": False}])


def test_only_a_call_with_broken_json_may_be_dropped_and_only_to_ask_again():
    nudged = [*asking(), {"role": "assistant", "content": "That was no JSON."}]
    ask_twice('{"order":', nudged)
    with pytest.raises(LoopViolation, match="unanswered-call"):
        ask_twice({"order": "A"}, nudged)
    with pytest.raises(LoopViolation, match="unanswered-call"):
        ask_twice('{"order":', [*asking(), *asking("Hello?")])

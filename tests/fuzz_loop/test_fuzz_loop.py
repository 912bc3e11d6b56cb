"""What `fuzz_loop` plays, its options, and its message."""

import asyncio
import functools
import json
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import gallery
import httpx
import pytest
from gallery import CLOCK, calls_in, client, create, full_history, output, question
from hypothesis import strategies as st
from loopback import KEY, TOOL

from callsheet import Call, FuzzFailure, HttpError, afuzz_loop, fuzz_loop, simulate

quickly = functools.partial(fuzz_loop, max_examples=10)


def failure(app, **options):
    with pytest.raises(FuzzFailure) as caught:
        quickly(app, **options)
    return caught.value


def calls_made(app, **options):
    calls = []
    quickly(app, invariant=lambda history, result: calls.extend(history.calls), **options)
    return calls


def named(name):
    return CLOCK | {"name": name}


def with_handoff(on_refund=lambda: "refunded"):
    items, tools = question(), [TOOL, named("to_billing")]
    while calls := calls_in(response := create(items, tools=tools)):
        handlers = {tool["name"]: on_refund if tool["name"] == "refund" else str for tool in tools}
        items += [*response.output, *(output(call.call_id, handlers[call.name]()) for call in calls)]
        tools = [named("refund")] if any(call.name == "to_billing" for call in calls) else tools


@pytest.mark.slow
def test_tools_behind_a_handoff_are_learnt_and_called_only_when_offered():
    assert {call.name for call in calls_made(with_handoff)} == {"lookup", "to_billing", "refund"}
    assert failure(lambda: with_handoff(lambda: 1 / 0)).example == [Call("to_billing"), Call("refund")]


@pytest.mark.slow
def test_the_example_reproduces_past_a_router_with_tools_of_its_own():
    def app():
        client.responses.create(model="m", input="Safe?")
        routed = create("Route this.", tools=[named("route")])
        if calls_in(routed):
            create([output(call.call_id, "ok") for call in calls_in(routed)], tools=[], previous_response_id=routed.id)
        gallery.only_the_first_call_answered()

    example = failure(app).example
    with pytest.raises(AssertionError, match=r"^missing-tool-output"), simulate(example):
        app()


@pytest.mark.slow
def test_arguments_fit_the_schema_of_the_moment():
    def app():
        items = question()
        for allowed in "ABCD":
            parameters = TOOL["parameters"] | {"properties": {"order": {"enum": [allowed], "type": "string"}}}
            calls = calls_in(response := create(items, tools=[TOOL | {"parameters": parameters}]))
            assert all(allowed in call.arguments for call in calls)
            items += [*response.output, *map(gallery.run, calls)]

    assert {call.arguments["order"] for call in calls_made(app, allow=["unanswered-call"])} == set("ABCD")


@pytest.mark.slow
def test_values_exclude_and_max_rounds():
    values = {"lookup": {"order": st.sampled_from(["ORD-1", "ORD-2"])}}
    calls = calls_made(full_history, values=values, exclude=["clock"], max_rounds=2)
    assert {call.arguments["order"] for call in calls} == {"ORD-1", "ORD-2"}
    assert max(call.turn for call in calls) <= 3  # A turn of text may come between.
    quickly(gallery.one_round_only, max_rounds=1)
    with pytest.raises(ValueError, match="values names 'lokup'"):
        quickly(full_history, values={"lokup": {}})


@pytest.mark.slow
def test_custom_tools_get_text():
    def app():
        items = question()
        while calls := [i.to_dict() for i in create(items, tools=[{"type": "custom", "name": "sql"}]).output]:
            if not (
                outputs := [
                    {"type": "custom_tool_call_output", "call_id": c["call_id"], "output": "ok"}
                    for c in calls
                    if "input" in c
                ]
            ):
                return
            items += calls + outputs

    assert {type(call.arguments) for call in calls_made(app)} == {str}


@pytest.mark.parametrize(
    ("app", "why"),
    [
        (lambda: None, "never called the Responses API"),
        (lambda: create("Hi", tools=[]), "never offered a tool"),
        (lambda: create("Hi", tool_choice="none"), "never offered a tool"),
    ],
)
def test_an_app_with_nothing_to_fuzz_fails(app, why):
    assert str(failure(app)).startswith(f"the app {why}")


@pytest.mark.slow
def test_answer_steers_a_side_request():
    def app():
        if create("Which desk?", tools=[]).output_text == "orders":
            full_history()

    assert calls_made(app, answer=lambda request: None if request["tools"] else "orders")


def naive(tools=gallery.TOOLS):
    items = question()
    while calls := calls_in(response := create(items, tools=tools)):
        items += [*response.output, *map(gallery.run, calls)]
    return response.output[-1].content[0].text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "symptom", "script"),
    [
        ("truncated", "the app raised json.decoder.JSONDecodeError", "[Truncated(Call('lookup', {'order': 'a'}))]"),
        ("malformed-arguments", "the app raised json.decoder.JSONDecodeError", """[Call('lookup', '{"order":"a"')]"""),
        ("unknown-tool", "the app raised KeyError", "[Call('no_such_tool', {})]"),
        ("refusal", "the app raised AttributeError", """[Refusal("I can't help with that.")]"""),
    ],
)
def test_each_fault_finds_its_bug(fault, symptom, script):
    found = failure(lambda: naive([TOOL | {"strict": False}]), faults=[fault])
    assert (str(found)[: len(symptom)], repr(found.example)) == (symptom, script)


@pytest.mark.slow
def test_endless_calls_find_a_loop_with_no_cap():
    found = failure(gallery.chained, faults=["endless-calls"])
    assert (str(found).partition(":")[0], found.example) == (
        "runaway-loop",
        [Call("lookup", {"order": "a"}, forever=True)],
    )


@pytest.mark.slow
def test_strict_tools_get_no_malformed_arguments_and_the_sdks_own_errors_may_escape():
    statuses = set()

    def app():
        try:
            return naive()
        except Exception as error:
            statuses.add(getattr(error, "status_code", None))
            raise

    quickly(app, faults=["malformed-arguments", "rate-limit", "server-error", "disconnect"])
    quickly(gallery.stream_with_deltas_by_item, faults=["disconnect"])
    assert statuses == {429, 500, 503, None}


@pytest.mark.slow
def test_any_other_error_on_a_failure_needs_raises():
    def app():
        try:
            return full_history()
        except Exception:
            pass
        raise LookupError

    assert repr(failure(app, faults=["rate-limit"]).example) == repr([HttpError(429)] * 3)
    quickly(app, faults=["rate-limit"], raises=LookupError)


@pytest.mark.slow
def test_a_hardened_loop_survives_every_fault():
    statuses = set()
    fuzz_loop(
        gallery.hardened,
        faults=True,
        invariant=lambda history, _: statuses.update(each.status for each in history.exchanges),
    )
    assert statuses >= {200, 429, 500, None}


@pytest.mark.slow
def test_raises_hides_no_rule():
    assert str(failure(gallery.only_the_first_call_answered, raises=Exception)).startswith("missing-tool-output")


@pytest.mark.slow
def test_allow_and_deny():
    quickly(gallery.one_round_only, allow=["unanswered-call"])
    assert str(failure(lambda: naive([TOOL | {"strict": False}]), deny=["not-strict"])).startswith("not-strict")


@pytest.mark.slow
def test_an_effect_is_refused_unless_permitted(server):
    def app(effect):
        def answer(calls):
            with suppress(BaseException):
                effect()
            return map(gallery.run, calls)

        return lambda: full_history(answer=answer)

    assert 'effects=["subprocess"]' in str(failure(app(lambda: subprocess.run([sys.executable, "-c", ""]))))
    server.respond = lambda received: {}
    with httpx.Client() as http:
        found = failure(app(lambda: http.get(server.origin)))
        assert (len(found.example), server.received) == (1, [])
        quickly(app(lambda: http.get(server.origin)), effects=["network"], max_rounds=1)
    assert server.received


@pytest.mark.slow
def test_a_timeout():
    found = failure(lambda: full_history(answer=lambda calls: time.sleep(60)), timeout=1)
    assert str(found).startswith("the app outlasted the timeout")
    assert len(found.example) == 1


def test_state_that_leaks_between_examples_is_named():
    last, runs = {}, iter(range(10**6))

    def remembers_its_last_response():
        response = create(question(), **last)
        while calls := calls_in(response):
            response = create(list(map(gallery.run, calls)), previous_response_id=response.id)
        last["previous_response_id"] = response.id

    def fails_once():
        full_history()
        assert next(runs) != 5

    for app in (remembers_its_last_response, fails_once, functools.cache(full_history)):
        assert str(failure(app)).startswith("state leaks between examples")


@pytest.mark.slow
def test_in_an_async_test_every_example_runs_on_its_loop():
    loops = set()

    async def app():
        loops.add(asyncio.get_running_loop())
        await gallery.asynchronous()

    async def test():
        await afuzz_loop(app, max_examples=10)
        assert loops == {asyncio.get_running_loop()}
        with pytest.raises(FuzzFailure, match="async def test_regression"):
            await afuzz_loop(gallery.one_round_only)
        with pytest.raises(TypeError, match="afuzz_loop"):
            fuzz_loop(app)

    asyncio.run(test())


@pytest.mark.slow
def test_no_secret_reaches_the_report(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert KEY not in str(failure(lambda: create(f"My key is {KEY}.")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "first_line"),
    [
        ("lambda: gallery.full_history(answer=list)", "*FuzzFailure: duplicate-item: *"),
        ("gallery.tool_missing_from_the_dispatcher, deny=['not-strict']", "*FuzzFailure: the app raised KeyError*"),
        ("gallery.whole_history, invariant=lambda history, result: not history.calls", "*the app broke the invariant*"),
    ],
)
def test_the_printed_test_fails_when_pasted(project, arguments, first_line):
    project.write(f"import gallery\nfrom callsheet import fuzz_loop\ndef test_loop():\n    fuzz_loop({arguments})\n")
    result = project.run()
    result.stdout.fnmatch_lines([first_line])
    result.stdout.no_re_match_line(r".*(callsheet/_|hypothesis/|_base_client)")
    lines = result.stdout.get_lines_after("E*As a test:")
    pasted = [line[1:] for line in lines[: next(n for n, line in enumerate(lines) if not line.startswith("E"))]]
    project.write("import gallery\nfrom gallery import *\n" + textwrap.dedent("\n".join(pasted)))
    result = project.run()
    result.assert_outcomes(failed=1)
    result.stdout.no_re_match_line(".*(NameError|SyntaxError)")


@pytest.mark.slow
@pytest.mark.parametrize("bug", [gallery.only_the_first_call_answered, gallery.one_round_only])
def test_a_bug_in_a_later_question_is_found_without_luck(bug):
    def app():
        full_history(), full_history(), bug()

    assert failure(app, max_examples=0).example[:2] == ["Done.", "Done."]


@pytest.mark.slow
def test_the_last_of_many_specialists_is_reached():
    def app():
        routes = [named(f"to_{number}") for number in range(18)]
        if calls := calls_in(response := create("Hi", tools=routes, parallel_tool_calls=False)):
            link = {
                "previous_response_id": response.id,
                "tools": [named(f"of_{calls[0].name}")],
                "parallel_tool_calls": False,
            }
            if more := calls_in(create([output(calls[0].call_id, "ok")], **link)):
                assert more[0].name != "of_to_17"

    found = failure(app, max_examples=0, max_rounds=2, allow=["unanswered-call"])
    assert found.example == [Call("to_17"), Call("of_to_17")]


def until(last, tools, rounds=10**6, **options):
    link = {"items": question()}
    for _ in range(rounds):
        calls = calls_in(response := create(tools=tools, **link, **options))
        if not calls or any(call.name == last for call in calls):
            return
        link = {
            "items": [output(call.call_id, json.loads(call.arguments)) for call in calls],
            "previous_response_id": response.id,
        }
    raise RuntimeError("too many rounds")


@pytest.mark.slow
@pytest.mark.parametrize("last", ["done", "wrap_up"])
def test_required_with_many_tools_keeps_within_a_sane_cap(last):
    tools = [*(named(f"tool_{number}") for number in range(12)), named(last)]
    called = set()
    quickly(
        lambda: until(last, tools, 5, tool_choice="required"),
        allow=[f"unanswered-call:{last}"],
        invariant=lambda history, _: called.update(call.name for call in history.calls),
    )
    assert called == {tool["name"] for tool in tools}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "symptom"), [("endless-calls", "runaway-loop"), ("truncated", "the app raised json")]
)
def test_faults_do_not_depend_on_the_order_of_tools(fault, symptom):
    found = failure(lambda: until("done", [named("done"), TOOL]), faults=[fault], allow=["unanswered-call:done"])
    assert str(found).startswith(symptom)


@pytest.mark.slow
def test_a_typo_in_exclude_is_an_error_and_an_absent_tool_is_not():
    with pytest.raises(ValueError, match="Did you mean 'lookup'"):
        quickly(full_history, exclude=["lokup"])
    quickly(full_history, exclude=["refund"])


@pytest.mark.slow
def test_the_sdks_error_may_come_out_of_a_task_group():
    async def app():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(gallery.asynchronous())
        except ExceptionGroup as bundle:
            bundles.append(bundle)
            raise

    bundles = []
    quickly(app, faults=["server-error"])
    assert {type(error).__name__ for bundle in bundles for error in bundle.exceptions} == {"InternalServerError"}


@pytest.mark.slow
def test_hints_for_an_app_that_may_be_sound():
    assert "pass max_rounds=1" in str(failure(gallery.one_round_only))
    json_mode = {"text": {"format": {"type": "json_object"}}}
    assert "answer=" in str(failure(lambda: json.loads(full_history(**json_mode))["status"]))

"""The simulated model plays its script and obeys the request."""

import asyncio
import json
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import gallery
import httpx
import openai
import pydantic
import pytest
from gallery import CLOCK, client, create, full_history, question
from loopback import TOOL, loop

from callsheet import Call, Disconnect, HttpError, LoopViolation, Reasoning, Refusal, Truncated, simulate, use_cassette
from callsheet._collector import without_collecting
from callsheet._ledger import Ledger

LOOKUP = Call("lookup", {"order": "A"})


class Verdict(pydantic.BaseModel):
    blocked: bool
    reason: str


def types(response):
    return [item.type for item in response.output]


@pytest.mark.parametrize("stream", [False, True])
def test_a_script_is_played_with_deterministic_ids(stream):
    histories = []
    for _ in range(2):
        with simulate([[Reasoning(), "One moment.", LOOKUP, Call("lookup", {"order": "한"})], "Both shipped."]) as run:
            assert loop(client, stream=stream) == "Both shipped."
        histories.append(run.history)
    assert histories[0] == histories[1]
    assert [(call.arguments["order"], call.turn) for call in run.history.calls] == [("A", 1), ("한", 1)]
    assert run.history.usage.total_tokens > 0
    assert run.recorded_at.timestamp() == run.history.exchanges[0].response["created_at"]


def test_async_apps_and_threads():
    with simulate([LOOKUP]) as first:
        asyncio.run(gallery.asynchronous())
    with simulate([LOOKUP] * 64) as second, ThreadPoolExecutor(64) as pool:
        assert set(pool.map(lambda _: full_history(), range(64))) == {"Done."}
    assert (len(first.history.calls), len(second.history.calls)) == (1, 64)


def test_stream_helper_and_parse():
    with simulate([[Reasoning(), LOOKUP], '{"blocked": true, "reason": "x"}', "not JSON"], allow=["unanswered-call"]):
        with client.responses.stream(model="m", input="A", tools=[TOOL], reasoning={"summary": "auto"}) as stream:
            assert stream.get_final_response().output[1].parsed_arguments == {"order": "A"}
        parse = client.responses.parse
        verdicts = [parse(model="m", input="A", tools=[TOOL], text_format=Verdict).output_parsed for _ in range(3)]
    assert [verdict.blocked for verdict in verdicts] == [True, False, False]


def test_side_requests_do_not_use_up_the_script():
    def title(request):
        return "My order" if request["input"] == "Title?" else None

    with simulate([LOOKUP, "Shipped."], answer=title):
        assert not client.responses.parse(model="m", input="Safe?", text_format=Verdict).output_parsed.blocked
        assert create("Hi", tool_choice="none").output_text == "Done."
        assert (
            full_history(answer=lambda calls: [gallery.output(calls[0].call_id, create("Title?").output_text)])
            == "Shipped."
        )


def test_an_error_in_answer_is_not_swallowed():
    with pytest.raises(ZeroDivisionError), simulate([], answer=lambda request: 1 / 0), suppress(Exception):
        create("Hi")


def test_parallel_calls_off_plays_one_at_a_time():
    with simulate([[LOOKUP, Call("clock")]]) as run:
        full_history(parallel_tool_calls=False)
    assert [(call.name, call.turn) for call in run.history.calls] == [("lookup", 1), ("clock", 2)]


@pytest.mark.parametrize(
    ("choice", "called"),
    [
        ({"type": "function", "name": "clock"}, ["clock", "clock", "clock"]),
        (
            {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "clock"}]},
            ["clock"] * 3,
        ),
        ("required", ["lookup", "lookup", "clock"]),
    ],
)
def test_tool_choice_is_obeyed(choice, called):
    with simulate([LOOKUP, "Text waits."], allow=["unanswered-call"]):
        assert [create("Hi", tool_choice=choice).output[0].name for _ in range(3)] == called
        create("Hi")


def test_raw_arguments_unknown_names_custom_tools_and_namespaces():
    tools = [
        {"type": "custom", "name": "sql"},
        {"type": "namespace", "name": "crm", "description": "CRM", "tools": [TOOL]},
    ]
    with simulate([[Call("sql", "SELECT 1"), Call("lookup", '{"ord'), Call("nope")]], allow=["unanswered-call"]) as run:
        create("Hi", tools=tools)
    custom, raw, unknown = run.history.exchanges[0].response["output"]
    assert (custom["type"], custom["input"]) == ("custom_tool_call", "SELECT 1")
    assert (raw["namespace"], raw["arguments"], unknown["name"]) == ("crm", '{"ord', "nope")


def test_a_call_waits_for_the_request_that_offers_its_tool():
    with simulate(["Hello.", LOOKUP], allow=["unanswered-call"]):
        assert [types(create("Hi", tools=tools)) for tools in ([TOOL], [CLOCK], [TOOL])] == [
            ["message"],
            ["message"],
            ["function_call"],
        ]


def test_refusal_and_truncation():
    with simulate([Refusal("No."), [Truncated(LOOKUP), "never sent"], Truncated("Half of this")]):
        assert create("Hi").output[0].content[0].refusal == "No."
        cut = create("Hi")
        last = list(create("Hi", stream=True))[-1]
    assert (cut.status, cut.incomplete_details.reason, types(cut)) == (
        "incomplete",
        "max_output_tokens",
        ["function_call"],
    )
    assert LOOKUP.text().startswith(cut.output[0].arguments)
    assert cut.output[0].arguments != LOOKUP.text()
    assert (last.type, last.response.output_text) == ("response.incomplete", "Half o")


def test_failures_are_retried_without_a_wait(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with simulate([HttpError(429), Disconnect(), "Through.", *[HttpError(500)] * 3, Disconnect()]) as run:
        assert create("Hi").output_text == "Through."
        with pytest.raises(openai.InternalServerError):
            create("Hi")
        events = create("Hi", stream=True)
        assert next(events).type == "response.created"
        with pytest.raises(Exception, match=r"(?i)connection"):
            list(events)
    assert [exchange.status for exchange in run.history.exchanges] == [429, None, 200, 500, 500, 500, 200]
    assert sum(waits) < 0.01


@pytest.mark.parametrize("then", [lambda: None, lambda: {}["answer"]], ids=["returns", "trips"])
def test_a_rejected_request_gets_the_apis_error_and_fails_even_if_swallowed(then):
    with pytest.raises(LoopViolation, match=r"^missing-tool-output"), simulate([LOOKUP]) as run:  # noqa: PT012
        with pytest.raises(openai.BadRequestError) as caught:
            full_history(answer=lambda calls: [])
        then()
    message = f"No tool output found for function call {run.history.calls[0].call_id}."
    assert caught.value.body == {"message": message, "type": "invalid_request_error", "param": "input", "code": None}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choice", "script", "cause"),
    [
        ("required", [], 'tool_choice="required" forces a call'),
        ("auto", [Call("clock", forever=True)], "would not stop\n"),
    ],
)
def test_runaway_loop(choice, script, cause):
    def stubborn():
        while True:
            with suppress(Exception):
                gallery.chained(tool_choice=choice)

    with pytest.raises(LoopViolation, match=f"^runaway-loop: .*{cause}") as caught, simulate(script):
        stubborn()
    assert len(str(caught.value).splitlines()) < 40


@pytest.mark.slow
def test_long_scripts_and_long_chats_are_no_runaway():
    with simulate([Call("clock")] * 150) as run:
        gallery.chained()
        last = None
        for _ in range(150):
            last = create("Again.", **({"previous_response_id": last.id} if last else {}))
    assert len(run.history.exchanges) == 301


@pytest.mark.parametrize(
    ("app", "why"),
    [(lambda: None, "sent no request"), (lambda: create("Hi", tools=[]), "1 request let the model call no tool")],
)
def test_a_script_of_which_nothing_is_played_is_an_error(app, why):
    with pytest.raises(AssertionError, match=f"nothing of the script was played: .*{why}"), simulate([LOOKUP]):
        app()


@pytest.mark.parametrize("script", ["Hi", [3], [[HttpError(500)]], [[["Hi"]]], [Reasoning], [{"name": "lookup"}]])
def test_a_malformed_script_is_refused_at_once(script):
    with pytest.raises(TypeError, match="script"):
        simulate(script)


def test_other_http_is_refused_unless_passed_through(server):
    server.respond = lambda received: {"ok": True}
    with pytest.raises(AssertionError, match=r'passthrough=\["127.0.0.1"\]'), simulate([]), suppress(Exception):
        httpx.get(server.origin)
    with simulate(["Simulated."], passthrough=["127.0.0.1"]):
        assert httpx.get(server.origin).json() == {"ok": True}
        assert (
            client.with_options(base_url=server.url).responses.create(model="m", input="A").output_text == "Simulated."
        )
    assert len(server.received) == 1


def test_trace_uploads_are_dropped_here_and_in_replay(server, cassette):
    for block in (simulate([]), use_cassette(cassette)):
        with block as run:
            assert httpx.post(f"{server.url}/traces/ingest", json={"data": []}).is_success
        assert run.history.exchanges == []
    assert server.received == []


def test_a_chat_can_go_on_in_a_second_simulation():
    items = question()
    for _ in range(2):
        with simulate([LOOKUP]):
            items += (response := create(items)).output
            items += map(gallery.run, gallery.calls_in(response))
            items += create(items).output
    assert json.loads(items[-2]["output"]) == {"status": "shipped"}


def test_a_handlers_own_request_leaves_the_final_text_alone():
    def answer(calls):
        return [gallery.output(calls[0].call_id, create("Sum this up.", tools=[]).output_text)]

    with simulate([LOOKUP, "Final."]) as run:
        assert full_history(answer=answer) == "Final."
    assert run.history.calls[0].output == '"Done."'


@pytest.mark.slow
def test_a_batch_is_no_runaway_and_a_reminder_in_each_round_hides_none():
    with simulate([]):
        [create("Rate this.", tools=[]) for _ in range(130)]

    def reminding():
        response = create("Hi")
        while calls := gallery.calls_in(response):
            response = create([*map(gallery.run, calls), *question()], previous_response_id=response.id)

    with pytest.raises(LoopViolation, match=r"^runaway-loop"), simulate([Call("clock", forever=True)]):
        reminding()


def test_a_forced_tool_is_never_called_in_parallel():
    with simulate([[LOOKUP, LOOKUP]], allow=["unanswered-call"]):
        assert types(create("Hi", tool_choice={"type": "function", "name": "lookup"})) == ["function_call"]


def test_a_failing_simulation_builds_one_ledger(monkeypatch):
    built = []
    build = Ledger.__init__

    def counting(self, *args, **kwargs):
        built.append(self)
        build(self, *args, **kwargs)

    monkeypatch.setattr(Ledger, "__init__", counting)
    with pytest.raises(LoopViolation, match=r"^missing-tool-output"), simulate([[LOOKUP, LOOKUP]]):
        gallery.only_the_first_call_answered()
    assert len(built) == 1


def test_a_call_waits_for_a_tool_in_its_own_namespace():
    def within(namespace):
        return [{"type": "namespace", "name": namespace, "description": "Tools.", "tools": [CLOCK]}]

    with simulate([Call("clock", namespace="b")], allow=["unanswered-call"]):
        assert types(create("Hi", tools=within("a"))) == ["message"]
        assert types(create("Hi", tools=within("b"))) == ["function_call"]


def test_truncated_text_starts_in_the_format_asked_for():
    with simulate([Truncated("Plain words.")]):
        assert create("In JSON.", text={"format": {"type": "json_object"}}).output_text == "{"


def test_a_simulation_that_has_ended_is_freed_without_the_garbage_collector():
    def answer(request):
        return None

    reference = weakref.ref(answer)
    with without_collecting():
        with simulate([LOOKUP], answer=answer):
            loop(client)
        del answer
        assert reference() is None


def test_a_tool_that_one_simulation_saw_is_unknown_to_the_next():
    with simulate():
        create(question(), tools=[TOOL])
    with simulate([LOOKUP], allow=["unanswered-call"]):
        response = create(question(), tools=[CLOCK])
    assert [item.name for item in response.output] == ["lookup"]

"""Phases, compaction, background responses, failures and odd streams, as a script plays them."""

from contextlib import suppress

import httpx
import openai
import pytest
from every_tool import SEARCH_BY_APP, answer_to, kinds_in, send, serve
from gallery import TOOLS, client, create, question
from loopback import DEAD_URL, TOOL

from callsheet import (
    Call,
    ContextOverflow,
    Disconnect,
    Expired,
    Failed,
    Item,
    LoopViolation,
    OddStream,
    Reasoning,
    Running,
    Truncated,
    simulate,
)
from callsheet._wire.events import parse_frames

FIRST = Call("lookup", {"order": "A"})
SECOND = Call("lookup", {"order": "B"})
http = httpx.Client()


def events_of(turn, **fields):
    """All that arrives, even if the connection is then lost."""
    request = {"model": "gpt-5.5", "input": "Hi", "tools": TOOLS, "stream": True, **fields}
    received = b""
    with simulate([turn], allow=["unanswered-call"]), suppress(httpx.TransportError):
        with http.stream("POST", f"{DEAD_URL}/responses", json=request) as reply:
            for chunk in reply.iter_bytes():
                received += chunk
    return list(parse_frames(received.decode()))


def types_of(events):
    return [event["type"].removeprefix("response.") for event in events]


def fetch(response):
    return client.get(f"/responses/{response['id']}", cast_to=object)


@pytest.mark.parametrize(
    ("turn", "phases"),
    [
        (["Hello."], ["final_answer"]),
        (["One moment.", "Hello."], ["commentary", "final_answer"]),
        (["One moment.", FIRST, "Still looking."], ["commentary", "commentary"]),
        (["One moment.", Item({"type": "web_search_call"}), "Hello."], ["commentary", "final_answer"]),
    ],
)
def test_only_the_last_message_of_a_response_with_no_calls_is_the_final_answer(turn, phases):
    with simulate([turn]):
        output = serve(TOOLS)[0]["output"]
    assert [item["phase"] for item in output if item["type"] == "message"] == phases


@pytest.mark.parametrize(
    ("model", "has_phase"),
    [("gpt-5.4-mini", True), ("openai/gpt-6-luna", True), ("gpt-5.10", True), ("gpt-5.2", False), ("gpt-35", False)],
)
def test_only_newer_models_have_phases(model, has_phase):
    with simulate():
        assert ("phase" in send("Hi", [], model=model)["output"][0]) == has_phase


def test_a_warm_up_and_a_compaction_trigger_leave_the_script_alone():
    with simulate(["Hello."]):
        assert send("Hi", TOOLS, prompt_cache_options={"prewarm": True})["output"] == []
        packed = send([*question(), {"type": "compaction_trigger"}], TOOLS)
        assert kinds_in(packed) == ["compaction"]
        answer = send([*packed["output"], *question()], TOOLS)
    assert answer["output"][0]["content"][0]["text"] == "Hello."


def test_the_server_compacts_a_chain_that_passes_its_threshold_and_then_counts_afresh():
    managed = {"context_management": [{"type": "compaction", "compact_threshold": 1000}]}
    responses = []
    with simulate():
        for _ in range(4):
            link = {"previous_response_id": responses[-1]["id"]} if responses else {}
            responses.append(send("word " * 250, [], **managed, **link))
    assert list(map(kinds_in, responses)) == [["message"], ["message"], ["message", "compaction"], ["message"]]
    tokens = [response["usage"]["input_tokens"] for response in responses]
    assert tokens[0] < tokens[1] - 300 < tokens[2] - 600
    assert tokens[3] < tokens[1]


def test_calls_come_after_a_compaction_and_are_still_owed_their_outputs():
    managed = {"context_management": [{"type": "compaction", "compact_threshold": 1}]}
    with pytest.raises(LoopViolation, match=r"^missing-tool-output"), simulate([[Reasoning(), FIRST]]):  # noqa: PT012
        first = send("Hi", TOOLS, **managed)
        assert kinds_in(first) == ["compaction", "reasoning", "function_call"]
        send("Well?", TOOLS, previous_response_id=first["id"])


def test_compacting_with_an_open_call_gets_the_apis_refusal():
    with pytest.raises(LoopViolation, match=r"^missing-tool-output"), simulate([FIRST]) as run:  # noqa: PT012
        body = {"model": "gpt-5.5", "previous_response_id": send("Hi", TOOLS)["id"]}
        client.post("/responses/compact", body=body, cast_to=object)
    assert run.history.exchanges[-1].status == 400


@pytest.mark.parametrize(
    ("turn", "statuses"),
    [
        ("Hello.", ["completed"] * 4),
        (Running(polls=1), ["in_progress", "completed", "completed", "completed"]),
        ([Running(), "Hello."], ["queued", "in_progress", "completed", "completed"]),
        (Running(polls=None), ["queued", "in_progress", "in_progress", "in_progress"]),
        (Failed(), ["failed"] * 4),
    ],
)
def test_what_polls_find(turn, statuses):
    with simulate([turn]):
        response = send("Hi", [], background=True)
        polls = [fetch(response) for _ in statuses]
    assert (response["status"], response["error"]) == ("queued", None)
    assert [poll["status"] for poll in polls] == statuses
    assert [bool(poll["output"]) for poll in polls] == [status == "completed" for status in statuses]


def test_a_stuck_response_can_be_cancelled():
    with simulate([Running(polls=None)]):
        response = send("Hi", [], background=True)
        client.post(f"/responses/{response['id']}/cancel", cast_to=object)
        assert fetch(response)["status"] == "cancelled"


def test_a_failed_response_has_what_came_before_and_owes_no_output():
    with simulate([Failed(["One moment.", FIRST])]):
        response = send("Hi", TOOLS)
    assert (response["status"], response["error"]["code"]) == ("failed", "server_error")
    assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]


def test_a_failed_stream_breaks_off_after_its_text():
    events = events_of(Failed("Your parcel is"))
    assert "".join(event.get("delta", "") for event in events) == "Your parcel is"
    assert types_of(events)[-2:] == ["output_text.delta", "failed"]


def test_a_disconnect_cuts_the_last_part_that_it_names():
    events = events_of(Disconnect([FIRST, "At the depot."]))
    assert "function_call_arguments.done" in types_of(events)
    assert (types_of(events)[-1], events[-1]["delta"]) == ("output_text.delta", "At t")


def test_a_stream_can_be_cut_at_any_event_but_never_ends_well():
    turn = [Reasoning(), "Hi.", FIRST]
    whole = events_of(turn)
    for after in range(len(whole) + 2):
        assert events_of(Disconnect(turn, after=after)) == whole[:-1][:after]


def close_at(kind, **fields):
    """Hangs up at the first event of this type. Gives the response as it was created."""
    with create("Hi", stream=True, extra_body=fields) as stream:
        created = next(stream).to_dict()["response"]
        next(event for event in stream if event.type == f"response.{kind}")
    return created


def test_hanging_up_stops_a_response_unless_it_runs_in_the_background():
    with simulate([FIRST, "Hello."]):
        assert fetch(close_at("output_item.added"))["status"] == "cancelled"
        assert fetch(close_at("in_progress", background=True))["status"] == "completed"


def test_a_handlers_own_request_leaves_the_script_alone_after_a_stream_was_closed_at_its_call():
    with simulate([FIRST, "For the user."]):
        close_at("output_item.done")
        assert send("Sum this up.", [])["output"][0]["content"][0]["text"] == "Done."


def test_a_failure_with_a_call_waits_for_a_request_with_that_tool():
    with simulate([Failed(FIRST)]):
        assert [send("Hi", tools)["status"] for tools in ([], TOOLS)] == ["completed", "failed"]


def test_an_expired_response_stays_gone_with_those_before_it():
    with simulate(["One.", "Two.", Expired(), "Three."]) as run:
        first = send("Hi", [])
        second = send("And?", [], previous_response_id=first["id"])
        for gone in (second, second, first):
            with pytest.raises(openai.BadRequestError, match="Previous response with id"):
                send("And?", [], previous_response_id=gone["id"])
        with pytest.raises(openai.NotFoundError):
            fetch(second)
        fresh = send("And?", [])
        assert send("And?", [], previous_response_id=fresh["id"])["status"] == "completed"
    assert fresh["output"][0]["content"][0]["text"] == "Three."
    assert run.findings == []


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_raises_at_a_context_overflow(stream):
    with simulate([ContextOverflow()]), pytest.raises(openai.APIError, match="exceeds the context window") as caught:
        list(create("Hi", stream=stream))
    assert (caught.value.code, getattr(caught.value, "status_code", 200)) == (
        "context_length_exceeded",
        200 if stream else 400,
    )


def test_a_stream_fails_after_the_error_of_an_overflow():
    events = events_of(ContextOverflow())
    assert types_of(events) == ["created", "in_progress", "error", "failed"]
    assert [event["sequence_number"] for event in events] == [0, 1, 2, 3]


def test_interleaved_calls_take_turns_but_keep_their_own_order():
    plain = events_of(["Hi.", FIRST, SECOND])
    odd = events_of([OddStream("interleaved"), "Hi.", FIRST, SECOND])
    places = [event["output_index"] for event in odd if event.get("output_index")]
    assert places == [1, 2] * (len(places) // 2)
    for index in range(3):
        own = [[event for event in events if event.get("output_index") == index] for events in (plain, odd)]
        assert types_of(own[0]) == types_of(own[1])


def test_a_stream_may_lack_the_deltas_of_calls_or_its_last_output():
    no_deltas = events_of([OddStream("no-deltas"), "Hi.", FIRST])
    assert {kind for kind in types_of(no_deltas) if "delta" in kind} == {"output_text.delta"}
    assert no_deltas[-3]["arguments"] == '{"order":"A"}'

    empty = events_of([OddStream("empty-output"), FIRST])
    assert (empty[-2]["item"]["name"], empty[-1]["response"]["output"]) == ("lookup", [])


def test_a_shell_calls_events_name_its_commands_and_not_its_item():
    events = events_of(Call("shell", {"commands": ["ls", "pwd"]}), tools=[{"type": "shell"}])[3:-2]
    assert [event["command"] for event in events if "command" in event] == ["", "ls", "", "pwd"]
    assert [(event["command_index"], "item_id" in event) for event in (events[0], events[-1])] == [
        (0, False),
        (1, False),
    ]


def test_a_search_and_a_citation_arrive_after_their_item_is_added():
    search = events_of(Call("tool_search", {"goal": "a"}), tools=[SEARCH_BY_APP])
    assert [event["item"]["arguments"] for event in search if "item" in event] == [{}, {"goal": "a"}]
    cited = events_of([Item({"type": "file_search_call"}), "Noon."])
    assert [len(event["part"]["annotations"]) for event in cited if "part" in event] == [0, 1]


def test_an_mcp_call_with_an_error_is_streamed_as_failed():
    call = {"type": "mcp_call", "server_label": "wiki", "name": "read", "arguments": "{}"}
    for error, ending in ((None, "completed"), ({"type": "http_error"}, "failed")):
        assert types_of(events_of([Item(call | {"error": error})]))[-3] == f"mcp_call.{ending}"


def test_a_truncated_call_gets_its_last_events():
    ending = ["function_call_arguments.done", "output_item.done", "incomplete"]
    assert types_of(events_of(Truncated(FIRST)))[-3:] == ending


def advice_on_script(run):
    return [finding.message for finding in run.findings if finding.rule == "unplayed-script"]


@pytest.mark.parametrize(
    ("turn", "fields", "need"),
    [
        (Expired(), {}, "a previous_response_id"),
        (ContextOverflow(), {"truncation": "auto"}, "truncation"),
        (Running(), {}, "background=True"),
        (OddStream("interleaved"), {}, "stream=True"),
    ],
)
def test_what_a_request_cannot_suffer_is_passed_over_and_remarked_on(turn, fields, need):
    with simulate([turn]) as run:
        assert send("Hi", [], **fields)["status"] == "completed"
    [advice] = advice_on_script(run)
    assert repr(turn) in advice
    assert need in advice


def test_turns_that_are_left_over_are_remarked_on_once_the_run_has_ended():
    with simulate([FIRST, SECOND, "Both."]) as run:
        first = send("Hi", TOOLS)
        send(list(map(answer_to, first["output"])), [], previous_response_id=first["id"])
        assert advice_on_script(run) == []
    [advice] = advice_on_script(run)
    assert "2 turns of the script unplayed" in advice
    assert f"next  {SECOND!r}\n  the last request let the model call no tool" in advice


def test_turns_that_are_left_over_can_be_denied_or_allowed():
    with pytest.raises(LoopViolation, match=r"^unplayed-script"), simulate(["A.", "B."], deny=["unplayed-script"]):
        send("Hi", [])
    with simulate(["A.", "B."], allow=["unplayed-script"]) as run:
        send("Hi", [])
    assert run.findings == []


def test_an_endless_call_is_not_left_over():
    with simulate([Call("clock", forever=True)]) as run:
        serve(TOOLS)
    assert advice_on_script(run) == []


def test_a_secret_in_a_turn_that_is_left_over_is_not_printed(monkeypatch):
    monkeypatch.setenv("CARRIER_TOKEN", "made-up-carrier-token-0123456789")
    with simulate(["A.", "It is made-up-carrier-token-0123456789"]) as run:
        send("Hi", [])
    [advice] = advice_on_script(run)
    assert "made-up" not in advice


def test_no_call_is_forgotten_where_a_summary_reads_like_the_last_or_the_input_was_too_long():
    with simulate([FIRST] * 4 + [ContextOverflow()]) as run:
        start, latest = question(), []
        for _ in range(4):
            output = send([*start, *latest], TOOLS)["output"]
            latest = [*output, answer_to(output[0])]
            summary = send("Sum it up.", [])["output"][0]["content"][0]["text"]
            start = [*question(), {"role": "user", "content": f"So far: {summary}"}]
        with pytest.raises(openai.BadRequestError):
            send([*start, *latest], TOOLS)
        send(start, TOOLS)
    assert [finding for finding in run.findings if finding.rule == "forgotten-call"] == []


def test_input_items_lists_what_was_inherited_and_each_reply_has_its_own_id():
    with simulate([FIRST]):
        first = create("Hi")
        last = create([answer_to(first.to_dict()["output"][0])], previous_response_id=first.id)
        listed = client.get(f"/responses/{last.id}/input_items", cast_to=object)["data"]
    assert [item["type"] for item in listed] == ["function_call_output", "function_call", "message"]
    assert len({None, first._request_id, last._request_id}) == 3


def test_a_tool_that_leaves_strict_out_is_served_with_every_property_required():
    loose = {"type": "function", "name": "lookup", "parameters": TOOL["parameters"] | {"required": []}}
    with simulate():
        echoes = [send("Hi", [tool])["tools"][0] for tool in (loose, loose | {"strict": False})]
    assert [(echo["strict"], echo["parameters"]["required"]) for echo in echoes] == [(True, ["order"]), (False, [])]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Failed(1),
        lambda: Disconnect([Failed()]),
        lambda: Disconnect(after=-1),
        lambda: Running(polls=1.5),
        lambda: OddStream("backwards"),
    ],
)
def test_a_malformed_part_is_refused_where_it_is_written(make):
    with pytest.raises((TypeError, ValueError), match=r"^(Failed|Disconnect|Running|OddStream)"):
        make()

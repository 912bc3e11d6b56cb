"""`fuzz_loop` varies answers, polls, compaction, length and faults, and blames only the apps that trip."""

import json
import time

import openai
import pydantic
import pytest
from every_tool import answer_to, failure_of, items_met, kinds_in, run_pasted, send, serve
from gallery import CLOCK, TOOLS, client, create, question

from callsheet import Call, Disconnect, Expired, Failed, LoopViolation, OddStream, Running, fuzz_loop


def text_of(response):
    return "".join(part["text"] for item in response["output"] if item["type"] == "message" for part in item["content"])


def shaped(**properties):
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"format": {"type": "json_schema", "name": "answer", "strict": True, "schema": schema}}


def decide(**properties):
    return json.loads(text_of(send("Help.", [], text=shaped(**properties))))


def quickly(app, **options):
    return fuzz_loop(app, **{"max_examples": 0, "max_rounds": 1} | options)


# Text and reasoning


def test_answers_are_empty_long_marked_up_and_in_other_scripts():
    answers = set()
    quickly(lambda: answers.add(text_of(serve([CLOCK])[-1])))
    assert "" in answers
    assert max(map(len, answers)) > 4096
    assert any("<b>" in answer for answer in answers)
    assert not all(answer.isascii() for answer in answers)


@pytest.mark.parametrize(("model", "most"), [("gpt-5.5", 2), ("gpt-4.1", 1)])
def test_only_a_model_with_phases_puts_commentary_before_its_answer(model, most):
    counts = set()
    quickly(lambda: counts.add(kinds_in(serve([CLOCK], model=model)[-1]).count("message")))
    assert max(counts) == most


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"model": "gpt-5.4"}, False),
        ({"model": "gpt-5.1-2025-11-13"}, False),
        ({"model": "gpt-5.4", "reasoning": {"effort": "low"}}, True),
        ({"model": "gpt-5.4", "items": [{"type": "configuration_update", "reasoning": {"effort": "low"}}]}, True),
        ({"model": "gpt-5.2-pro"}, True),
    ],
)
def test_some_models_reason_only_if_asked(fields, reasons):
    items, _ = items_met(lambda: serve([CLOCK], **fields), max_rounds=1)
    assert any(item["type"] == "reasoning" for item in items) == reasons


def test_a_text_that_does_not_matter_is_shrunk_to_a_plain_one():
    def app():
        assert text_of(serve([CLOCK])[-1]) != "Here is what I found:\n\n- first\n- second"
        assert kinds_in(serve([CLOCK])[-1]).count("message") < 2

    assert ["One moment.", "One moment."] in [other.example[-1] for other in failure_of(app, max_rounds=1).others]


# Structured answers

ROUTE = {"type": "string", "enum": ["chat", "sales", "refunds"]}


def test_each_path_of_a_router_is_taken_and_its_tools_are_found():
    def router():
        route = decide(route=ROUTE)["route"]
        if route != "chat":
            serve([CLOCK | {"name": route}])

    calls = quickly(router).calls
    assert calls.keys() == {"sales", "refunds"}
    assert min(calls.values()) > 1


def test_a_path_that_hangs_on_several_fields_is_taken():
    def router():
        choice = decide(route=ROUTE, sure={"type": "number", "minimum": 0, "maximum": 1}, is_safe={"type": "boolean"})
        if choice["route"] == "sales" and choice["sure"] < 0.1 and choice["is_safe"]:
            serve([CLOCK])

    assert quickly(router).calls["clock"] > 0


def test_a_missing_branch_is_found_and_its_answer_is_shrunk():
    def router():
        choice = decide(route=ROUTE, why={"type": "string"})
        if choice["route"] == "refunds":
            raise NotImplementedError
        serve([CLOCK])

    failure = failure_of(router, max_rounds=1)
    assert failure.example == ['{"route":"refunds","why":""}']
    with pytest.raises(NotImplementedError):
        run_pasted(failure, router)


def test_a_router_with_no_tools_on_any_path_still_has_nothing_to_fuzz():
    assert "never offered a tool" in str(failure_of(lambda: decide(route=ROUTE)))


class Blocked(Exception):
    pass


def test_a_guardrail_may_trip_and_the_report_says_so_once():
    def guarded():
        if decide(is_abuse={"type": "boolean"}, why={"type": "string"})["is_abuse"]:
            raise Blocked("abuse")
        serve([CLOCK])

    [remark] = [line for line in str(quickly(guarded)).splitlines() if "taken as meant" in line]
    assert '"is_abuse":true' in remark
    assert "Blocked: abuse" in remark


def test_a_guardrail_may_trip_inside_a_task_group_but_not_slip_there():
    def guarded(error):
        if decide(is_abuse={"type": "boolean"})["is_abuse"]:
            try:
                error()
            except Exception as caught:
                raise ExceptionGroup("tasks", [caught]) from None
        serve([CLOCK])

    def trip():
        raise Blocked

    assert "taken as meant" in str(quickly(lambda: guarded(trip)))
    assert failure_of(lambda: guarded(lambda: 1 / 0), max_rounds=1).example == ['{"is_abuse":true}']


def test_a_model_class_may_ask_for_more_than_its_schema_says():
    class Score(pydantic.BaseModel):
        share: pydantic.NonNegativeInt

    def app():
        Score(**decide(share={"type": "integer"}))
        serve([CLOCK])

    assert "ValidationError" in str(quickly(app))


def test_commentary_that_spoils_a_structured_answer_is_explained():
    failure = failure_of(lambda: json.loads(text_of(serve([CLOCK], text=shaped(route=ROUTE))[-1])), max_rounds=1)
    assert "Extra data" in str(failure)
    assert 'the message whose phase is "final_answer"' in str(failure)


def test_a_path_with_the_same_tools_gets_calls_too_and_an_error_there_is_no_guardrail():
    def refuse(item):
        if item["type"] == "function_call":
            raise Blocked("no refunds")

    def router():
        route = decide(route=ROUTE)["route"]
        serve([CLOCK], instructions=f"You deal with {route}.", answer=refuse if route == "refunds" else answer_to)

    assert failure_of(router, max_rounds=1).example == ['{"route":"refunds"}', Call("clock")]


def test_an_error_that_the_loop_raises_after_a_call_is_no_guardrail_either():
    def router():
        route = decide(route=ROUTE)["route"]
        responses = serve([CLOCK | {"name": route}])
        if route == "refunds" and len(responses) > 1:
            raise Blocked

    assert failure_of(router, max_rounds=1).example == ['{"route":"refunds"}', Call("refunds")]


# Background responses and compaction


def test_an_app_that_polls_only_while_queued_is_found_even_in_a_side_request():
    def app():
        response = send("Hi", [], background=True)
        while response["status"] == "queued":
            response = client.get(f"/responses/{response['id']}", cast_to=object)
        assert response["status"] == "completed"
        serve([CLOCK])

    failure = failure_of(app, max_rounds=1)
    assert failure.example == [[Running(), "Done."]]
    with pytest.raises(AssertionError, match="in_progress"):
        run_pasted(failure, app)


def test_a_rule_that_fails_only_fuzzers_is_denied_in_the_printed_test_and_can_be_allowed():
    def app():
        serve([CLOCK])
        send("Hi", [], background=True)

    failure = failure_of(app, max_rounds=1)
    assert 'allow=["unfinished-response"]' in str(failure)
    with pytest.raises(LoopViolation, match=r"^unfinished-response"):
        run_pasted(failure, app)
    assert quickly(app, allow=["unfinished-response"]).calls["clock"] > 0


def test_one_job_that_is_never_polled_is_found_beside_one_that_is():
    def app():
        serve([CLOCK])
        _, second = (send("Hi", [], background=True) for _ in range(2))
        client.get(f"/responses/{second['id']}", cast_to=object)

    assert "never polls the response to turn 2" in str(failure_of(app, max_rounds=1))


MANAGED = {"context_management": [{"type": "compaction", "compact_threshold": 200_000}]}


def test_compaction_is_played_only_where_the_request_asks_for_it():
    for fields, compacts in ((MANAGED, True), ({}, False)):
        items, _ = items_met(lambda fields=fields: serve([CLOCK], **fields), max_rounds=2)
        assert any(item["type"] == "compaction" for item in items) == compacts


# Long runs


def summarising(longest, cut):
    items = question()
    for _ in range(100):
        window = items if len(items) <= longest else [items[0], *items[cut(items) :]]
        output = send(window, [CLOCK])["output"]
        answers = [answer for answer in map(answer_to, output) if answer]
        if not answers:
            return
        items += [*output, *answers]


def start_of_last_response(items):
    is_output = [item.get("type") == "function_call_output" for item in items]
    return max(index for index in range(1, len(items)) if not is_output[index] and (is_output[index - 1] or index == 1))


@pytest.mark.slow
def test_a_history_that_is_trimmed_badly_past_a_threshold_is_found():
    rounds = []

    def note(history, result):
        rounds.append(len({call.turn for call in history.calls}))

    fuzz_loop(lambda: summarising(100, start_of_last_response), max_examples=0, invariant=note)
    assert max(rounds) >= 25

    failure = failure_of(lambda: summarising(40, lambda items: len(items) - 7))
    assert str(failure).startswith(("unknown-call-id", "unpaired-reasoning"))


def test_a_long_run_keeps_to_max_rounds_and_may_meet_a_cap_on_calls():
    sizes = []

    def app():
        responses = serve([CLOCK], rounds=50)
        sizes.append((len(responses) - 1, kinds_in(responses[0]).count("function_call")))
        if sizes[-1][1] > 6:
            raise OverflowError("too many calls")

    reach = quickly(app, max_rounds=2)
    assert [max(column) for column in zip(*sizes, strict=True)] == [2, 7]
    assert "cap" not in str(reach)


def test_a_slip_that_only_a_long_run_shows_is_remarked_on():
    def app():
        return "a fairly long sentence"[len(serve([CLOCK], rounds=50))]

    assert "only in long runs, the app raised IndexError" in str(fuzz_loop(app, max_examples=0))


@pytest.mark.slow
def test_a_cap_of_hundreds_is_a_cap_even_past_the_timeout():
    def capped():
        response = send(question(), [CLOCK])
        for _ in range(300):
            answers = [answer for answer in map(answer_to, response["output"]) if answer]
            if not answers:
                return
            time.sleep(0.002)
            response = send(answers, [CLOCK], previous_response_id=response["id"])
        raise OverflowError

    assert quickly(capped, faults=["endless-calls"], raises=OverflowError, timeout=0.6).calls["clock"] > 300


# Faults


def test_a_failure_also_comes_after_some_text():
    endings = set()

    def read(stream):
        kinds = []
        try:
            kinds.extend(event.type for event in stream)
        finally:
            if "response.output_text.delta" in kinds:
                endings.add(tuple(kinds[-2:]))
        return []

    quickly(lambda: streamed(read), faults=["failed"], allow=["unanswered-call"])
    assert ("response.output_text.delta", "response.failed") in endings


def test_a_connection_is_lost_inside_the_answer_too():
    def read(stream):
        shown = ""
        try:
            for event in stream:
                shown += event.delta if event.type == "response.output_text.delta" else ""
        except Exception:
            assert not shown.startswith("Here"), "half an answer"
            raise
        return from_last_event([event])

    assert failure_of(lambda: streamed(read), faults=["disconnect"], max_rounds=1).example[0].part.startswith("Here")


def test_what_is_left_of_a_generated_script_draws_no_advice():
    assert quickly(lambda: serve([CLOCK], rounds=1), deny=["unplayed-script"], max_rounds=3).calls["clock"] > 0


def test_an_app_may_raise_at_a_failed_response_but_not_slip_on_it():
    def careful():
        if serve([CLOCK])[-1]["status"] == "failed":
            raise Blocked("the model failed")

    assert quickly(careful, faults=["failed"]).calls["clock"] > 0
    assert failure_of(lambda: serve([CLOCK])[-1]["output"][0], faults=["failed"], max_rounds=1).example == [Failed()]


def chained(recover):
    history = question()
    response = send(history, [CLOCK])
    while answers := [answer for answer in map(answer_to, response["output"]) if answer]:
        history += [*response["output"], *answers]
        try:
            response = send(answers, [CLOCK], previous_response_id=response["id"])
        except openai.BadRequestError as error:
            response = send(recover(error, history, answers), [CLOCK])


def give_up(error, history, answers):
    raise Blocked("the chat is gone") from error


@pytest.mark.parametrize("recover", [lambda error, history, answers: history, give_up])
def test_an_app_may_recover_from_an_expired_id_or_an_overflow_or_give_up(recover):
    met = set()

    def noting(error, *rest):
        met.add(error.code)
        return recover(error, *rest)

    quickly(lambda: chained(noting), faults=["expired", "context-overflow"], max_rounds=2)
    assert met == {"previous_response_not_found", "context_length_exceeded"}


def test_a_recovery_that_sends_only_the_outputs_is_found():
    def app():
        chained(lambda error, history, answers: answers)

    failure = failure_of(app, faults=["expired"], max_rounds=2)
    assert failure.example == [Call("clock"), Expired()]
    with pytest.raises(LoopViolation, match=r"^unknown-call-id"):
        run_pasted(failure, app)


def test_expiry_is_played_even_where_one_round_is_all_that_is_allowed():
    failure = failure_of(lambda: chained(lambda error, history, answers: answers), faults=["expired"], max_rounds=1)
    assert failure.example == [Call("clock"), Expired()]


def test_a_fault_that_no_request_can_suffer_is_remarked_on_if_it_was_named():
    said = 'never played the fault "expired" (no request had a previous_response_id)'
    assert said in str(quickly(lambda: serve([CLOCK]), faults=["expired", "refusal"]))
    assert "never played" not in str(quickly(lambda: serve([CLOCK]), faults=True))


def streamed(read):
    items = question()
    for _ in range(5):
        output = read(create(items, tools=TOOLS, stream=True))
        answers = [answer for answer in map(answer_to, output) if answer]
        if not answers:
            return
        items += [*output, *answers]


def from_last_event(stream):
    return list(stream)[-1].to_dict()["response"]["output"]


def from_done_events(stream):
    return [event.to_dict()["item"] for event in stream if event.type == "response.output_item.done"]


@pytest.mark.slow
def test_odd_streams_are_played_only_by_name():
    quickly(lambda: streamed(from_last_event), faults=True, raises=json.JSONDecodeError, allow=["runaway-loop"])
    quickly(lambda: streamed(from_done_events), faults=["odd-stream"])
    [turn] = failure_of(lambda: streamed(from_last_event), faults=["odd-stream"], max_rounds=1).example
    assert turn[0] == OddStream("empty-output")


def test_a_stream_is_cut_at_each_of_its_events():
    last_seen = set()

    def read(stream):
        events = [None]
        try:
            events.extend(stream)
        finally:
            last_seen.add(events[-1] and events[-1].sequence_number)
        return from_last_event(events)

    quickly(lambda: streamed(read), faults=["disconnect"])
    assert last_seen >= {None, *range(25)}


def test_a_bug_at_one_point_of_a_stream_is_printed_with_that_point():
    def read(stream):
        events = []
        try:
            events.extend(stream)
        except Exception:
            assert not events or events[-1].type != "response.function_call_arguments.done", "half a call"
            raise
        return from_last_event(events)

    failure = failure_of(lambda: streamed(read), faults=["disconnect"], max_rounds=1)
    [turn] = failure.example
    assert isinstance(turn, Disconnect)
    with pytest.raises(AssertionError, match="half a call"):
        run_pasted(failure, lambda: streamed(read))

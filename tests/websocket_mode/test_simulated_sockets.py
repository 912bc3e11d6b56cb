"""The simulated model, and the fuzzers, over a WebSocket."""

import asyncio
import json
from contextlib import suppress

import openai
import pytest
from every_tool import run_pasted
from loopback import DEAD_URL, outputs_for
from socket_apps import (
    async_chained_loop,
    chained_loop,
    create,
    ending_on,
    needs_socket_mode,
    question,
    respond,
    sdk,
)
from websockets.exceptions import ConnectionClosed, ConnectionClosedError, ConnectionClosedOK

from callsheet import (
    Call,
    Disconnect,
    FuzzFailure,
    HangUp,
    HttpError,
    Interrupt,
    LoopViolation,
    SocketLimit,
    fuzz_conversation,
    fuzz_loop,
    simulate,
)
from callsheet._transports.websocket import channel

pytestmark = needs_socket_mode

LOOKUP = Call("lookup", {"order": "A"})
client = sdk()


def test_an_unstored_chain_is_sound_on_one_socket():
    with simulate([LOOKUP, [LOOKUP, LOOKUP], "Shipped.", LOOKUP, "Late."]) as run:
        assert chained_loop(client) == "Shipped."
        assert asyncio.run(async_chained_loop()) == "Late."
    assert [each.connection for each in run.history.exchanges] == [1, 1, 1, 2, 2]
    assert run.findings == []


def over_a_new_socket(items, **fields):
    with client.responses.connect() as socket:
        socket.send(create(items, **fields))
        return ending_on(socket)


def test_an_unstored_chain_breaks_at_a_reconnect_with_the_apis_error():
    with pytest.raises(LoopViolation, match=r"unstored-reference.*on another WebSocket"), simulate([LOOKUP]):  # noqa: PT012
        first = over_a_new_socket(question(), store=False).response
        event = over_a_new_socket(outputs_for(first.output), store=False, previous_response_id=first.id)
    assert (event.type, event.status, event.error.code) == ("error", 400, "previous_response_not_found")


@pytest.mark.parametrize("store", [True, False])
def test_a_chain_survives_a_reconnect_if_it_is_stored_or_is_sent_again(store):
    with simulate([LOOKUP, "Shipped."]):
        first = over_a_new_socket(question(), store=store).response
        outputs = outputs_for(first.output)
        event = over_a_new_socket(outputs, store=store, previous_response_id=first.id)
        assert (event.type == "error") != store
        if not store:
            event = over_a_new_socket([*question(), first.output[0].to_dict(), *outputs], store=False)
    assert event.response.output_text == "Shipped."


def test_http_can_not_go_on_from_what_only_a_socket_has():
    with pytest.raises(LoopViolation, match="unstored-reference"), simulate(), client.responses.connect() as socket:  # noqa: PT012
        first = respond(socket, question(), store=False)
        client.responses.create(model="gpt-5.5", input="More.", previous_response_id=first.id)


@pytest.mark.parametrize(("lane", "survives"), [(None, False), ("fork", True)])
def test_a_refusal_evicts_its_parent_only_on_the_same_lane(lane, survives):
    with simulate(["One.", HttpError(429)], allow=["unanswered-call"]), client.responses.connect() as socket:
        first = respond(socket, question(), store=False)
        chained = create(question("B"), store=False, previous_response_id=first.id)
        socket.send(chained | {"stream_id": lane} if lane else chained)
        refusal = ending_on(socket)
        assert (refusal.status, refusal.error.code, refusal.stream_id) == (429, "rate_limit_exceeded", lane)
        socket.send(chained)
        assert (ending_on(socket).type == "response.completed") == survives
        respond(socket, question("B"), store=False)


def test_lanes_interleave_and_each_keeps_its_own_order():
    with simulate(["Left.", "Right.", "Left again."]), client.responses.connect() as socket:
        for lane in "lrl":
            socket.send(create(question(), stream_id=lane))
        seen = []
        while sum(event.type == "response.completed" for event in seen) < 3:
            seen.append(socket.recv())
    assert [event.stream_id for event in seen[:4]] == list("lrlr")
    left = [event for event in seen if event.stream_id == "l"]
    assert "".join(event.delta for event in left if event.type.endswith("text.delta")) == "Left.Left again."


@pytest.mark.parametrize(
    ("lanes", "code"),
    [(["a b"], "invalid_stream_id"), ([f"lane-{n}" for n in range(33)], "websocket_stream_limit_reached")],
)
def test_a_bad_lane_is_refused(lanes, code):
    with pytest.raises(LoopViolation, match="malformed-request"), simulate(), client.responses.connect() as socket:  # noqa: PT012
        for lane in [*lanes[:-1], *lanes[:-1][:1]]:
            respond(socket, question(), stream_id=lane)
        socket.send(create(question(), stream_id=lanes[-1]))
        event = ending_on(socket)
    assert event.error.code == code


def test_a_warm_up_takes_no_turn_of_the_script_and_can_be_built_on():
    with simulate(["Warm."]), client.responses.connect() as socket:
        warm = respond(socket, question(), store=False, generate=False)
        assert warm.output == []
        assert respond(socket, question("B"), store=False, previous_response_id=warm.id).output_text == "Warm."


def test_steering_always_comes_too_late():
    with simulate(["Long."]), client.responses.connect() as socket:
        first = respond(socket, question())
        socket.send({"type": "response.steer", "previous_response_id": first.id, "input": "Shorter."})
        event = socket.recv()
    validated = type(event).model_validate(event.to_dict())
    assert (validated.type, validated.error.code) == ("response.steer.failed", "response_already_completed")


@pytest.mark.parametrize(
    ("message", "why"), [("Hello", "is not a JSON object"), ('{"type": "session.update"}', "no message of the type")]
)
def test_any_other_message_is_refused_by_name(message, why):
    with pytest.raises(AssertionError, match=why), simulate(), client.responses.connect() as socket:
        socket.send_raw(message)


def test_a_socket_closes_within_a_response():
    seen = []
    with simulate([Disconnect("Hello.", after=3)]), client.responses.connect() as socket:
        socket.send(create(question()))
        with pytest.raises(ConnectionClosedError):
            seen.extend(socket)
    assert len(seen) == 3


def test_a_socket_closes_between_responses():
    with simulate([[LOOKUP, HangUp()]]), client.responses.connect() as socket:
        first = respond(socket, question())
        with pytest.raises(ConnectionClosedOK):
            respond(socket, outputs_for(first.output), previous_response_id=first.id)


def test_a_socket_reaches_its_limit():
    with simulate([SocketLimit()]), client.responses.connect() as socket:
        socket.send(create(question()))
        [event] = list(socket)
    assert event.error.code == "websocket_connection_limit_reached"


def test_the_faults_of_a_socket_pass_http_by():
    with simulate([SocketLimit(), ["Hello.", HangUp()]]) as run:
        assert client.responses.create(model="gpt-5.5", input="Hi").output_text == "Hello."
    [finding] = run.findings
    assert "a WebSocket" in str(finding)


def test_the_rest_of_an_interrupted_response_still_comes():
    with (
        simulate([Interrupt("The first answer.", after=2), "The second."]) as run,
        client.responses.connect() as socket,
    ):
        assert run.say(lambda text: respond(socket, question(text)), "One.") is None
        assert run.say(lambda text: respond(socket, question(text)), "Two.").output_text == "The first answer."


def test_a_call_that_the_app_never_read_is_not_held_against_it():
    with simulate([LOOKUP]), client.responses.connect() as socket:
        socket.send(create(question()))
        assert socket.recv().type == "response.created"
    with pytest.raises(LoopViolation, match="unanswered-call"), simulate([LOOKUP]):
        over_a_new_socket(question())


def test_an_app_that_waits_on_after_an_error_is_told_so(monkeypatch):
    monkeypatch.setattr(channel, "IDLE_SECONDS", 0.2)
    with pytest.raises(AssertionError, match="waited for another event on its WebSocket after `error`"):  # noqa: PT012
        with simulate([HttpError(500)]), client.responses.connect() as socket:
            socket.send(create(question()))
            next(event for event in socket if event.type == "response.completed")


def only_the_first_call():
    return chained_loop(client, answered=slice(1))


@pytest.mark.slow
def test_a_loop_that_answers_only_its_first_call_is_found():
    with pytest.raises(FuzzFailure, match="missing-tool-output") as caught:
        fuzz_loop(only_the_first_call)
    with pytest.raises(LoopViolation, match="missing-tool-output"):
        run_pasted(caught.value, only_the_first_call)


class Chat:
    """Keeps its socket and its history. With `recovers`, it sends that history again whenever a chain may be lost."""

    def __init__(self, recovers=True):
        self.recovers = recovers
        self.socket, self.last_id, self.history = None, None, []

    def say(self, text):
        history, new = list(self.history), question(text)
        try:
            for _ in range(20):
                history += new
                reply = self.respond(history, new)
                history += [item.to_dict() for item in reply.output]
                if not (new := outputs_for(reply.output)):
                    self.history = history
                    return reply.output_text
            raise RuntimeError("too many rounds")
        except BaseException:
            self.reset()
            self.last_id = None
            raise

    def respond(self, history, new):
        for _ in range(2):
            self.socket = self.socket or client.responses.connect().enter()
            with suppress(ConnectionClosed, RuntimeError):
                fields = {"previous_response_id": self.last_id} if self.last_id else {}
                reply = respond(self.socket, new if self.last_id else history, store=False, **fields)
                self.last_id = reply.id
                return reply
            self.reset()
        raise RuntimeError("the model is unavailable")

    def reset(self):
        if self.socket:
            self.socket.close()
        self.socket = None
        if self.recovers:
            self.last_id = None


OF_THE_SERVER = ["hang-up", "socket-limit", "disconnect", "rate-limit", "failed", "expired", "context-overflow"]


@pytest.mark.slow
@pytest.mark.parametrize("app", [lambda: chained_loop(client), lambda: Chat().say("A")], ids=["gives up", "recovers"])
def test_a_sound_loop_passes_under_the_faults_of_the_server(app):
    reach = fuzz_loop(app, faults=OF_THE_SERVER, raises=(), max_examples=10, max_rounds=2)
    assert "never played" not in str(reach)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["hang-up", "socket-limit", "disconnect"])
def test_a_chain_that_is_carried_over_a_reconnect_is_found(fault):
    with pytest.raises(FuzzFailure, match=r"(?s)unstored-reference.*another WebSocket") as caught:
        fuzz_loop(lambda: Chat(recovers=False).say("A"), faults=[fault], max_examples=0, max_rounds=2)
    assert {"hang-up": "HangUp()", "socket-limit": "SocketLimit()", "disconnect": "Disconnect("}[fault] in str(
        caught.value
    )


@pytest.mark.slow
def test_a_sound_chat_passes():
    faults = [*OF_THE_SERVER, "interrupt", "tool-error"]
    assert fuzz_conversation(lambda: Chat().say, faults=faults, max_examples=5, max_rounds=2).calls["lookup"] > 0


@pytest.mark.slow
def test_a_socket_may_be_kept_from_one_example_to_the_next():
    sockets = []

    async def app():
        if not sockets:
            sockets.append(await openai.AsyncOpenAI(base_url=DEAD_URL).responses.connect().enter())
        items = question()
        for _ in range(20):
            await sockets[0].send(create(items))
            while (event := json.loads(await sockets[0].recv_bytes()))["type"] != "response.completed":
                pass
            calls = [item for item in event["response"]["output"] if item["type"] == "function_call"]
            if not calls:
                return
            outputs = [{"type": "function_call_output", "call_id": each["call_id"], "output": "{}"} for each in calls]
            items = [*items, *event["response"]["output"], *outputs]

    assert fuzz_loop(app, max_examples=0, max_rounds=1).runs > 10


@pytest.mark.slow
def test_an_app_may_give_up_for_one_lane_though_another_has_gone_on():
    def app():
        with client.responses.connect() as socket:
            for lane in "lr":
                socket.send(create(question(), stream_id=lane, tools=[]))
            if "error" in [ending_on(socket).type for _ in "lr"]:
                raise RuntimeError("a lane failed")

    with simulate([HttpError(429), "Fine."]) as run:
        assert run.say(app) is None


@pytest.mark.slow
def test_a_fuzzer_stops_at_an_app_that_waits_on(monkeypatch):
    monkeypatch.setattr(channel, "IDLE_SECONDS", 0.1)
    runs = []

    def app():
        runs.append(None)
        with client.responses.connect() as socket:
            socket.send(create(question()))
            next(event for event in socket if event.type == "response.completed")

    with pytest.raises(FuzzFailure, match="nothing more to send"):
        fuzz_loop(app, faults=["rate-limit", "failed"], allow=["unanswered-call"], max_rounds=1, max_examples=1000)
    assert len(runs) < 200

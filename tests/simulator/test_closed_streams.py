"""A stream that the app doesn't read to its end leaves what the real server keeps."""

import asyncio
import json
import urllib.request
from contextlib import suppress

import aiohttp
import openai
import pytest
import requests
from gallery import client, create

from callsheet import Call, Disconnect, LoopViolation, Reasoning, simulate
from callsheet._exchange import Reply
from callsheet._relay.playhead import Playhead

LOOKUP = Call("lookup", {"order": "A"})
SCRIPT = [[Reasoning(), LOOKUP]]
CHAT = {"extra_body": {"conversation": "conv_1"}}
NEVER_MIND = {"role": "user", "content": "Never mind."}
ADDED, DONE, COMPLETED = "response.output_item.added", "response.output_item.done", "response.completed"
URL = f"{client.base_url}responses"
TOOLS = [{"type": "function", "name": "lookup", "parameters": {"type": "object"}, "strict": False}]
BODY = {"model": "m", "input": "Hi", "tools": TOOLS, "stream": True, "conversation": "conv_1"}


def output(call_id):
    return {"type": "function_call_output", "call_id": call_id, "output": "{}"}


def read_until(events, kind):
    """Reads up to the call's event of this kind, or to the response's. Gives the call's call_id."""
    call_id = None
    for event in events:
        event = event if isinstance(event, dict) else event.to_dict(warnings=False)
        call_id = call_id or event.get("item", {}).get("call_id")
        if call_id and event["type"] == kind:
            return call_id
    raise AssertionError(f"no {kind} came")


def parsed(lines):
    return (json.loads(line[5:]) for line in lines if line[:5] in ("data:", b"data:"))


def with_create(kind):
    with create("Hi", stream=True, **CHAT) as stream:
        return read_until(stream, kind)


def with_helper(kind):
    with client.responses.stream(model="m", input="Hi", tools=TOOLS, **CHAT) as stream:
        return read_until(stream, kind)


def with_raw_lines(kind):
    with client.responses.with_streaming_response.create(
        model="m", input="Hi", tools=TOOLS, stream=True, **CHAT
    ) as raw:
        return read_until(parsed(raw.iter_lines()), kind)


def with_async(kind):
    async def main():
        async with openai.AsyncOpenAI(base_url=client.base_url, api_key="unused") as other:
            async with await other.responses.create(model="m", input="Hi", tools=TOOLS, stream=True, **CHAT) as stream:
                return await read_until_async((event.to_dict() async for event in stream), kind)

    return asyncio.run(main())


async def read_until_async(events, kind):
    seen = []
    async for event in events:
        seen.append(event)
        with suppress(AssertionError):
            return read_until(seen, kind)
    return None


def with_requests(kind):
    with requests.post(URL, json=BODY, stream=True) as response:
        return read_until(parsed(response.iter_lines(chunk_size=2**16)), kind)


def with_urllib(kind):
    with urllib.request.urlopen(URL, json.dumps(BODY).encode()) as response:
        return read_until(parsed(response), kind)


def with_aiohttp(kind):
    async def main():
        async with aiohttp.ClientSession() as session, session.post(URL, json=BODY) as response:
            chunks = response.content.iter_any()
            return await read_until_async((e async for chunk in chunks for e in parsed(chunk.splitlines())), kind)

    return asyncio.run(main())


def failures(app, script=SCRIPT):
    """The rules that a simulation of the app fails by."""
    try:
        with simulate(script):
            app()
    except LoopViolation as violation:
        return [finding.rule for finding in violation.findings]
    return []


def outcomes(read):
    """Of an app that answers the call, of one that goes on without, and of one that stops."""
    return (
        failures(lambda: create([output(read()), NEVER_MIND], **CHAT)),
        failures(lambda: (read(), create([NEVER_MIND], **CHAT))),
        failures(read),
    )


DROPPED = (["unknown-call-id"], [], [])
UNKNOWN = ([], [], [])
WHOLE = ([], ["missing-tool-output"], ["unanswered-call"])


@pytest.mark.parametrize("read", [with_create, with_helper, with_raw_lines, with_async])
@pytest.mark.parametrize(("kind", "expected"), [(ADDED, DROPPED), (DONE, UNKNOWN), (COMPLETED, WHOLE)])
def test_what_is_owed_depends_on_where_the_stream_was_closed(read, kind, expected):
    assert outcomes(lambda: read(kind)) == expected


@pytest.mark.parametrize("read", [with_requests, with_urllib, with_aiohttp])
@pytest.mark.parametrize(("kind", "expected"), [(ADDED, UNKNOWN), (DONE, UNKNOWN), (COMPLETED, WHOLE)])
def test_other_clients_are_blamed_only_for_a_stream_that_they_finished(read, kind, expected):
    assert outcomes(lambda: read(kind)) == expected


def test_a_body_that_is_taken_whole_is_a_whole_response():
    assert outcomes(lambda: read_until(parsed(requests.post(URL, json=BODY).text.splitlines()), ADDED)) == WHOLE


def test_aiohttp_can_read_past_the_last_event():
    async def main():
        async with aiohttp.ClientSession() as session, session.post(URL, json=BODY) as response:
            return read_until(parsed((await response.read()).splitlines()), COMPLETED)

    assert outcomes(lambda: asyncio.run(main())) == WHOLE


def test_aiohttp_hears_that_a_stream_was_cut():
    async def main():
        async with aiohttp.ClientSession() as session, session.post(URL, json=BODY) as response:
            await response.read()

    with simulate([Disconnect(after=2)]), pytest.raises(aiohttp.ClientPayloadError):
        asyncio.run(main())


def test_a_stream_that_is_left_open_may_yet_finish():
    left_open = []

    def read():
        left_open.append(create("Hi", stream=True, **CHAT))
        return read_until(left_open[-1], ADDED)

    assert outcomes(read) == UNKNOWN


def test_a_background_response_outlives_its_stream():
    def read():
        with create("Hi", stream=True, extra_body={"conversation": "conv_1", "background": True}) as stream:
            return read_until(stream, ADDED)

    assert outcomes(read) == UNKNOWN


@pytest.mark.parametrize("closes", [True, False])
def test_a_call_is_owed_once_a_poll_shows_it(closes):
    streams = []

    def app():
        streams.append(create("Hi", stream=True, extra_body={"background": True}))
        response_id = next(streams[0]).response.id
        if closes:
            streams[0].close()
        while client.responses.retrieve(response_id).status != "completed":
            pass

    assert failures(app) == ["unanswered-call"]


@pytest.mark.parametrize(("kind", "expected"), [(ADDED, []), (COMPLETED, ["unanswered-call"])])
def test_a_resumed_stream_may_be_closed_too(kind, expected):
    def app():
        with create("Hi", stream=True, extra_body={"background": True}) as stream:
            response_id = next(stream).response.id
        with client.responses.with_streaming_response.retrieve(response_id, extra_query={"stream": "true"}) as raw:
            read_until(parsed(raw.iter_lines()), kind)

    assert failures(app) == expected


def test_the_message_says_that_the_call_was_cut():
    with pytest.raises(LoopViolation) as caught, simulate(SCRIPT) as run:
        create([output(with_create(ADDED))], **CHAT)
    assert run.history.exchanges[1].status == 400
    assert "turn 1  stream ended   inside lookup (call_" in str(caught.value)
    assert "Send no output for this one." in str(caught.value)
    assert "the app closed the stream" in str(caught.value)


@pytest.mark.parametrize(("kind", "types"), [(ADDED, ["reasoning"]), (DONE, ["reasoning", "function_call"])])
def test_the_history_holds_what_the_app_got(kind, types):
    with simulate([[Reasoning(), LOOKUP, Call("lookup", {"order": "B"})]]) as run:
        with_create(kind)
    response = run.history.exchanges[0].response
    assert (response["status"], [item["type"] for item in response["output"]]) == ("in_progress", types)
    assert len(run.history.calls) == len(types) - 1


@pytest.mark.parametrize("kind", [ADDED, DONE])
@pytest.mark.parametrize("answers", [True, False])
def test_a_chain_to_a_closed_stream_is_never_blamed(kind, answers):
    def app():
        with create("Hi", stream=True) as stream:
            response_id = next(stream).response.id
            call_id = read_until(stream, kind)
        create([output(call_id) if answers else NEVER_MIND], previous_response_id=response_id)

    assert failures(app) == []


def test_a_chain_to_a_stream_that_is_still_open_is_never_blamed():
    with simulate(SCRIPT) as run, create("Hi", stream=True) as stream:
        create([NEVER_MIND], previous_response_id=next(stream).response.id)
    assert [exchange.status for exchange in run.history.exchanges] == [200, 200]


def test_a_look_at_the_history_in_mid_stream_hides_no_later_fault():
    with suppress(LoopViolation), simulate([LOOKUP]) as run:
        stream = create("Hi", stream=True)
        assert run.history.calls == []
        [call] = list(stream)[-1].response.output
        create([call, call, output(call.call_id)])
    assert "duplicate-item" in [finding.rule for finding in run.findings]


def test_a_history_may_carry_the_items_that_were_done():
    def app():
        with create([NEVER_MIND], stream=True) as stream:
            reasoning = next(event.item for event in stream if event.type == DONE)
        create([NEVER_MIND, reasoning, NEVER_MIND])

    assert failures(app) == []


@pytest.mark.parametrize(
    ("second", "stop_at", "resends", "expected"),
    [
        (LOOKUP, ADDED, True, []),
        (LOOKUP, ADDED, False, ["missing-tool-output"]),
        ("Shipped.", "response.output_text.done", True, []),
        ("Shipped.", "response.output_text.done", False, []),
        (["One more.", LOOKUP], DONE, False, []),
    ],
)
def test_outputs_go_with_the_stream_that_carried_them(second, stop_at, resends, expected):
    def app():
        outputs = [output(with_create(COMPLETED))]
        with create(outputs, stream=True, **CHAT) as stream:
            next(event for event in stream if event.type == stop_at)
        create([*outputs, NEVER_MIND] if resends else [NEVER_MIND], **CHAT)

    assert failures(app, [LOOKUP, second]) == expected
    if expected:
        with pytest.raises(LoopViolation, match="turn 2 held this output, but"), simulate([LOOKUP, second]):
            app()


def test_stopping_a_text_leaves_the_conversation_checked():
    def app():
        with create("Hi", stream=True, **CHAT) as stream:
            next(stream)
        create([output("call_made_up")], **CHAT)

    assert failures(app, ["Hello."]) == ["unknown-call-id"]


@pytest.mark.parametrize("looks", [False, True], ids=["plain", "history-read-meanwhile"])
@pytest.mark.parametrize("answers", [True, False])
def test_a_handler_may_ask_the_model_while_the_stream_is_read(looks, answers):
    with suppress(LoopViolation), simulate([[LOOKUP, Call("lookup", {"order": "B"})], "Shipped."]) as run:
        outputs = []
        for event in create("Hi", stream=True, **CHAT):
            if event.type == DONE:
                outputs.append(output(event.item.call_id))
                if looks:
                    assert len(run.history.calls) == len(outputs)
                assert client.responses.create(model="m", input="Summarise.").output_text != "Shipped."
        assert create(outputs if answers else outputs[:1], **CHAT).output_text == "Shipped."
    assert [f.rule for f in run.findings if f.level != "advice"] == ([] if answers else ["missing-tool-output"])
    assert run.history.exchanges[-1].status == (200 if answers else 400)


def test_a_stream_that_is_read_after_a_later_request_is_whole():
    def app():
        stream = create("Hi", stream=True)
        create("Something else.")
        list(stream)

    assert failures(app) == ["unanswered-call"]


def test_a_stream_closed_before_it_broke_shows_no_error():
    with simulate([Disconnect()]) as run, create("Hi", stream=True) as stream:
        assert next(stream).type == "response.created"
    assert run.history.exchanges[0]._raw.reply.closed_early
    assert run.history.exchanges[0]._raw.reply.error is None


@pytest.mark.parametrize(
    ("kinds", "is_whole"),
    [(["response.created", "error", "response.failed"], True), (["response.created", DONE], False)],
    ids=["an-error-is-its-end", "a-break-is-yet-to-be-met"],
)
def test_a_stream_that_goes_wrong_after_the_second_event(kinds, is_whole):
    playhead = Playhead(Reply(200, events=tuple({"type": kind} for kind in kinds)))
    next(piece for piece in playhead.pieces() if kinds[1].encode() in piece)
    assert playhead.reply().closed_early is not is_whole

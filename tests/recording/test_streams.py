import asyncio
import gzip
import threading
from itertools import islice

import pytest
from loopback import KEY, Send, events, frames, message, response
from openai import AsyncOpenAI

from callsheet import CassetteMismatch, use_cassette

ROWS = events(response(1, [message("안녕하세요, this answer comes in several pieces.")]))


def stream(client):
    return client.responses.create(model="m", input="A", stream=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_reaches_the_app_as_it_arrives(cassette, server, client, is_async):
    seen_first = threading.Event()

    def held_back():
        yield from frames(ROWS[:1])
        if seen_first.wait(10):
            yield from frames(ROWS[1:])

    async def read():
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            return [seen_first.set() async for _ in await stream(client)]

    server.respond = lambda received: Send(held_back())
    with use_cassette(cassette, "record"):
        seen = asyncio.run(read()) if is_async else [seen_first.set() for _ in stream(client)]
    assert len(seen) == len(ROWS)


@pytest.mark.parametrize("cut", [False, True], ids=["ends-early", "connection-lost"])
def test_a_cut_stream_gives_the_same_events_and_the_same_error(cassette, server, client, cut):
    server.respond = lambda received: Send(iter([*frames(ROWS[:4]), b"event: response.outp"]), cut=cut)
    runs = []
    for mode in ("record", "replay"):
        seen = []
        with use_cassette(cassette, mode):
            try:
                seen.extend(event.to_dict() for event in stream(client))
            except Exception as error:
                seen.append(type(error))
        runs.append(seen)
    assert runs[0] == runs[1]
    assert runs[0][:4] == ROWS[:4]
    assert len(runs[0]) == 4 + cut


def test_a_stream_closed_early_is_stored_as_far_as_it_was_read(cassette, server, client):
    server.respond = lambda received: Send(iter([b"".join(frames(ROWS))]))
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode), stream(client) as events:
            assert [event.to_dict() for event in islice(events, 4)] == ROWS[:4]
    assert "response.completed" not in cassette.read_text(encoding="utf-8")
    with pytest.raises(CassetteMismatch, match="past the point where it closed it"), use_cassette(cassette):
        list(stream(client))


def test_a_stream_closed_at_its_last_event_is_whole(cassette, server, client):
    server.respond = lambda received: Send(frames(ROWS))
    with use_cassette(cassette, "record"), stream(client) as events:
        next(event for event in events if event.type == "response.completed")
    with use_cassette(cassette):
        assert [event.to_dict() for event in stream(client)] == ROWS


def test_a_compressed_stream_is_stored_as_events(cassette, server, client):
    packed = gzip.compress(b"".join(frames(ROWS)))
    server.respond = lambda received: Send(iter([packed]), headers={"content-encoding": "gzip"})
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert [event.to_dict() for event in stream(client)] == ROWS
    assert "안녕하세요" in cassette.read_text(encoding="utf-8")


@pytest.mark.parametrize("sent_first", [0, 2], ids=["before-the-reply", "mid-stream"])
@pytest.mark.slow
def test_a_request_that_the_app_cancels_is_cancelled_again(cassette, server, sent_first):
    over = threading.Event()

    def slow_body():
        yield from frames(ROWS[:sent_first])
        over.wait(10)

    server.respond = lambda received: Send(slow_body()) if sent_first or over.wait(10) else None

    async def app(patience):
        seen = []
        async with AsyncOpenAI(base_url=server.url, api_key=KEY) as client:
            with pytest.raises(TimeoutError):  # noqa: PT012
                async with asyncio.timeout(patience):
                    async for event in await stream(client):
                        seen.append(event.type)
        return seen

    with use_cassette(cassette, "record"):
        recorded = asyncio.run(app(1.5))
    over.set()
    with use_cassette(cassette):
        assert asyncio.run(app(0.5)) == recorded
    assert len(recorded) == sent_first

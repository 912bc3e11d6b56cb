"""Every kind of request body reaches the server whole, and a change in it is caught."""

import asyncio
import io
import json

import aiohttp
import httpx
import pytest
import requests
from loopback import Send, serving

from callsheet import CassetteMismatch, use_cassette


@pytest.fixture
def service():
    with serving(lambda received: b"ok") as service:
        yield service


def with_aiohttp(url, base_url=None, method="POST", **options):
    async def send():
        async with aiohttp.ClientSession(base_url) as session, session.request(method, url, **options) as response:
            return await response.read()

    return asyncio.run(send())


def form_with_file(content):
    form = aiohttp.FormData({"purpose": "notes"})
    form.add_field("file", io.BytesIO(content), filename="a.txt")
    return form


def multipart(content):
    writer = aiohttp.MultipartWriter("mixed")
    writer.append(content)
    return writer


async def generated(content):
    yield content


BODIES = {
    "aiohttp form": lambda url, content: with_aiohttp(url, data={"q": content.decode()}),
    "aiohttp form with a file": lambda url, content: with_aiohttp(url, data=form_with_file(content)),
    "aiohttp multipart": lambda url, content: with_aiohttp(url, data=multipart(content)),
    "aiohttp file": lambda url, content: with_aiohttp(url, data=io.BytesIO(content)),
    "aiohttp generator": lambda url, content: with_aiohttp(url, data=generated(content)),
    "aiohttp base URL": lambda url, content: with_aiohttp("/upload", url, data=content),
    "requests files": lambda url, content: requests.post(url, files={"file": ("a.txt", content)}).content,
    "requests file name": lambda url, content: requests.post(url, files={"file": (content.decode(), b"")}).content,
    "requests file": lambda url, content: requests.post(url, data=io.BytesIO(content)).content,
    "requests iterator": lambda url, content: requests.post(url, data=iter([content])).content,
    "httpx files": lambda url, content: httpx.post(url, files={"file": io.BytesIO(content)}).content,
    "httpx iterator": lambda url, content: httpx.post(url, content=iter([content])).content,
}


@pytest.mark.parametrize("send", BODIES.values(), ids=BODIES)
@pytest.mark.slow
def test_a_body_is_sent_whole_and_matched(cassette, service, send):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert send(service.origin, b"first-draft") == b"ok"
    [received] = service.received
    assert b"first-draft" in received.content
    with pytest.raises(CassetteMismatch, match="later-draft"), use_cassette(cassette):
        send(service.origin, b"later-draft")


def test_a_form_is_not_the_json_with_the_same_fields(cassette, service):
    with use_cassette(cassette, "record"):
        with_aiohttp(service.origin, json={"q": "a"})
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        with_aiohttp(service.origin, data={"q": "a"})


def test_aiohttp_keeps_the_body_through_a_307_and_gets_a_heads_length(cassette, service):
    async def length_of_head():
        async with aiohttp.ClientSession() as session, session.head(service.origin) as response:
            return response.content_length

    service.respond = lambda received: Send(b"", 307, {"location": "/"}) if received.path == "/old" else b"ok"
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert with_aiohttp(f"{service.origin}/old", data=generated(b"draft")) == b"ok"
            assert asyncio.run(length_of_head()) == 2
    assert [received.content for received in service.received] == [b"draft", b"draft", b""]


# What format 1 stored for each call. The last column gives the same call with another value.
FORMAT_1 = {
    "dict": ({"request": {"q": "a", "n": 1}}, lambda value: {"data": {"q": value, "n": 1}}),
    "pairs": ({"request": [["q", "a"], ["n", 1]]}, lambda value: {"data": [("q", value), ("n", 1)]}),
    "form": ({"request_text": "q=a"}, lambda value: {"data": aiohttp.FormData({"q": value})}),
    "file": (
        {"request_text": "q=a&file="},
        lambda value: {"data": aiohttp.FormData({"q": value, "file": io.BytesIO(b"any")})},
    ),
    "base URL": ({"url": "/search?q=a"}, lambda value: {"url": f"/search?q={value}", "base_url": "http://127.0.0.1:9"}),
}


@pytest.mark.parametrize(("stored", "options"), FORMAT_1.values(), ids=FORMAT_1)
def test_what_format_1_stored_for_aiohttp_still_replays(cassette, stored, options):
    exchange = {"exchange": 1, "method": "POST", "url": "http://127.0.0.1:9/", "status": 200, "response_text": "ok"}
    document = {"callsheet": 1, "recorded_at": "2026-01-01T00:00:00Z", "exchanges": [exchange | stored]}
    cassette.write_text(json.dumps(document))
    for mode in ("replay", "record"):
        with use_cassette(cassette, mode):
            assert with_aiohttp(**{"url": exchange["url"]} | options("a")) == b"ok"
    assert json.loads(cassette.read_text()) == document
    with pytest.raises(CassetteMismatch), use_cassette(cassette):
        with_aiohttp(**{"url": exchange["url"]} | options("b"))

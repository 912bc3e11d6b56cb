"""Where a library stops behaving as we expect, the test fails, nothing gets out and nothing false is stored."""

import asyncio
import http.client
import sys
import threading
import time

import aiohttp
import httplib2
import httpx
import openai
import pytest
import requests
import respx
import trustme
import vcr.cassette
from clients import CLIENTS
from loopback import KEY, loop, serving
from tornado.httpclient import AsyncHTTPClient

from callsheet import CassetteMismatch, simulate, use_cassette
from callsheet._transports.patching import installing, vcr_hooks
from callsheet._transports.patching.patches import Reusable

each_stubbed_client = pytest.mark.parametrize("name", ["requests", "urllib", "urllib3", "httplib2"])


@pytest.fixture(autouse=True)
def hooks_made_anew(monkeypatch):
    """They are otherwise made once, from the names that these tests change."""
    monkeypatch.setattr(installing, "_own", Reusable(installing._own_patches))
    monkeypatch.setattr(vcr_hooks, "_empty_cassette", vcr_hooks._empty_cassette.__wrapped__)
    monkeypatch.setattr(vcr_hooks, "_stub_classes", {})


@pytest.fixture
def service():
    with serving(lambda received: b"ok") as service:
        yield service


@each_stubbed_client
def test_a_live_reply_that_vcrpy_does_not_report_is_not_stored(cassette, service, name, monkeypatch):
    monkeypatch.setattr(vcr_hooks, "_on_response", lambda response: None)
    with pytest.raises(CassetteMismatch, match="did not report a live reply"), use_cassette(cassette, "record"):
        CLIENTS[name](service.origin)
    assert not cassette.exists()


@each_stubbed_client
def test_a_request_that_vcrpy_does_not_show_us_is_not_sent(cassette, service, name, monkeypatch):
    monkeypatch.setattr(vcr.cassette.Cassette, "can_play_response_for", lambda self, request: False)
    monkeypatch.setattr(vcr.cassette.Cassette, "filter_request", lambda self, request: request)
    with pytest.raises(CassetteMismatch, match="not sent"), use_cassette(cassette):
        CLIENTS[name](service.origin)
    assert service.received == []


@each_stubbed_client
def test_a_client_that_vcrpy_does_not_stub_is_refused(cassette, service, name, monkeypatch):
    monkeypatch.setattr(vcr_hooks, "SKIPPED_PATCHERS", (*vcr_hooks.SKIPPED_PATCHERS, "httplib", "urllib3", "httplib2"))
    with pytest.raises(CassetteMismatch, match="not sent"), use_cassette(cassette):
        CLIENTS[name](service.origin)
    assert service.received == []


def test_tornados_client_is_refused(cassette, service):
    async def fetch():
        await AsyncHTTPClient().fetch(service.origin)

    with pytest.raises(CassetteMismatch, match="not sent"), use_cassette(cassette):
        asyncio.run(fetch())
    assert service.received == []


def test_an_aiohttp_without_the_methods_that_we_wrap_is_refused(cassette, service, monkeypatch):
    monkeypatch.delattr(aiohttp.ClientResponse, "start")
    with pytest.raises(CassetteMismatch, match="can't intercept aiohttp"), use_cassette(cassette, "record"):
        CLIENTS["aiohttp"](service.origin)
    assert service.received == []


def test_a_respx_that_we_can_not_read_lets_nothing_past(cassette, service, monkeypatch):
    with respx.mock as router, monkeypatch.context() as patch:
        router.route().pass_through()
        patch.setattr(sys.modules["respx.mocks"], "HTTPCoreMocker", object())
        with pytest.raises(CassetteMismatch, match="no cassette yet"), use_cassette(cassette):
            httpx.get(service.origin)
    assert service.received == []


def test_without_the_sdks_private_retry_method_a_replay_only_waits(cassette, server, client, monkeypatch):
    healthy = server.respond
    server.respond = lambda received: healthy(received) if server.received[1:] else None
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(installing, "_RETRY_WAIT", "renamed")
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert "shipped" in loop(client)
    assert [wait > 0.1 for wait in waits] == [True, True]


@pytest.mark.skipif(openai.__version__ < "3", reason="this openai needs another package for aiohttp")
def test_without_the_sdks_private_aiohttp_transport_the_hook_beneath_it_replays(cassette, server, monkeypatch):
    async def ask():
        async with openai.AsyncOpenAI(
            base_url=server.url, api_key=KEY, http_client=openai.DefaultAioHttpClient()
        ) as sdk:
            return (await sdk.responses.create(model="m", input="A")).output_text

    monkeypatch.setattr(installing, "_TRANSPORTS", {})
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert asyncio.run(ask()) == "Answer: A"
    assert len(server.received) == 1


def test_a_block_outlives_the_thread_that_opened_the_first(tmp_path, service):
    first_is_open, second_is_open = threading.Event(), threading.Event()

    def hold_a_block():
        with use_cassette(tmp_path / "first.json", "record"):
            first_is_open.set()
            second_is_open.wait(10)

    thread = threading.Thread(target=hold_a_block)
    thread.start()
    first_is_open.wait(10)
    with use_cassette(tmp_path / "second.json", "record") as run:
        second_is_open.set()
        thread.join()
        assert [CLIENTS[name](service.origin) for name in ("requests", "urllib")] == [b"ok", b"ok"]
    assert [exchange.status for exchange in run.history.exchanges] == [200, 200]


def test_a_client_that_keeps_its_connection_serves_several_blocks_and_what_follows(cassette, service):
    shared = httplib2.Http()
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert shared.request(service.origin)[1] == b"ok"
            captured_class = http.client.HTTPConnection
    assert len(service.received) == 1
    assert shared.request(service.origin)[1] == b"ok"
    connection = captured_class("127.0.0.1", service.server_port)
    connection.request("GET", "/")
    assert connection.getresponse().read() == b"ok"


def test_a_tls_connection_is_reused_while_recording_and_never_opened_in_replay(cassette, service, tmp_path):
    authority, trusted = trustme.CA(), str(tmp_path / "authority.pem")
    authority.cert_pem.write_to_path(trusted)
    service.use_tls(authority)
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode), requests.Session() as session:
            assert [session.get(f"{service.origin}/{n}", verify=trusted).content for n in range(3)] == [b"ok"] * 3
        assert service.connections == 1


def test_vcrpys_stub_classes_are_made_once():
    stubs = []
    for _ in range(2):
        with simulate():
            stubs.append(http.client.HTTPConnection)
    assert stubs[0] is stubs[1] is not http.client.HTTPConnection


def test_without_vcrpys_private_method_a_stub_that_outlives_its_block_sends_nothing(cassette, service, monkeypatch):
    monkeypatch.setattr(vcr_hooks, "_MAKE_STUB_CLASS", "renamed")
    shared = httplib2.Http()
    with use_cassette(cassette, "record"):
        assert shared.request(service.origin)[1] == b"ok"
    with pytest.raises(RuntimeError, match="no active cassette"):
        shared.request(service.origin)
    assert len(service.received) == 1


def test_a_transport_that_was_mocked_since_the_last_block_gets_what_is_let_through(service, monkeypatch):
    with simulate(passthrough=["127.0.0.1"]):
        assert httpx.get(service.origin).text == "ok"
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda self, request: httpx.Response(200, text="mock"))
    with simulate(passthrough=["127.0.0.1"]):
        assert httpx.get(service.origin).text == "mock"

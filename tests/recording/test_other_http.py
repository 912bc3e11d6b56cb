"""A handler's own HTTP, what is left alone, and the patches themselves."""

import asyncio
import gzip
import http.client
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import aiohttp
import httpx
import pytest
import requests
import respx
import urllib3
import vcr
from clients import CLIENTS, each_client
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import DEAD_URL, Send, loop, serving

from callsheet import CassetteMismatch, use_cassette
from callsheet._relay.hosts import Hosts

ODD_JSON = b'{ "z": 1.50,\r\n"a": "\xed\x95\x9c" }'


@pytest.fixture
def service():
    def respond(received):
        if received.path == "/moved":
            return Send(b"", 303, {"location": "/json"})
        if received.path == "/packed" and "gzip" in received.headers.get("accept-encoding", ""):
            return Send(gzip.compress(ODD_JSON), headers={"content-encoding": "gzip"})
        return b"\xff\x00" if received.path == "/binary" else ODD_JSON

    with serving(respond) as service:
        yield service


@each_client
@pytest.mark.parametrize("path", ["/json", "/binary", "/packed", "/moved"])
@pytest.mark.slow
def test_a_handlers_http_replays_byte_for_byte(cassette, client, service, fetch, path):
    fetched = []
    for mode in ("record", "replay"):
        service.received.clear()
        with use_cassette(cassette, mode) as run:
            loop(client, handler=lambda order: str(fetched.append(fetch(service.origin + path))))
    assert fetched == [b"\xff\x00" if path == "/binary" else ODD_JSON] * 2
    assert service.received == []
    assert run.history.exchanges[1].request == {"q": 1}


@each_client
def test_a_changed_request_of_a_handler_fails_and_is_not_sent(cassette, service, fetch):
    with use_cassette(cassette, "record"):
        fetch(f"{service.origin}/json?city=Tokyo")
    with pytest.raises(CassetteMismatch, match=r"/json differs from the recording at \?city"), use_cassette(cassette):
        fetch(f"{service.origin}/json?city=Seoul")
    assert len(service.received) == 1


def test_the_host_of_a_handlers_request_counts(cassette, service):
    with use_cassette(cassette, "record"):
        httpx.get(f"{service.origin}/files")
    cassette.write_text(cassette.read_text(encoding="utf-8").replace("127.0.0.1", "other.invalid"), encoding="utf-8")
    with pytest.raises(CassetteMismatch, match="at the URL"), use_cassette(cassette):
        httpx.get(f"{service.origin}/files")


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("requests", requests.ConnectionError),
        ("urllib", urllib.error.URLError),
        ("httpx", httpx.ConnectError),
        ("aiohttp", aiohttp.ClientConnectionError),
    ],
)
def test_a_failed_connection_fails_again(cassette, name, error):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode) as run, pytest.raises(error):
            CLIENTS[name](DEAD_URL)
        assert [exchange.status for exchange in run.history.exchanges] == [None]


@pytest.mark.parametrize(("library", "error"), [(requests, requests.Timeout), (httpx, httpx.ReadTimeout)])
def test_a_timeout_replays_as_one(cassette, service, library, error):
    over = threading.Event()
    service.respond = lambda received: over.wait(10) and None
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode), pytest.raises(error, match="timed out"):
            library.get(service.origin, timeout=0.1)
    over.set()


def test_a_service_whose_path_ends_like_the_apis_is_not_the_model(cassette, service):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert httpx.get(f"{service.origin}/forms/A/responses").content == ODD_JSON
    with pytest.raises(CassetteMismatch, match="at the URL"), use_cassette(cassette):
        httpx.get(f"{service.origin}/forms/B/responses")


@each_client
@pytest.mark.parametrize("mode", ["replay", "record"])
def test_passthrough_hosts_are_left_alone(cassette, service, fetch, mode):
    with use_cassette(cassette, mode, passthrough=[f"127.0.0.1:{service.server_port}"]) as run:
        assert fetch(f"{service.origin}/json") == ODD_JSON
    assert (len(run.history.exchanges), cassette.exists()) == (0, False)


def test_passthrough_of_another_port_lets_nothing_out(cassette, service):
    with pytest.raises(CassetteMismatch), use_cassette(cassette, passthrough=["127.0.0.1:9", "*.invalid"]):
        httpx.get(service.origin)
    assert service.received == []


def test_in_process_transports_and_respx_are_left_alone(cassette):
    def wsgi(environ, start_response):
        start_response("200 OK", [])
        return [b"wsgi"]

    async def asgi(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"asgi"})

    with use_cassette(cassette), respx.mock as router:
        router.get(DEAD_URL).respond(text="respx")
        replies = [
            httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text="mock"))).get(DEAD_URL),
            httpx.Client(transport=httpx.WSGITransport(wsgi)).get(DEAD_URL),
            asyncio.run(httpx.AsyncClient(transport=httpx.ASGITransport(asgi)).get(DEAD_URL)),
            httpx.get(DEAD_URL),
        ]
    assert [reply.text for reply in replies] == ["mock", "wsgi", "asgi", "respx"]


def test_a_connection_class_imported_beforehand_does_not_get_out(cassette, service):
    with pytest.raises(CassetteMismatch, match="can't intercept"), use_cassette(cassette):
        HTTPConnection("127.0.0.1", service.server_port).request("GET", "/")
    assert service.received == []


@pytest.mark.slow
def test_building_a_connection_does_not_lift_the_patches_for_other_threads(cassette, service):
    def fetch(number):
        return CLIENTS[("requests", "urllib", "httpx")[number % 3]](f"{service.origin}/json?n={number}")

    for mode in ("record", "replay"):
        with use_cassette(cassette, mode) as run, ThreadPoolExecutor(12) as pool:
            assert set(pool.map(fetch, range(36))) == {ODD_JSON}
        assert len(run.history.exchanges) == len(service.received) == 36


@pytest.mark.parametrize("name", ["requests", "urllib", "httplib2"])
def test_https_is_replayed_without_a_connection(cassette, service, name):
    with use_cassette(cassette, "record"):
        CLIENTS[name](f"{service.origin}/json")
    with use_cassette(cassette):
        assert CLIENTS[name]("https://127.0.0.1:9/json") == ODD_JSON


def patched_things():
    owners = [httpx.HTTPTransport, httpx.AsyncHTTPTransport, http.client, HTTPConnection, http.client.HTTPSConnection]
    owners += [urllib3.HTTPConnectionPool, urllib3.connection, aiohttp.ClientSession, vcr.patch]
    return [dict(vars(owner)) for owner in owners]


@pytest.mark.parametrize("failure", ["miss", "app", "interrupt", "unreadable", "unwritable", "bad option"])
def test_every_patch_is_undone_after_any_failure(tmp_path, client, failure):
    before = patched_things()
    (tmp_path / "file").write_text("not a cassette")
    path = tmp_path / {"unreadable": "file", "unwritable": "file/cassette.json"}.get(failure, "new.json")
    allow = ["no-such-rule"] if failure == "bad option" else []
    errors = {"app": KeyError, "interrupt": KeyboardInterrupt}
    with (  # noqa: PT012
        pytest.raises((AssertionError, ValueError, *errors.values())),
        pytest.MonkeyPatch.context() as patch,
        use_cassette(path, "replay" if failure == "miss" else "record", allow=allow),
    ):
        patch.setattr("tempfile.tempdir", str(tmp_path))
        assert patched_things() != before
        loop(client)
        if failure in errors:
            raise errors[failure]
    assert patched_things() == before


def test_the_innermost_block_wins_on_any_thread(tmp_path, client):
    for mode in ("record", "replay"):
        with use_cassette(tmp_path / "outer.json", mode) as outer, ThreadPoolExecutor(1) as pool:
            loop(client, "before")
            with use_cassette(tmp_path / "inner.json", mode) as inner:
                pool.submit(loop, client, "inside").result()
            pool.submit(loop, client, "after").result()
        assert [call.arguments["order"] for call in outer.history.calls] == ["before", "after"]
        assert [call.arguments["order"] for call in inner.history.calls] == ["inside"]


def side_by_side(tmp_path, work):
    both_open = threading.Barrier(2, timeout=10)

    def in_own_block(name):
        with use_cassette(tmp_path / name, "record") as run:
            both_open.wait()
            try:
                work(name)
            finally:
                both_open.wait()
        return [call.arguments["order"] for call in run.history.calls]

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(in_own_block, "AB"))


def test_blocks_side_by_side_each_get_their_own_requests(tmp_path, client):
    assert side_by_side(tmp_path, lambda name: loop(client, name)) == [["A"], ["B"]]


def test_a_request_that_could_belong_to_either_block_is_refused(tmp_path, server, client):
    with pytest.raises(CassetteMismatch, match="side by side"), ThreadPoolExecutor(2) as pool:
        side_by_side(tmp_path, lambda name: pool.submit(loop, client, name).result())
    assert server.received == []


def test_inside_a_vcrpy_cassette_is_refused(tmp_path, cassette):
    with vcr.use_cassette(tmp_path / "v.yaml"), pytest.raises(RuntimeError, match="two recorders"):
        use_cassette(cassette).__enter__()


def test_examples_of_given_can_each_open_a_cassette_but_not_share_one(cassette, client):
    @settings(max_examples=2, deadline=None, database=None)
    @given(st.booleans())
    def each_example(app, _):
        app()

    def in_own_block():
        with use_cassette(cassette):
            loop(client)

    with use_cassette(cassette, "record"):
        loop(client)
    each_example(in_own_block)
    with pytest.raises(CassetteMismatch, match="@given"), use_cassette(cassette):
        each_example(lambda: loop(client))


async def undecoded_by_aiohttp(url):
    async with aiohttp.ClientSession(auto_decompress=False) as session, session.get(url) as response:
        return await response.read()


@pytest.mark.parametrize(
    "fetch",
    [
        lambda url: urllib.request.urlopen(urllib.request.Request(url, headers={"accept-encoding": "gzip"})).read(),
        lambda url: asyncio.run(undecoded_by_aiohttp(url)),
    ],
    ids=["urllib", "aiohttp"],
)
def test_an_app_that_decompresses_for_itself_gets_a_compressed_body(cassette, service, fetch):
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert gzip.decompress(fetch(f"{service.origin}/packed")) == ODD_JSON
    assert "1.50" in cassette.read_text(encoding="utf-8")


def test_a_header_that_is_not_ascii(cassette, service):
    name = 'attachment; filename="résumé.pdf"'
    service.respond = lambda received: Send(b"", headers={"content-disposition": name.encode().decode("latin-1")})
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            assert httpx.get(service.origin).headers["content-disposition"] == name


def test_a_pool_that_makes_its_own_connections_is_refused_or_left_alone(cassette, service):
    made = []

    class OwnPool(urllib3.HTTPConnectionPool):
        def _new_conn(self):
            made.append(1)
            assert len(made) < 10, "vcrpy goes on asking for a stub"
            return real_class(self.host, self.port)

    real_class, pool = urllib3.connection.HTTPConnection, OwnPool("127.0.0.1", service.server_port)
    with pytest.raises(CassetteMismatch, match="can't intercept"), use_cassette(cassette):
        pool.request("GET", "/")
    with use_cassette(cassette, passthrough=["127.0.0.1"]):
        assert pool.request("GET", "/").data == ODD_JSON


def test_a_host_in_passthrough_may_name_the_default_port():
    hosts = Hosts(["example.invalid:443"])
    urls = ["https://example.invalid/a", "wss://example.invalid/a", "http://example.invalid/a"]
    assert [url in hosts for url in urls] == [True, True, False]

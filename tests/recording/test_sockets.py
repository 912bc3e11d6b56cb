"""No request reaches a model's server unseen, and every other socket still works."""

import asyncio
import http.client
import socket
import ssl
import threading
from contextlib import suppress

import aiohttp
import anyio
import httpx
import pytest
import requests
import trustme
import websocket
import websockets.sync.client
import websockets.sync.server
import websockets.uri
from loopback import KEY, TOOL, loop, serving
from openai import OpenAI

from callsheet import Call, CassetteMismatch, simulate, use_cassette

# If a pytester run were the first to import it, pytester would forget it, and the patches would go on a stale copy.
with suppress(ImportError):
    import uvloop  # noqa: F401


@pytest.fixture(params=["replay", "record", "rerecord", "simulate"])
def block(request, cassette):
    return simulate() if request.param == "simulate" else use_cassette(cassette, request.param)


def address_of(server):
    return "127.0.0.1", server.server_port


def request_for(server, path="/v1/responses", headers=""):
    return f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{server.server_port}\r\n{headers}\r\n".encode()


def trusting(server):
    """Turns the server to TLS, and gives a context for its clients."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    server.use_tls(authority)
    return context


async def through_streams(server, content, context=None):
    reader, writer = await asyncio.open_connection(*address_of(server), ssl=context)
    try:
        writer.write(content)
        return await reader.readline()
    finally:
        writer.close()


def through_a_socket(server, content, context=None):
    with socket.create_connection(address_of(server)) as plain:
        with context.wrap_socket(plain, server_hostname="127.0.0.1") if context else plain as connection:
            connection.sendall(content)
            return connection.recv(100)


def through_a_file(server, content, context=None):
    with socket.create_connection(address_of(server)) as plain:
        connection = context.wrap_socket(plain, server_hostname="127.0.0.1") if context else plain
        with connection, connection.makefile("rwb", buffering=0) as file:
            file.write(content)
            return file.read(100)


async def through_anyio(server, content, context=None):
    async with await anyio.connect_tcp(
        *address_of(server), ssl_context=context, tls_standard_compatible=False
    ) as stream:
        await stream.send(content)
        return await stream.receive()


BARE_CLIENTS = {
    "anyio": lambda *args: asyncio.run(through_anyio(*args)),
    "socket": through_a_socket,
    "file": through_a_file,
    "asyncio": lambda *args: asyncio.run(through_streams(*args)),
}


@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT"])
def test_a_server_that_the_environment_names_is_not_even_connected_to(block, server, monkeypatch, variable):
    monkeypatch.setenv(variable, server.url.replace("127.0.0.1", "localhost"))
    named = f"connection to the model's server at 127.0.0.1:{server.server_port} came from a bare socket"
    with pytest.raises(AssertionError, match=named), block, suppress(Exception):
        socket.create_connection(address_of(server)).close()
    assert server.connections == 0


@pytest.mark.parametrize("host", ["api.openai.com", "team.openai.azure.com", "gateway.invalid"])
def test_a_remote_server_is_not_even_looked_up(block, monkeypatch, host):
    lookups = []
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.invalid/v1")
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *args: lookups.append(host))
    with pytest.raises(AssertionError, match=f"{host}:443"), block:  # noqa: PT012
        socket.getaddrinfo("database.invalid", 443)
        socket.getaddrinfo(host, 443)
    assert lookups == ["database.invalid"]


def test_an_async_client_that_goes_live_may_look_the_server_up(cassette, server, monkeypatch):
    url = server.url.replace("127.0.0.1", "model.invalid")
    real_lookup = socket.getaddrinfo
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *args, **kwargs: real_lookup("127.0.0.1", *args, **kwargs))

    async def ask():
        async with httpx.AsyncClient(trust_env=False) as client:
            return await client.post(f"{url}/responses", json={"model": "m", "input": "A"})

    with use_cassette(cassette, "record"):
        assert asyncio.run(ask()).status_code == 200


@pytest.mark.parametrize("send", BARE_CLIENTS.values(), ids=BARE_CLIENTS)
@pytest.mark.parametrize("is_tls", [False, True], ids=["http", "https"])
@pytest.mark.slow
def test_any_other_server_is_known_by_its_request(block, server, send, is_tls):
    context = trusting(server) if is_tls else None
    with pytest.raises(AssertionError, match=r"POST \S+/v1/responses came from a bare socket"), block:
        with suppress(Exception):
            send(server, request_for(server), context)
    assert server.received == []


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/openai/deployments/a/chat/completions?api-version=1", ""),
        ("/v1/embeddings", ""),
        ("/v1/files", f"Authorization: Bearer {KEY}\r\n"),
        ("/v1/messages", "Anthropic-Version: 2023-06-01\r\n"),
    ],
)
def test_so_are_the_other_endpoints(cassette, server, monkeypatch, path, headers):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(CassetteMismatch, match="bare socket") as caught, use_cassette(cassette):
        through_a_socket(server, request_for(server, path, headers))
    assert server.received == []
    assert KEY not in str(caught.value)


def test_a_tunnel_through_a_proxy_is_refused(cassette, server):
    with pytest.raises(CassetteMismatch, match=r"api\.openai\.com:443"), use_cassette(cassette):
        through_a_socket(server, b"CONNECT api.openai.com:443 HTTP/1.1\r\n\r\n")


def test_a_connection_that_was_opened_before_the_block_is_refused(block, server):
    with socket.create_connection(address_of(server)) as pooled:
        with pytest.raises(AssertionError, match="bare socket"), block:
            pooled.sendall(request_for(server))
        pooled.sendall(request_for(server, "/afterwards", "Content-Length: 13\r\n") + b'{"input":"A"}')
        pooled.recv(100)
    assert [received.path for received in server.received] == ["/afterwards"]


def test_so_is_one_of_http_client(block, server):
    pooled = http.client.HTTPConnection(*address_of(server))
    pooled.connect()
    with pytest.raises(AssertionError, match="can't intercept"), block:
        pooled.request("POST", "/v1/responses", b"{}")
    pooled.close()
    assert server.received == []


def test_a_pool_of_a_client_that_we_know_is_recorded_and_replayed(cassette, server):
    with requests.Session() as session:
        for mode in (None, "record", "replay"):
            with use_cassette(cassette, mode) if mode else suppress():  # noqa: B022
                assert session.post(f"{server.url}/responses", json={"model": "m", "input": "A"}).ok
    assert len(server.received) == 2


async def aiohttp_websocket(url):
    async with aiohttp.ClientSession() as session:
        await session.ws_connect(url)


def own_handshake(url):
    address, _, path = url.removeprefix("ws://").partition("/")
    with socket.create_connection(("127.0.0.1", int(address.partition(":")[2]))) as connection:
        connection.sendall(f"GET /{path} HTTP/1.1\r\nHost: {address}\r\nUpgrade: websocket\r\n\r\n".encode())
        connection.recv(100)


WEBSOCKETS = {
    "websockets": websockets.sync.client.connect,
    "websocket-client": websocket.create_connection,
    "aiohttp": lambda url: asyncio.run(aiohttp_websocket(url)),
    "any other": own_handshake,
}


@pytest.mark.parametrize("library", WEBSOCKETS)
@pytest.mark.parametrize("path", ["responses", "realtime?model=m", "realtime/translations", "live/sessions/a/fork"])
def test_any_other_websocket_to_the_model_is_refused(cassette, library, path):
    if (library, path) == ("websockets", "responses"):
        path = "realtime"  # The other is WebSocket mode, which is taken.
    with serving(lambda received: {}) as server:
        with pytest.raises(CassetteMismatch, match="WebSocket mode"), use_cassette(cassette), suppress(Exception):
            WEBSOCKETS[library](f"ws://127.0.0.1:{server.server_port}/v1/{path}")
        assert server.received == []
        assert library == "any other" or server.connections == 0


@pytest.mark.parametrize("library", WEBSOCKETS)
@pytest.mark.parametrize(("path", "passthrough"), [("realtime/v1/websocket", []), ("v1/responses", ["127.0.0.1"])])
def test_another_websocket_or_one_in_passthrough_connects(cassette, library, path, passthrough):
    with serving(lambda received: {}) as server, use_cassette(cassette, passthrough=passthrough):
        with suppress(Exception):  # Our server does not finish the handshake.
            WEBSOCKETS[library](f"ws://127.0.0.1:{server.server_port}/{path}")
        assert [received.path for received in server.received] == [f"/{path}"]


@pytest.mark.parametrize("library", WEBSOCKETS)
def test_a_handlers_own_websocket_is_refused_by_name_or_let_out(client, library):
    def run(**options):
        with simulate([Call("lookup", {"order": "A"})], allow=["unanswered-call"], **options):
            client.responses.create(model="m", input="Hi", tools=[TOOL])
            with suppress(Exception):
                WEBSOCKETS[library](address)

    with serving(lambda received: {}) as feed:
        address = f"ws://127.0.0.1:{feed.server_port}/prices"
        with pytest.raises(AssertionError, match=f"a WebSocket to {address} was refused"):
            run()
        assert feed.received == []
        run(passthrough=["127.0.0.1"])
        assert [received.path for received in feed.received] == ["/prices"]


def test_a_websocket_to_another_machine_is_refused_though_no_call_waits(block):
    with pytest.raises(AssertionError, match=r'passthrough=\["feed.invalid"\]'), block:
        websockets.uri.parse_uri("wss://feed.invalid/prices")  # The first step of a connection, which sends nothing.


@pytest.mark.parametrize("send", BARE_CLIENTS.values(), ids=BARE_CLIENTS)
def test_a_database_on_the_same_host_as_the_model_still_works(block, server, monkeypatch, send):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with serving(lambda received: {}) as database, block:
        assert send(database, request_for(database, "/v1/files")).startswith(b"HTTP/1.1 200")


def test_passthrough_lets_a_bare_socket_reach_the_model(cassette, monkeypatch):
    with serving(lambda received: {}) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        with use_cassette(cassette, passthrough=[server.origin]):
            assert through_a_socket(server, request_for(server)).startswith(b"HTTP/1.1 200")


def test_the_sdk_records_from_the_server_that_the_environment_names(cassette, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with use_cassette(cassette, "record"):
        assert "shipped" in loop(OpenAI(base_url=server.url, api_key=KEY))


WIDE_FIXTURE = """
    import os, socket, httpx, requests
    from urllib.parse import urlsplit

    @pytest.fixture(scope="module")
    def index():
        url = os.environ["OPENAI_BASE_URL"]
        socket.create_connection(("127.0.0.1", urlsplit(url).port)).close()  # Waits for the port.
        {}

    @pytest.mark.callsheet
    def test_search(index):
        pass
"""


@pytest.mark.parametrize(
    "request_",
    [
        'httpx.post(f"{url}/embeddings", json={"input": "A"})',
        'requests.post(f"{url}/rerank", json={"input": "A"})',
        'requests.post(url.replace("/v1", "/chat/completions"), json={"input": "A"})',
    ],
)
@pytest.mark.slow
def test_a_wide_fixtures_plain_request_to_the_model_is_recorded(project, server, request_):
    project.write(WIDE_FIXTURE.format(request_))
    project.run().assert_outcomes(errors=1)
    assert server.received == []
    for mode in ("record", "replay"):
        project.run(f"--callsheet={mode}").assert_outcomes(passed=1)
    assert len(server.received) == 1


def test_a_wide_fixtures_bare_socket_to_the_model_is_refused(project, server):
    send = r'socket.create_connection(("127.0.0.1", urlsplit(url).port)).send(b"POST /v1/responses HTTP/1.1\r\n\r\n")'
    project.write(WIDE_FIXTURE.format(send))
    result = project.run("--callsheet=record")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"E*POST http://127.0.0.1:{server.server_port}/v1/responses came from a bare socket*"])
    assert server.received == []


@pytest.mark.parametrize(
    "write",
    [
        lambda connection, content: connection.sendmsg([content]),
        lambda connection, content: connection.sendmsg(iter([content[:2], content[2:]])),
        lambda connection, content: connection.sendall(content.replace(b"\r", b"")),
        lambda connection, content: connection.sendall(b"\r\n" + content),
    ],
    ids=["sendmsg", "sendmsg of an iterator", "bare line feeds", "a blank line first"],
)
def test_other_ways_to_write_a_request(cassette, server, write):
    with socket.create_connection(address_of(server)) as connection:
        with pytest.raises(CassetteMismatch, match="bare socket"), use_cassette(cassette):
            write(connection, request_for(server))


def test_uvloop_does_not_connect_to_the_named_server(cassette, server, monkeypatch):
    async def connect():
        await asyncio.get_running_loop().create_connection(asyncio.Protocol, *address_of(server))

    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(CassetteMismatch, match="bare socket"), use_cassette(cassette):
        pytest.importorskip("uvloop").run(connect())
    assert server.connections == 0


@pytest.mark.parametrize("is_tls", [False, True], ids=["http", "https"])
@pytest.mark.parametrize("opened", ["before", "inside"])
@pytest.mark.parametrize("method", ["write", "writelines"])
def test_a_uvloop_transport_is_known_by_its_request(cassette, server, method, opened, is_tls):
    context = trusting(server) if is_tls else None

    async def connect():
        _, writer = await asyncio.open_connection(*address_of(server), ssl=context)
        return writer

    async def app():
        earlier = await connect()
        with pytest.raises(CassetteMismatch, match=f"POST {server.url}/responses came from a bare socket"):  # noqa: PT012
            with use_cassette(cassette), suppress(Exception):
                later = await connect()
                transport = (earlier if opened == "before" else later).transport
                content = request_for(server)
                getattr(transport, method)(content if method == "write" else iter([content[:2], content[2:]]))
        for writer in (earlier, later):
            writer.transport.abort()

    pytest.importorskip("uvloop").run(app())
    assert server.received == []


def test_a_uvloop_transport_to_a_database_works_and_is_put_back(cassette):
    uvloop = pytest.importorskip("uvloop")
    real_write = uvloop.loop.TCPTransport.write

    async def query(database):
        reader, writer = await asyncio.open_connection(*address_of(database))
        writer.transport.writelines(bytes([byte]) for byte in request_for(database, "/rows"))
        status_line = await reader.readline()
        writer.close()
        return status_line

    with serving(lambda received: {}) as database, use_cassette(cassette):
        assert uvloop.run(query(database)).startswith(b"HTTP/1.1 200")
    assert uvloop.loop.TCPTransport.write is real_write


def in_pieces(content, size):
    return [content[start : start + size] for start in range(0, len(content), size)]


@pytest.mark.parametrize("size", [1, 3, 10, 30])
@pytest.mark.parametrize(("path", "headers"), [("/v1/responses", ""), ("/v1/files", f"Api-Key: {KEY}\r\n")])
@pytest.mark.parametrize("earlier_body", [None, "", "ALLDONE"])
def test_a_request_that_is_written_in_pieces_is_refused(cassette, monkeypatch, size, path, headers, earlier_body):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(lambda received: {}) as server, socket.create_connection(address_of(server)) as connection:
        content = request_for(server, path, headers)
        if earlier_body is not None:
            content = request_for(server, "/rows", f"Content-Length: {len(earlier_body)}\r\n") + (
                earlier_body.encode() + content
            )
        with pytest.raises(CassetteMismatch, match=f"{path} came from a bare socket"), use_cassette(cassette):  # noqa: PT012
            for piece in in_pieces(content, size):
                connection.sendall(piece)
        assert path not in [received.path for received in server.received]


def test_a_request_behind_another_in_one_write_is_refused(cassette, server):
    first = request_for(server, "/rows", "Content-Length: 20000\r\n") + b"x" * 20000
    with pytest.raises(CassetteMismatch, match="/v1/responses came from a bare socket"), use_cassette(cassette):
        through_a_socket(server, first + request_for(server))
    assert server.received == []


@pytest.mark.parametrize("size", [7, 1000])
@pytest.mark.parametrize(
    "content",
    [
        b"GET responses\r\nSET log 'POST /v1/responses HTTP/1.1'\r\n",
        b"PUT /log HTTP/1.1\r\nContent-Length: 31\r\n\r\nPOST /v1/responses HTTP/1.1\r\n\r\n",
    ],
    ids=["a command", "a body"],
)
def test_a_database_may_be_sent_the_text_of_a_request(cassette, content, size):
    ours, theirs = socket.socketpair()
    with ours, theirs, use_cassette(cassette):
        for piece in in_pieces(content, size):
            ours.sendall(piece)
        assert theirs.recv(1000) == content


@pytest.mark.parametrize("path", ["v1/responses", "feed"])
def test_a_websocket_that_was_opened_before_the_block(cassette, path):
    with websockets.sync.server.serve(lambda peer: peer.send(peer.recv()), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with websockets.sync.client.connect(f"ws://127.0.0.1:{server.socket.getsockname()[1]}/{path}") as connection:
            with suppress(CassetteMismatch), use_cassette(cassette):
                connection.send("inside")
            if path != "feed":
                connection.send("afterwards")
            assert connection.recv(10) == ("inside" if path == "feed" else "afterwards")


def test_a_request_that_was_begun_in_an_earlier_block_is_forgotten():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        with simulate():
            ours.sendall(b"POST /v1/resp")
        with simulate():
            ours.sendall(b"onses HTTP/1.1\r\nHost: 127.0.0.1:9\r\n\r\n")
        assert theirs.recv(100).startswith(b"POST /v1/responses HTTP/1.1")

"""HTTP on a connection that a client kept from before the fuzzer. The server is the test's own."""

import asyncio
import socket
import ssl
import sys
import traceback

import aiohttp
import httpx
import pytest
import requests
import trustme
from fuzzing_tools import NO_ARGUMENTS, failure_of, headline
from loopback import serving

from callsheet import FuzzFailure, afuzz_handler, fuzz_handler, fuzz_loop
from callsheet._guard import effects

PERMITTED = {"effects": ["network:127.0.0.1"], "max_examples": 0}


@pytest.fixture(params=["http", "https"])
def shop(request, tmp_path):
    with serving(lambda received: {}) as server:
        authority = trustme.CA()
        server.certificate = str(tmp_path / "authority.pem")
        authority.cert_pem.write_to_path(server.certificate)
        server.context = ssl.create_default_context(cafile=server.certificate)
        if request.param == "https":
            server.use_tls(authority)
        yield server


def was_refused(failure, shop):
    is_named = f"tried to send an HTTP request to '127.0.0.1:{shop.server_port}'" in headline(failure)
    has_users_line = traceback.extract_tb(failure.__cause__.__traceback__)[-1].filename == __file__
    return is_named and has_users_line and "DELETE" not in {received.method for received in shop.received}


@pytest.mark.parametrize("library", ["httpx", "requests"])
def test_a_request_on_an_open_connection_is_refused_unless_its_host_is_permitted(shop, library):
    client = httpx.Client(verify=shop.context) if library == "httpx" else requests.Session()
    options = {} if library == "httpx" else {"verify": shop.certificate}
    with client:
        client.get(shop.origin, **options)
        fuzz_handler(NO_ARGUMENTS, lambda: client.get(shop.origin, **options).text, **PERMITTED)
        assert was_refused(failure_of(NO_ARGUMENTS, lambda: client.delete(shop.origin, **options).text), shop)
    assert shop.connections == 1


@pytest.mark.parametrize("library", ["httpx", "aiohttp"])
def test_so_is_an_async_one(shop, library):
    async def test():
        client = httpx.AsyncClient(verify=shop.context) if library == "httpx" else aiohttp.ClientSession()

        async def send(method="GET"):
            if library == "httpx":
                return (await client.request(method, shop.origin)).text
            return await (await client.request(method, shop.origin, ssl=shop.context)).text()

        async with client:
            await send()
            await afuzz_handler(NO_ARGUMENTS, send, **PERMITTED)
            with pytest.raises(FuzzFailure) as caught:
                await afuzz_handler(NO_ARGUMENTS, lambda: send("DELETE"))
        return caught.value

    assert was_refused(asyncio.run(test()), shop)
    assert shop.connections == 1


def test_so_is_one_in_a_loop(shop):
    with httpx.Client(verify=shop.context) as client:
        client.get(shop.origin)
        with pytest.raises(FuzzFailure) as caught:
            fuzz_loop(lambda: client.delete(shop.origin))
    assert was_refused(caught.value, shop)


@pytest.mark.skipif(not hasattr(socket.socket, "sendmsg"), reason="Windows has no sendmsg")
def test_so_is_one_that_is_written_in_pieces():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as shop:
        with pytest.raises(FuzzFailure, match="tried to"):
            fuzz_handler(NO_ARGUMENTS, lambda: shop.sendmsg([b"POST ", b"/pay HTTP/1.1\r\nHost: shop\r\n\r\n"]))


def test_another_protocol_on_an_open_connection_is_left_alone():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as database:
        fuzz_handler(NO_ARGUMENTS, lambda: database.sendall(b"GET key\r\n"), max_examples=0)
        with server.accept()[0] as received:
            assert received.recv(9) == b"GET key\r\n"


def test_after_a_fuzzer_no_code_of_the_guards_runs(monkeypatch):
    events, sendall = [], socket.socket.sendall
    monkeypatch.setattr(effects, "_on_event", lambda event, args, caller: events.append(args[0]))
    fuzz_handler(NO_ARGUMENTS, lambda: sys.audit("open", "test.during"), max_examples=0)
    sys.audit("open", "test.after")
    assert "test.during" in events
    assert "test.after" not in events
    assert socket.socket.sendall is sendall

"""Each client gives the app the same error, with the same text, in replay as while recording."""

import asyncio
import json
import socket
import threading
import urllib.request

import aiohttp
import httplib2
import httpx
import pytest
import requests
import trustme
import urllib3
from loopback import DEAD_URL, Send, serving

from callsheet import use_cassette

SECRET = "s3cr3t-9f8e7d6c5b4a"


async def with_aiohttp(url, timeout, **options):
    limits = aiohttp.ClientTimeout(sock_read=timeout)
    async with aiohttp.ClientSession(timeout=limits, raise_for_status=True) as session:
        return await (await session.post(url, **options)).read()


CLIENTS = {
    "requests": lambda url, timeout: requests.post(url, timeout=timeout).raise_for_status(),
    "urllib": lambda url, timeout: urllib.request.urlopen(url, b"", timeout).read(),
    "urllib3": lambda url, timeout: urllib3.PoolManager(retries=0).request("POST", url, timeout=timeout).reason,
    "httpx": lambda url, timeout: httpx.post(url, timeout=timeout).raise_for_status(),
    "aiohttp": lambda url, timeout: asyncio.run(with_aiohttp(url, timeout)),
    "httplib2": lambda url, timeout: httplib2.Http(timeout=timeout).request(url, "POST")[0].reason,
}


@pytest.fixture
def url_for(monkeypatch):
    """Gives a URL at which a request fails in the named way."""
    is_over = threading.Event()
    real_lookup = socket.getaddrinfo

    def look_up(host, *args, **kwargs):
        if host in ("nowhere.invalid", b"nowhere.invalid"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real_lookup(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    replies = {
        "/dropped": lambda: None,
        "/silent": lambda: is_over.wait(10) and None,
        "/short": lambda: Send(b"half", headers={"content-length": 100}, cut=True),
        "/cut": lambda: Send(iter([b"half"]), cut=True),
        "/reason": lambda: Send(b"", 404, reason="NO SUCH PARCEL"),
    }
    with serving(lambda received: replies[received.path]()) as service, serving(lambda received: {}) as untrusted:
        untrusted.use_tls(trustme.CA())
        urls = {"refused": DEAD_URL, "unknown host": "http://nowhere.invalid/", "untrusted": untrusted.origin}
        yield lambda fault: urls.get(fault, f"{service.origin}/{fault}")
        is_over.set()


def seen_by_app(fetch, *args):
    try:
        return fetch(*args)
    except Exception as error:
        return type(error), str(error), getattr(error, "errno", None), type(getattr(error, "reason", None))


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize(
    "fault", ["refused", "unknown host", "untrusted", "dropped", "silent", "short", "cut", "reason"]
)
@pytest.mark.slow
def test_the_same_error(cassette, url_for, name, fault):
    seen = []
    for mode in ("record", "replay"):
        with use_cassette(cassette, mode):
            seen.append(seen_by_app(CLIENTS[name], url_for(fault), 0.1 if fault == "silent" else 10))
    assert seen[0] == seen[1]
    assert "NO SUCH PARCEL" in str(seen[0]) if fault == "reason" else issubclass(seen[0][0], Exception)


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("fault", ["refused", "unknown host", "dropped"])
@pytest.mark.slow
def test_it_is_the_error_that_the_client_raises_without_callsheet(cassette, url_for, name, fault):
    unpatched = seen_by_app(CLIENTS[name], url_for(fault), 10)
    with use_cassette(cassette, "record"):
        assert seen_by_app(CLIENTS[name], url_for(fault), 10) == unpatched


def test_an_error_that_holds_the_request_stores_no_header(cassette):
    def garble(received):
        return Send(b"", headers={"bad header": "1"})

    seen = []
    with serving(garble) as service:
        for mode in ("record", "replay"):
            with use_cassette(cassette, mode), pytest.raises(aiohttp.ClientResponseError) as caught:
                asyncio.run(with_aiohttp(service.origin, 10, headers={"x-plain": SECRET}))
            seen.append(str(caught.value))
    assert seen[0] == seen[1]
    assert SECRET not in cassette.read_text()


@pytest.mark.parametrize("named", ["os.system", "builtins.SystemExit", "subprocess.CalledProcessError", "gone.Error"])
def test_a_cassette_can_make_only_a_clients_error(cassette, named):
    with use_cassette(cassette, "record"), pytest.raises(urllib.error.URLError):
        CLIENTS["urllib"](DEAD_URL, 10)
    document = json.loads(cassette.read_text())
    document["exchanges"][0]["exception"] = {"class": named, "args": ["true", "true"]}
    cassette.write_text(json.dumps(document))
    with use_cassette(cassette), pytest.raises(urllib.error.URLError, match="Connection refused"):
        CLIENTS["urllib"](DEAD_URL, 10)


def test_an_error_that_quotes_a_secret_loses_it(cassette, monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionRefusedError(111, f"the proxy refused https://me:{SECRET}@a.invalid")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    with use_cassette(cassette, "record"), pytest.raises(requests.ConnectionError, match=SECRET):
        CLIENTS["requests"](DEAD_URL, 10)
    assert SECRET not in cassette.read_text()


@pytest.mark.parametrize("name", ["requests", "urllib", "urllib3", "httplib2"])
@pytest.mark.parametrize("fault", ["short", "cut"])
def test_a_body_that_fails_raises_the_class_that_it_does_without_callsheet(cassette, url_for, name, fault):
    unpatched, *_ = seen_by_app(CLIENTS[name], url_for(fault), 10)
    with use_cassette(cassette, "record"):
        assert seen_by_app(CLIENTS[name], url_for(fault), 10)[0] is unpatched

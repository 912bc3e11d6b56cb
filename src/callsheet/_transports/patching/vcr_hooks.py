"""requests, urllib3, urllib and httplib2, through the stubs that vcrpy puts in place of their connections.

vcrpy runs an ordinary cassette that is never read or written, and stays empty. Its request filter asks the block.
An answer leaves that filter as an exception, so vcrpy has no chance to send the request and nothing to search.
A live reply comes through the response filter, which copies it into the tap and then drops it.

It fails closed twice, without trusting vcrpy. Beneath the stubs, a real connection refuses whatever a block has not
let go live. Above them, a live request that ends with neither a reply nor an error fails the test.
"""

import http.client
import socket
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.error import URLError

import vcr
from vcr.patch import CassettePatcherBuilder
from vcr.stubs import VCRConnection

from callsheet._relay import failures
from callsheet._relay.messages import Answer
from callsheet._relay.relay import Relay
from callsheet._relay.tap import Tap
from callsheet._transports.patching.holding import wait_until_due
from callsheet._transports.patching.patches import Patch, Reusable, optional_module, patched
from callsheet._transports.patching.scopes import ask, going_live, relay_for
from callsheet._transports.patching.stub_responses import broken_response_for, followed_response_for, response_for
from callsheet._wire.servers import authority_of

# vcrpy would search the path for each of these whenever a block opens.
_OPTIONAL_PATCHERS = {"boto3": "botocore", "httplib2": "httplib2", "urllib3": "urllib3"}
_ABSENT_PATCHERS = [patcher for patcher, module in _OPTIONAL_PATCHERS.items() if not optional_module(module)]
# httpx, aiohttp and tornado have patches of our own, and the patcher for urllib3 covers requests.
SKIPPED_PATCHERS = ("aiohttp", "httpx", "httpx2", "requests", "tornado", *_ABSENT_PATCHERS)

_GET_CONNECTION = "_get_conn"
_PRELOADS = "callsheet_preloads"
"""Noted on a stub: whether urllib3 wants the body read along with the head. None for any other client."""

_MAKE_STUB_CLASS = "_build_cassette_subclass"
_stub_classes: dict[type, Any] = {}
"""Each that vcrpy has made for us, by its base."""


class _Answered(Exception):
    """Carries the block's answer out of vcrpy."""

    def __init__(self, answer: Answer, url: str) -> None:
        self.answer = answer
        self.url = url


class _Send:
    """One call of a stub's `getresponse`. vcrpy filters its request several times, and the block must hear it once."""

    def __init__(self) -> None:
        self.is_decided = False
        self.relay: Relay | None = None
        self.tap: Tap | None = None
        self.url = ""
        self.has_connected = False
        self.until_it_ends = ExitStack()


_current_send: ContextVar[_Send | None] = ContextVar("callsheet_send", default=None)
_connecting_error: ContextVar[BaseException | None] = ContextVar("callsheet_connecting_error", default=None)
"""The last error that came before its request had been sent."""


class _Nowhere:
    """A persister with nothing to load and nowhere to save."""

    @staticmethod
    def load_cassette(path: str, serializer: object) -> tuple[list[Any], list[Any]]:
        return [], []

    @staticmethod
    def save_cassette(path: str, cassette: object, serializer: object) -> None:
        pass


def is_inside_vcrpy() -> bool:
    return issubclass(http.client.HTTPConnection, VCRConnection)


_around_vcrpy = Reusable(lambda: [*_stub_patches(), *_connection_patches(), *_urllib_patches(), *_tornado_patches()])


@contextmanager
def stubbing() -> Iterator[None]:
    """Have vcrpy put its stubs in place."""
    with ExitStack() as stack:
        stack.enter_context(patched(_around_vcrpy.patches()))
        real_get_conn = _urllib3_get_conn()
        with patched(_builder_patches()):
            cassette = stack.enter_context(_empty_cassette())
        # A stub would otherwise look its cassette up for each request, and raise once that is closed. But it may
        # outlive the block and the thread that made it, as a client that several tests share does.
        for stub_class in _stub_classes.values():
            stub_class.cassette = cassette
        stack.enter_context(patched(_pool_patches(real_get_conn)))
        yield


@cache
def _empty_cassette() -> AbstractContextManager[Any]:
    """It can be entered again once it has been left."""
    recorder = vcr.VCR(
        before_record_request=_on_request,
        before_record_response=_on_response,
        skip_patchers=SKIPPED_PATCHERS,
    )
    recorder.register_persister(_Nowhere)
    cassette: AbstractContextManager[Any] = recorder.use_cassette(
        "callsheet", record_mode="new_episodes", with_current_defaults=True
    )
    return cassette


def _builder_patches() -> Iterator[Patch]:
    """vcrpy would make its classes anew for each block, and each would be left to the garbage collector.

    The name is private. Should it go, a stub that outlives its block raises, and sends nothing.
    """
    make = getattr(CassettePatcherBuilder, _MAKE_STUB_CLASS, None)
    if make is None:
        return

    def make_once(builder: object, base: type) -> Any:
        if base not in _stub_classes:
            _stub_classes[base] = make(builder, base)
        return _stub_classes[base]

    yield CassettePatcherBuilder, _MAKE_STUB_CLASS, make_once


def _urllib3_get_conn() -> Any:
    return getattr(getattr(optional_module("urllib3"), "HTTPConnectionPool", None), _GET_CONNECTION, None)


def _pool_patches(real_get_conn: Any) -> Iterator[Patch]:
    """vcrpy asks a pool for connections until it gets a stub. A pool that makes its own, as Docker's, gives none."""
    urllib3 = optional_module("urllib3")
    if urllib3 is None or real_get_conn is None:
        return

    def sparing(stubbed_get_conn: Any) -> Any:
        def get_conn(pool: Any, *args: Any, **kwargs: Any) -> Any:
            subclasses = (kind for kind in type(pool).__mro__ if not kind.__module__.startswith("urllib3"))
            if any("_new_conn" in vars(kind) for kind in subclasses):
                return real_get_conn(pool, *args, **kwargs)
            return stubbed_get_conn(pool, *args, **kwargs)

        return get_conn

    for pool_class in (urllib3.HTTPConnectionPool, urllib3.HTTPSConnectionPool):
        yield pool_class, _GET_CONNECTION, sparing(getattr(pool_class, _GET_CONNECTION))


def _stub_patches() -> Iterator[Patch]:
    """Above vcrpy, where each request begins and ends."""
    stub_request, stub_getresponse = VCRConnection.request, VCRConnection.getresponse

    def request(stub: Any, *args: Any, **kwargs: Any) -> None:
        vars(stub)[_PRELOADS] = kwargs.get("preload_content")
        stub_request(stub, *args, **kwargs)

    def getresponse(stub: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        preloads = vars(stub).get(_PRELOADS)
        send = _Send()
        with _as_httplib2_would(stub):
            try:
                with _sending(send):
                    return stub_getresponse(stub, *args, **kwargs)
            except _Answered as answered:
                answer, url = answered.answer, answered.url
            except Exception as error:
                # The stub reads the body here, where most clients would only have read the head.
                if preloads or not send.tap or send.tap.status is None:
                    raise
                return broken_response_for(send.tap.reply(), send.url, error)
            return _play(answer, url, preloads)

    yield VCRConnection, "request", request
    yield VCRConnection, "getresponse", getresponse
    # A reused stub would decide by its last request whether to connect. A real connection opens itself when it sends.
    yield VCRConnection, "connect", lambda *args, **kwargs: None


def _connection_patches() -> Iterator[Patch]:
    """Beneath vcrpy. Call it before vcrpy has patched anything, while `http.client` still gives the real classes."""
    real_putrequest = http.client.HTTPConnection.putrequest
    real_getresponse = http.client.HTTPConnection.getresponse

    def putrequest(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        _refuse_unless_let_go(f"http://{authority_of(connection.host, connection.port)}{url}")
        real_putrequest(connection, method, url, *args, **kwargs)

    def getresponse(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        send = _current_send.get()
        if send is None:
            return real_getresponse(*args, **kwargs)
        send.has_connected = True
        response = real_getresponse(*args, **kwargs)
        if send.tap:
            headers = {name.lower(): value for name, value in response.getheaders()}
            send.tap.take_head(response.status, response.reason, headers)
            send.tap.is_awaited = True  # Its body is read next.
        return response

    yield http.client.HTTPConnection, "putrequest", putrequest
    yield http.client.HTTPConnection, "getresponse", getresponse


def _urllib_patches() -> Iterator[Patch]:
    real_do_open = urllib.request.AbstractHTTPHandler.do_open

    def do_open(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return real_do_open(*args, **kwargs)
        except OSError as error:
            # A stub connects only in `getresponse`, where urllib no longer expects it to.
            if error is not _connecting_error.get():
                raise
            raise URLError(error) from None

    yield urllib.request.AbstractHTTPHandler, "do_open", do_open


def _tornado_patches() -> Iterator[Patch]:
    """We don't record tornado's client, so it is refused. vcrpy's stub would search for pycurl in each block."""
    httpclient = optional_module("tornado.httpclient")
    if httpclient is None:
        return
    real_fetch = httpclient.AsyncHTTPClient.fetch

    def fetch(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        url = getattr(request, "url", request)
        if relay := relay_for(url, {}):
            raise relay.refuse(
                f"a request to {url.partition('?')[0]} came from tornado's client, which callsheet can't record, "
                "so it was not sent.\n  Mock that request, or put the host in `passthrough`."
            ).error
        return real_fetch(client, request, *args, **kwargs)

    yield httpclient.AsyncHTTPClient, "fetch", fetch


@contextmanager
def _as_httplib2_would(stub: Any) -> Iterator[None]:
    """A stub connects only in `getresponse`, where httplib2 no longer expects an unknown host."""
    __tracebackhide__ = True
    try:
        yield
    except socket.gaierror:
        httplib2 = optional_module("httplib2")
        if httplib2 and type(stub.real_connection).__module__ == httplib2.__name__:
            raise httplib2.ServerNotFoundError(f"Unable to find the server at {stub.host}") from None
        raise


@contextmanager
def _sending(send: _Send) -> Iterator[None]:
    __tracebackhide__ = True
    token = _current_send.set(send)
    try:
        with send.until_it_ends:
            yield
    except _Answered:
        raise
    except BaseException as error:
        if not send.has_connected:
            _connecting_error.set(error)
        if send.tap:
            send.tap.take_exception(error, connected=send.has_connected)
        raise
    finally:
        _current_send.reset(token)
    if send.relay and send.tap and not send.tap.is_over:
        raise send.relay.refuse(f"vcrpy {vcr.__version__} did not report a live reply, so it can't be recorded.").error


def _refuse_unless_let_go(url: str) -> None:
    __tracebackhide__ = True
    if relay := relay_for(url, {}):
        raise relay.refuse(
            f"a request to {url.partition('?')[0]} came from a connection that callsheet can't intercept, "
            "so it was not sent.\n"
            "  Open the connection inside the test, and look its class up then, as `http.client.HTTPSConnection(...)`. "
            "Or put the host in `passthrough`."
        ).error


def _on_request(request: Any) -> Any:
    """vcrpy's request filter. None tells it to send the request and take no further notice."""
    __tracebackhide__ = True
    send = _current_send.get()
    if send is None:
        return None  # The stub has outlived its block.
    if not send.is_decided:
        _decide(send, request)
    return request if send.tap else None


def _decide(send: _Send, request: Any) -> None:
    __tracebackhide__ = True
    headers = request.headers.copy()
    for name, value in request.headers.items():
        headers[name] = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    send.relay = relay_for(request.uri, headers)
    if send.relay:
        decision = ask(send.relay, request.method.upper(), request.uri, headers, _content(request.body))
        if isinstance(decision, Answer):
            raise _Answered(decision, request.uri)
        send.tap = decision.tap
    send.is_decided = True
    send.url = request.uri
    send.until_it_ends.enter_context(going_live(request.uri))


def _content(body: Any) -> bytes:
    """The bytes of any body that `http.client` takes. vcrpy hands us a copy, so reading it spoils nothing."""
    if body is None:
        return b""
    if isinstance(body, str):
        return body.encode()
    if hasattr(body, "read"):
        return _content(body.read())
    try:
        return bytes(memoryview(body))
    except TypeError:
        return b"".join(map(_content, body))


def _on_response(response: dict[str, Any]) -> None:
    """vcrpy's response filter. Giving nothing back keeps its cassette empty."""
    send = _current_send.get()
    if send and send.tap:
        headers = {name.lower(): ", ".join(values) for name, values in response["headers"].items()}
        status = response["status"]
        send.tap.take_whole(status["code"], status["message"], headers, response["body"]["string"] or b"")


def _play(answer: Answer, url: str, preloads: bool | None) -> Any:
    __tracebackhide__ = True
    reply = answer.reply
    wait_until_due(answer)
    if answer.playhead:
        if not preloads and not reply.error:
            return followed_response_for(answer.playhead, url)
        answer.playhead.finish()
    if reply.status is not None and not reply.error:
        return response_for(reply, url, may_be_compressed=preloads is None)
    error = failures.error_for(reply, failures.PlayedFailure)
    if reply.status is not None and not preloads:
        return broken_response_for(reply, url, error)
    if reply.error in failures.WHILE_CONNECTING:
        _connecting_error.set(error)
    raise error

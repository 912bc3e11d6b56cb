"""Puts the hooks in place, through vcrpy, for as long as any block is open."""

import http.client
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from openai._base_client import BaseClient
from vcr.patch import CassettePatcherBuilder

from callsheet._intercept import routing
from callsheet._intercept.connections import Patch, connection_patches, optional_module
from callsheet._intercept.failures import failure_patches
from callsheet._intercept.httpx_hook import Hook
from callsheet._intercept.vcr_bridge import Bridge

# Transports that reach the network. The rest answer in the process, and are left alone.
_TRANSPORTS = {
    "httpx": ["httpx:HTTPTransport", "httpx:AsyncHTTPTransport", "httpx_aiohttp:AiohttpTransport"],
    "httpx2": [
        "httpx2:HTTPTransport",
        "httpx2:AsyncHTTPTransport",
        "openai._vendor.httpx_aiohttp.transport:AiohttpTransport",
    ],
}
# vcrpy would search the path for each of these on every entry.
_OPTIONAL_PATCHERS = {
    "boto3": "botocore",
    "httplib2": "httplib2",
    "tornado": "tornado",
    "urllib3": "urllib3",
}
_MODEL_SOCKETS = ("/responses", "/realtime")

_lock = threading.RLock()
_installed = ExitStack()
_users = 0

# httpx, httpx2 and aiohttp are among our own patches, and the patcher for urllib3 covers requests.
_absent = [patcher for patcher, module in _OPTIONAL_PATCHERS.items() if not optional_module(module)]
_bridge = Bridge("callsheet", skip_patchers=["httpx", "httpx2", "aiohttp", "requests", *_absent])
_builder = CassettePatcherBuilder(_bridge)  # One for good: each makes its own classes, which is slow.


@contextmanager
def intercepting(receiver: routing.Receiver, *, ambient: bool = False) -> Iterator[None]:
    """Send this process's HTTP to `receiver`, unless a block further in takes it."""
    global _users
    with _lock:
        if not _users:
            _install()
        _users += 1
        scope = routing.open_scope(receiver, ambient=ambient)
    try:
        yield
    finally:
        with _lock:
            routing.close_scope(scope)
            _users -= 1
            if not _users:
                _installed.close()


def _install() -> None:
    if hasattr(http.client.HTTPConnection, "cassette"):
        raise RuntimeError(
            "callsheet can't run inside a vcrpy cassette: two recorders can't share a test. "
            "Remove `vcr.use_cassette` or the `vcr` marker; `callsheet import` converts the old cassette."
        )
    _bridge.custom_patches = [
        *_httpx_patches(),
        *_retry_patches(),
        *_websocket_patches(),
        *connection_patches(),
        *failure_patches(_bridge),
    ]
    with ExitStack() as stack:
        for patcher in _builder.build():
            stack.enter_context(patcher)
        _installed.push(stack.pop_all())


@cache
def _hook(library: ModuleType) -> Hook:
    return Hook(library)


def _httpx_patches() -> Iterator[Patch]:
    for name, transports in _TRANSPORTS.items():
        for module, _, attribute in (transport.partition(":") for transport in transports):
            library, transport = optional_module(name), getattr(optional_module(module), attribute, None)
            for method in ("handle_request", "handle_async_request"):
                if library and hasattr(transport, method):
                    yield transport, method, getattr(_hook(library), method)(getattr(transport, method))


def _retry_patches() -> Iterator[Patch]:
    """A failed connection has no `retry-after` header through which to shorten the SDK's wait."""
    original: Callable[..., float] = BaseClient._calculate_retry_timeout

    def retry_timeout(*args: Any, **kwargs: Any) -> float:
        receivers = routing.innermost()
        return 0.0 if receivers and all(each.skips_waits for each in receivers) else original(*args, **kwargs)

    yield BaseClient, "_calculate_retry_timeout", retry_timeout


def _websocket_patches() -> Iterator[Patch]:
    """Every client in `websockets` parses its URI before it connects, whichever SDK version calls it."""
    if not (uri := optional_module("websockets.uri")):
        return
    original = uri.WebSocketURI.__init__

    def parsed(self: Any, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        original(self, *args, **kwargs)
        host = f"[{self.host}]" if ":" in self.host else self.host
        if self.path.rstrip("/").endswith(_MODEL_SOCKETS) and (
            receiver := routing.receiver_of(f"ws://{host}:{self.port}{self.path}", {})
        ):
            raise receiver.refuse(
                "WebSocket mode bypasses HTTP, so callsheet can't record, replay or simulate it, and refused "
                "to connect. In tests, use responses.create(stream=True); or put the host in `passthrough`."
            )

    yield uri.WebSocketURI, "__init__", parsed

"""Puts the hooks in place for as long as any block is open."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import openai

from callsheet._relay.relay import Relay
from callsheet._transports.patching import scopes, vcr_hooks
from callsheet._transports.patching.httpx_hook import Hook
from callsheet._transports.patching.patches import Patch, optional_module, patched
from callsheet._transports.patching.sockets import socket_patches
from callsheet._transports.patching.websockets import websocket_patches

# Transports that reach the network. The rest answer in the process, and are left alone.
_TRANSPORTS = {
    "httpx": [
        "httpx:HTTPTransport",
        "httpx:AsyncHTTPTransport",
        "httpx_aiohttp:AiohttpTransport",
        "httpx_curl_cffi:CurlTransport",
        "httpx_curl_cffi:AsyncCurlTransport",
    ],
    "httpx2": [
        "httpx2:HTTPTransport",
        "httpx2:AsyncHTTPTransport",
        "openai._vendor.httpx_aiohttp.transport:AiohttpTransport",
    ],
}
_RETRY_WAIT = "_calculate_retry_timeout"

_lock = threading.RLock()
_installed = ExitStack()
_users = 0


@contextmanager
def intercepting(relay: Relay, *, ambient: bool = False) -> Iterator[None]:
    """Send this process's HTTP to `relay`, unless a block further in takes it."""
    global _users
    with _lock:
        if not _users:
            _install()
        _users += 1
        scope = scopes.open_scope(relay, ambient=ambient)
    try:
        yield
    finally:
        with _lock:
            scopes.close_scope(scope)
            _users -= 1
            if not _users:
                _installed.close()


def _install() -> None:
    if vcr_hooks.is_inside_vcrpy():
        raise RuntimeError(
            "callsheet can't run inside a vcrpy cassette: two recorders can't share a test. "
            "Remove `vcr.use_cassette` or the `vcr` marker; `callsheet import` converts the old cassette."
        )
    patches = [*_httpx_patches(), *_aiohttp_patches(), *_retry_patches(), *websocket_patches(), *socket_patches()]
    with ExitStack() as stack:
        stack.enter_context(patched(patches))
        stack.enter_context(vcr_hooks.stubbing())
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


def _aiohttp_patches() -> Iterator[Patch]:
    if optional_module("aiohttp"):
        from callsheet._transports.patching.aiohttp_hook import aiohttp_patches

        yield from aiohttp_patches()


def _retry_patches() -> Iterator[Patch]:
    """A failed connection has no `retry-after` header through which to shorten the SDK's wait."""
    # The name is private. Should it go, retries wait as they do live, and nothing else changes.
    original: Callable[..., float] | None = getattr(openai.OpenAI, _RETRY_WAIT, None)
    if original is None:
        return

    def retry_timeout(*args: Any, **kwargs: Any) -> float:
        relays = scopes.innermost()
        return 0.0 if relays and all(each.skips_waits for each in relays) else original(*args, **kwargs)

    yield openai.OpenAI, _RETRY_WAIT, retry_timeout
    yield openai.AsyncOpenAI, _RETRY_WAIT, retry_timeout

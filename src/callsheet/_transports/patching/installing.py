"""Puts the hooks in place for as long as any block is open."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from types import ModuleType
from typing import Any

import openai

from callsheet._relay.relay import Relay
from callsheet._transports.patching import scopes, vcr_hooks
from callsheet._transports.patching.httpx_hook import Hook
from callsheet._transports.patching.patches import Patch, Reusable, Shared, optional_module, patched
from callsheet._transports.patching.sockets import forget_connections, socket_patches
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


@contextmanager
def intercepting(relay: Relay, *, ambient: bool = False) -> Iterator[None]:
    """Send this process's HTTP to `relay`, unless a block further in takes it."""
    with _hooks:
        scope = scopes.open_scope(relay, ambient=ambient)
        try:
            yield
        finally:
            scopes.close_scope(scope)


@contextmanager
def _installed() -> Iterator[None]:
    if vcr_hooks.is_inside_vcrpy():
        raise RuntimeError(
            "callsheet can't run inside a vcrpy cassette: two recorders can't share a test. "
            "Remove `vcr.use_cassette` or the `vcr` marker; `--callsheet=accept` moves the old cassette."
        )
    try:
        with patched(_own.patches()), vcr_hooks.stubbing(), _websocket_hook():
            yield
    finally:
        forget_connections()


def _own_patches() -> list[Patch]:
    return [*_httpx_patches(), *_aiohttp_patches(), *_retry_patches(), *websocket_patches(), *socket_patches()]


_own = Reusable(_own_patches)
_hooks = Shared(_installed)


def _websocket_hook() -> AbstractContextManager[None]:
    if optional_module("websockets.asyncio.client") is None:
        return nullcontext()
    from callsheet._transports.patching.websocket_hook import hooking

    return hooking()


@cache
def _hook(library: ModuleType) -> Hook:
    return Hook(library)


def _httpx_patches() -> Iterator[Patch]:
    for library_name, transport_names in _TRANSPORTS.items():
        library = optional_module(library_name)
        if library is None:
            continue
        hook = _hook(library)
        for transport_name in transport_names:
            module_name, _, class_name = transport_name.partition(":")
            transport: Any = getattr(optional_module(module_name), class_name, None)
            if hasattr(transport, "handle_request"):
                yield transport, "handle_request", hook.handle_request(transport.handle_request)
            if hasattr(transport, "handle_async_request"):
                yield transport, "handle_async_request", hook.handle_async_request(transport.handle_async_request)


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
        if relays and all(relay.skips_waits for relay in relays):
            return 0.0
        return original(*args, **kwargs)

    yield openai.OpenAI, _RETRY_WAIT, retry_timeout
    yield openai.AsyncOpenAI, _RETRY_WAIT, retry_timeout

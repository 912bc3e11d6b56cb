"""Refuses a WebSocket that `websocket_hook` does not take, before it connects.

`sockets` stops other libraries at their handshake.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from callsheet._text import brief
from callsheet._transports.patching.patches import Patch, optional_module
from callsheet._transports.patching.scopes import relay_for
from callsheet._wire.endpoints import is_socket_mode
from callsheet._wire.served import served_at
from callsheet._wire.servers import authority_of, is_for_model, loopback_port
from callsheet._wire.websocket import as_socket_url


def websocket_patches() -> Iterator[Patch]:
    if uri := optional_module("websockets.uri"):
        yield from _websockets_patches(uri.WebSocketURI)
    for style in ("asyncio", "sync"):
        if client := optional_module(f"websockets.{style}.client"):
            yield client.ClientConnection, "send", _checking_open_socket(client.ClientConnection.send)
    if connection_class := getattr(optional_module("websocket"), "WebSocket", None):
        yield from _websocket_client_patches(connection_class)


def _websockets_patches(uri_class: Any) -> Iterator[Patch]:
    """Every client in `websockets` parses its URI before it connects, whichever SDK version calls it."""
    original = uri_class.__init__

    def parse(uri: Any, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        original(uri, *args, **kwargs)
        scheme = "wss" if uri.secure else "ws"
        refuse_websocket(f"{scheme}://{authority_of(uri.host, uri.port)}{uri.path}", {})

    yield uri_class, "__init__", parse


def _checking_open_socket(original: Callable[..., Any]) -> Callable[..., Any]:
    """For a WebSocket that was opened before the block. An async `send` is refused as it is called."""

    def send(connection: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if handshake := connection.request:
            headers = {name.lower(): value for name, value in handshake.headers.raw_items()}
            refuse_websocket(f"ws://{headers.get('host')}{handshake.path}", headers, was_open=True)
        return original(connection, *args, **kwargs)

    return send


def _websocket_client_patches(connection_class: Any) -> Iterator[Patch]:
    original = connection_class.connect

    def connect(connection: Any, url: str, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        refuse_websocket(url, {})
        return original(connection, url, *args, **kwargs)

    yield connection_class, "connect", connect


def refuse_websocket(url: str, headers: Mapping[str, str], *, was_open: bool = False) -> None:
    """Raises if it is a model's or a handler's, unless `passthrough` names its host."""
    __tracebackhide__ = True
    if served_at(url):
        return
    url = as_socket_url(url)
    if not is_for_model(url, headers):
        if not was_open:
            _refuse_a_handlers_own(url, headers)
        return
    relay = relay_for(url, headers)
    if relay is None:
        return
    target = _as_shown(url)
    if is_socket_mode(url) and was_open:
        raise relay.refuse(
            f"a WebSocket to {target} was opened before the block, and is live, so its message was not sent.\n"
            "  Open it inside the block. If a wider fixture opens it, mark the test with @pytest.mark.callsheet."
        ).error
    if is_socket_mode(url):
        raise relay.refuse(
            f"a WebSocket to {target} was refused: callsheet takes WebSocket mode only from the openai package, or "
            "from the sync and asyncio clients of `websockets`.\n"
            "  Any other client works with serve=True. Or put the host in `passthrough`."
        ).error
    raise relay.refuse(
        f"a WebSocket to {target} was refused: of a model's sockets, callsheet can record, replay and simulate only "
        "WebSocket mode, at /responses.\n"
        "  Mock that socket, or put the host in `passthrough`."
    ).error


def _refuse_a_handlers_own(url: str, headers: Mapping[str, str]) -> None:
    """On loopback, one that opens while no call waits is the test's own way to its app."""
    __tracebackhide__ = True
    relay = relay_for(url, headers)
    if relay is None or (loopback_port(url) is not None and not relay.owes_an_output()):
        return
    raise relay.refuse(
        f"a WebSocket to {_as_shown(url)} was refused: callsheet can't record it, so it would be live in every run.\n"
        f'  Mock that socket, or let it out with passthrough=["{brief(urlsplit(url).hostname)}"].'
    ).error


def _as_shown(url: str) -> str:
    return brief(url.partition("?")[0], 200)

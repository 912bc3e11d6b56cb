"""Runs the server on a thread of its own. This is the only code that knows uvicorn."""

import asyncio
import math
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from callsheet._relay.waiting import Signal
from callsheet._transports.patching.sockets import PlainSocket
from callsheet._transports.server import environment
from callsheet._transports.server.app import App
from callsheet._transports.server.gathering import GatheringTransport
from callsheet._transports.server.peer import LARGEST_REQUEST, Scope
from callsheet._wire import served
from callsheet._wire.served import HOST, Served

_SECONDS_TO_START = 30
_SECONDS_TO_STOP = 5
_SWITCHES_TO_ACCEPT = 5
_SECONDS_KEPT_ALIVE = 24 * 3600
"""A client that sends just as its connection is closed would see a failure that no script asked for."""


class _Connection(H11Protocol):
    """One that becomes a WebSocket keeps its transport."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(cast(asyncio.Transport, GatheringTransport(transport)))


class _Uvicorn(uvicorn.Server):
    """uvicorn's own loop and shutdown each sleep for a tenth of a second, which a frozen clock would never end."""

    def __init__(self, config: uvicorn.Config, app: App) -> None:
        super().__init__(config)
        self.is_settled = Signal()
        """Set once it has started, or has failed to."""
        self.must_stop = Signal()
        self._app = app

    def run_on_this_thread(self, listener: socket.socket) -> None:
        try:
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.run(self.serve([listener]))
        finally:
            self.is_settled.set()

    async def main_loop(self) -> None:
        self.is_settled.set()
        await self.must_stop.wait_async(math.inf)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A connection that was just accepted is not listed yet, and would be left open if its listener closed first.
        for listener in sockets or ():
            asyncio.get_running_loop().remove_reader(listener)
        for _ in range(_SWITCHES_TO_ACCEPT):
            await asyncio.sleep(0)
        for server in self.servers:
            server.close()
        for connection in self._connections():
            connection.transport.abort()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=_SECONDS_TO_STOP)
        await self._app.close()

    def cut(self, scope: Scope) -> None:
        """ASGI has no way to drop a connection without a word."""
        for connection in self._connections():
            if connection.client == scope["client"]:
                connection.transport.close()

    def _connections(self) -> list[Any]:
        return list(self.server_state.connections)


@contextmanager
def serving(on_stray: Callable[[str], None] = lambda request: None) -> Iterator[App]:
    """It answers for the innermost block inside the caller's. `on_stray` hears of each request that finds none."""
    with PlainSocket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind((HOST, 0))
        listener.listen()
        port = listener.getsockname()[1]
        prefix = f"/{uuid.uuid4().hex}/v1"  # As a UUID, it is bound wherever a child repeats its base URL.
        address = Served(f"http://{HOST}:{port}{prefix}", environment.upstream())
        app = App(address, on_stray, cut=lambda scope: server.cut(scope))
        server: _Uvicorn = _Uvicorn(_config_for(app), app)
        thread = threading.Thread(target=server.run_on_this_thread, args=[listener], name="callsheet", daemon=True)
        served.by_port[port] = address
        thread.start()
        try:
            server.is_settled.wait(_SECONDS_TO_START)
            if not server.started:
                raise RuntimeError("callsheet's loopback server did not start")
            yield app
        finally:
            server.must_stop.set()
            thread.join(2 * _SECONDS_TO_STOP)
            del served.by_port[port]


def _config_for(app: App) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_Connection,
        ws="wsproto",
        lifespan="off",
        log_config=None,  # The user's own uvicorn shares its loggers.
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_SECONDS_KEPT_ALIVE,
        ws_max_size=LARGEST_REQUEST,
        ws_ping_interval=None,
        ws_per_message_deflate=False,
    )
    config.load()  # It imports, which a fuzzer's guard would have to judge on the other thread.
    return config

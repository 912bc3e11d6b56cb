"""Runs a channel for a client on a thread, or for one in a task. The real socket is one of the `websockets` package."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from callsheet._json import to_bytes
from callsheet._relay.waiting import Signal, Wait, wait_out, wait_out_async
from callsheet._transports.patching.scopes import going_live
from callsheet._transports.websocket.channel import Channel
from callsheet._wire.websocket import CLOSED_NORMALLY, CLOSED_WITHOUT_A_WORD, Closing

Message = str | bytes

_IDLE_WAIT = 0.1
"""Waits are short and are counted, so that a timeout can land in one, and so that no frozen clock matters."""


class _Driver:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.live: Any = None
        """The real socket, once there is one."""

    def notice_closing(self) -> None:
        """For a client that looks at the socket's state, and not for its next event."""
        if self.live is not None and self.live.close_code is not None:
            self.channel.note_live_closing(_closing_of(self.live), while_sending=False)

    @contextmanager
    def _shaking_hands(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            with going_live(self.channel.url):
                yield
        except Exception as error:
            self.channel.note_failed_handshake(error)
            raise

    @contextmanager
    def _forwarding(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            with going_live(self.channel.url):
                yield
        except Exception as error:
            if self.live is None or self.live.close_code is not None:
                self.channel.note_live_closing(_closing_of(self.live), while_sending=True)
            if self.live is None and self.channel.closed:
                raise self.channel.closed from error  # To the app its socket was open, and replay will say the same.
            raise

    @contextmanager
    def _listening_to(self, live: Any) -> Iterator[None]:
        """It swallows the end of a real socket that we have set aside."""
        __tracebackhide__ = True
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception) or live.close_code is None:
                self.channel.note_giving_up()
                raise
            if live is self.live:
                self.channel.note_live_closing(_closing_of(live), while_sending=False)
                raise

    def _set_aside(self) -> Any:
        """The real socket of an earlier block, if any. A reader may be waiting on it, so it must be closed."""
        live, self.live = self.live, None
        return live

    def _heard(self, message: Message) -> Message:
        self.channel.note_live_event(message if isinstance(message, str) else message.decode(errors="replace"))
        return message


class SyncDriver(_Driver):
    def __init__(self, channel: Channel, connect: Callable[[], Any]) -> None:
        __tracebackhide__ = True
        super().__init__(channel)
        self._connect = connect
        self._sending = threading.Lock()
        if channel.open():
            with self._shaking_hands():
                self.live = connect()

    def send(self, message: Message, **options: Any) -> None:
        __tracebackhide__ = True
        with self._sending:
            if self.channel.send(_as_bytes(message)):
                with self._forwarding():
                    if self.live is None:
                        self.live = self._connect()
                    self.live.send(message, **options)
            elif live := self._set_aside():
                live.close()
            self.channel.note_change()

    def receive(self, timeout: float | None = None) -> Message:
        """A played event comes as bytes. The caller decodes it."""
        __tracebackhide__ = True
        left = math.inf if timeout is None else timeout
        idled = 0.0
        while True:
            changed = self.channel.next_change()
            step = self.channel.next_event(in_task=False)
            if isinstance(step, bytes):
                return step
            if step is None and (live := self.live) is not None:
                with self._listening_to(live):
                    return self._heard(live.recv(timeout))
                continue
            if left <= 0:
                raise TimeoutError(f"timed out in {timeout:.1f}s")
            signal, seconds = step or Wait(changed, _IDLE_WAIT)
            wait_out([Wait(signal, min(seconds, left))])
            left -= 0 if signal.is_set else seconds
            if step is None and timeout is None:
                idled = _idled(self.channel, idled, changed)

    def close(self, closing: Closing) -> None:
        self.channel.close(closing)
        if self.live is not None:
            self.live.close(*closing)


class AsyncDriver(_Driver):
    def __init__(self, channel: Channel, connect: Callable[[], Awaitable[Any]]) -> None:
        super().__init__(channel)
        self._connect = connect
        self._sending = asyncio.Lock()

    async def open(self) -> None:
        __tracebackhide__ = True
        if self.channel.open():
            with self._shaking_hands():
                self.live = await self._connect()

    async def send(self, message: Message, **options: Any) -> None:
        __tracebackhide__ = True
        async with self._sending:
            if self.channel.send(_as_bytes(message)):
                with self._forwarding():
                    if self.live is None:
                        self.live = await self._connect()
                    await self.live.send(message, **options)
            elif live := self._set_aside():
                await live.close()
            self.channel.note_change()
        await asyncio.sleep(0)  # A real request always lets other tasks run.

    async def receive(self) -> Message:
        """A played event comes as bytes. The caller decodes it."""
        __tracebackhide__ = True
        idled = 0.0
        while True:
            changed = self.channel.next_change()
            step = self.channel.next_event(in_task=True)
            if isinstance(step, bytes):
                return step
            if step is None and (live := self.live) is not None:
                with self._listening_to(live):
                    return self._heard(await live.recv())
                continue
            await wait_out_async([step or Wait(changed, _IDLE_WAIT)])
            if step is None:
                idled = _idled(self.channel, idled, changed)

    async def close(self, closing: Closing) -> None:
        self.channel.close(closing)
        if self.live is not None:
            await self.live.close(*closing)

    def abort(self) -> None:
        self.channel.close(Closing(CLOSED_WITHOUT_A_WORD))
        if self.live is not None:
            self.live.transport.abort()


def _idled(channel: Channel, before: float, changed: Signal) -> float:
    __tracebackhide__ = True
    seconds = 0.0 if changed.is_set else before + _IDLE_WAIT
    channel.note_idling(seconds)
    return seconds


def _as_bytes(message: Message) -> bytes:
    return to_bytes(message) if isinstance(message, str) else bytes(message)


def _closing_of(live: Any) -> Closing:
    if live is None:
        return Closing(CLOSED_WITHOUT_A_WORD)
    return Closing(int(live.close_code or CLOSED_NORMALLY), live.close_reason or "")

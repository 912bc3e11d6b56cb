"""Tells a real Ctrl-C from ours, and lets a worker have the main thread run a function where it waits."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from callsheet._transports.patching.patches import Shared, patched, wrapped

# Nothing else listens for this signal, and one that comes late is ignored.
_KNOCK = getattr(signal, "SIGURG", None)
_PYTHONS_HANDLER = signal.default_int_handler
_ASYNCIOS_HANDLER = "_on_sigint"
"""It takes the place of ours while `asyncio.run` runs."""

_presses: list[int] = []
"""One for each real Ctrl-C that came while a trial or a message was under way."""
_errands: list[Callable[[FrameType | None], None]] = []


@contextmanager
def heeding_ctrl_c() -> Iterator[None]:
    """An app that is tested with interrupts catches them, so it would swallow a real one. That is raised again."""
    __tracebackhide__ = True
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    presses_before = len(_presses)
    try:
        with _handlers:
            yield
    finally:
        if len(_presses) > presses_before:
            raise KeyboardInterrupt


def can_knock(thread: threading.Thread) -> bool:
    """Only the main thread of a Unix can be woken from a wait."""
    return _KNOCK is not None and thread is threading.main_thread() and signal.getsignal(_KNOCK) is _on_knock


@contextmanager
def knocking(errand: Callable[[FrameType | None], None]) -> Iterator[Callable[[], None]]:
    """Gives a function that has the main thread call `errand` with the frame that it was in."""

    def knock() -> None:
        assert _KNOCK is not None
        signal.pthread_kill(threading.main_thread().ident or 0, _KNOCK)

    _errands.append(errand)
    try:
        yield knock
    finally:
        _errands.remove(errand)


def _on_ctrl_c(number: int, frame: FrameType | None) -> None:
    __tracebackhide__ = True
    _presses.append(number)
    raise KeyboardInterrupt


def _counting(handler: Callable[..., None]) -> Callable[..., None]:
    def on_ctrl_c(runner: asyncio.Runner, number: int, frame: FrameType | None, **options: Any) -> None:
        __tracebackhide__ = True
        if frame is not None:  # An injected one comes with none.
            _presses.append(number)
        handler(runner, number, frame, **options)

    return on_ctrl_c


def _on_knock(number: int, frame: FrameType | None) -> None:
    __tracebackhide__ = True
    for errand in list(_errands):
        errand(frame)


@contextmanager
def _handling(number: int, usual: object, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """A handler that someone else has set stays, whether it came before or comes meanwhile."""
    if signal.getsignal(number) is not usual:
        yield
        return
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        if signal.getsignal(number) is handler:
            signal.signal(number, earlier)


@contextmanager
def _installed() -> Iterator[None]:
    with ExitStack() as handlers:
        handlers.enter_context(_handling(signal.SIGINT, _PYTHONS_HANDLER, _on_ctrl_c))
        if signal.getsignal(signal.SIGINT) is _on_ctrl_c:
            # `asyncio.run` turns Ctrl-C into a cancellation only if it finds the handler that has this name.
            handlers.enter_context(patched([(signal, "default_int_handler", _on_ctrl_c)]))
        if hasattr(asyncio.Runner, _ASYNCIOS_HANDLER):
            handlers.enter_context(wrapped(asyncio.Runner, _ASYNCIOS_HANDLER, _counting))
        if _KNOCK is not None:
            handlers.enter_context(_handling(_KNOCK, signal.SIG_DFL, _on_knock))
        yield


_handlers = Shared(_installed)

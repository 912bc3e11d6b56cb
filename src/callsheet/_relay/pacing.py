"""Makes replayed requests finish in the order that they did while recording, without waiting out any recorded time.

A recording's `order` lists its steps: `n` is the sending of exchange n, and `-n` is its finishing. In

    [1, 2, -2, 3, -1, -3]

request 1 was slow: 2 was sent and finished, and 3 was sent, before its reply came. So reply 1 is held until those three
steps have happened in this run. A reply waits only for the steps between its own two. Requests that did not overlap may
therefore still be replayed in any order.

A run may take another course, as when the app now sends in turn what it once sent together. Then a held reply waits
for a request that will not come. Once nothing at all has happened for `STALL` seconds, the order is given up for good.

Some replies also wait for the app's own deadline. One that the app cancelled never finishes: it is held until it is
cancelled again. One that another thread gave up waiting for is held until that thread gives up again.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from callsheet._exchange import CANCELLED, Reply
from callsheet._relay.tap import next_tick
from callsheet._relay.waiting import GLANCE, Signal, Wait, is_in_asyncio, pause, task_switches
from callsheet._wire.bodies import is_event_stream
from callsheet._wire.events import AFTER_FRAME

STALL = 2.0
_STALL_OFF_COURSE = 0.4
"""Takes its place once a request has come out of turn."""
SPARE_SECONDS = 5.0
"""An app's deadline is awaited for twice as long as it took to fire while recording, and this much more."""
_UNKNOWN_DEADLINE = 60.0  # Format 1 does not say when a request was cancelled.

# The code that got the reply before this one needs a moment to act on it. A thread usually says when it has.
_HEAD_START = 0.25


class _Finisher(NamedTuple):
    thread: threading.Thread
    in_task: bool
    moved_on: Signal


class Pacer:
    def __init__(self, order: Sequence[int], on_overdue: Callable[[int, float | None], None]) -> None:
        """`on_overdue` may raise. It is given an exchange that was not cancelled again, and the seconds waited.

        Those are None where the block ended first.
        """
        self._positions = {step: position for position, step in enumerate(order)}
        self._has_happened = bytearray(len(order))
        self._latest_finished = _latest_finished(order)
        self._is_off_course = False
        self._signals: dict[int, Signal] = {}
        self._finishers: dict[int, _Finisher] = {}
        self._on_overdue = on_overdue
        self._progress = 0
        self._follows_order = True
        self._awaiting_deadline: set[HeldReply] = set()
        self._busy: dict[threading.Thread, Signal] = {}
        self._submitters: dict[threading.Thread, Signal] = {}
        """Those that have given a pool a job, and have not begun to wait since."""
        self._has_ended = False
        self._lock = threading.RLock()

    def send(self, number: int, reply: Reply) -> "HeldReply | None":
        """Note that exchange `number` was sent. Gives None if its reply has nothing to wait for."""
        awaits_deadline = reply.error == CANCELLED or (reply.deadline is not None and not reply.closed_early)
        if not self._positions and not awaits_deadline:
            return None
        held = HeldReply(self, number, reply)
        with self._lock:
            self.on_pause()
            self._happen(number)
            predecessor = self._latest_finished.get(number)
            if predecessor and not self._has_happened[self._positions[predecessor]]:
                self._is_off_course = True
            if awaits_deadline:
                self._awaiting_deadline.add(held)
        return held

    def on_pause(self) -> None:
        for threads in (self._busy, self._submitters):
            if moved_on := threads.pop(threading.current_thread(), None):
                moved_on.set()

    def on_submit(self) -> None:
        if not is_in_asyncio():  # An event loop hears of each job as it ends, however late it looks.
            self._submitters.setdefault(threading.current_thread(), Signal())

    def on_deadline(self, *, in_task: bool) -> None:
        for held in list(self._awaiting_deadline):
            is_elsewhere = in_task or held.thread is not threading.current_thread()
            if held.reply.error != CANCELLED and is_elsewhere:
                held.released.set()

    def give_up_order(self) -> None:
        with self._lock:
            self._follows_order = False
            for signal in self._signals.values():
                signal.set()

    @contextmanager
    def pacing(self) -> Iterator[None]:
        """At its end, nothing that is still held can become due."""
        self._has_ended = False
        try:
            yield
        finally:
            self._has_ended = True
            for held in list(self._awaiting_deadline):
                held.released.set()
            if self._signals:
                self.give_up_order()

    def finish(self, held: "HeldReply") -> None:
        with self._lock:
            self._awaiting_deadline.discard(held)
            if (position := self._positions.get(-held.number)) is not None:
                thread = threading.current_thread()
                moved_on = self._busy.setdefault(thread, Signal())
                self._finishers[position] = _Finisher(thread, held.in_task, moved_on)
            self._happen(-held.number)

    def waits(self, held: "HeldReply") -> Iterator[Wait]:
        __tracebackhide__ = True
        if held in self._awaiting_deadline:
            yield from self._until_deadline(held)
        if held.number in self._positions:
            start, end = self._positions[held.number] + 1, self._positions[-held.number]
            yield from self._until_happened(start, end)
            yield from self._head_start(held, start, end)

    def _happen(self, step: int) -> None:
        self._progress += 1
        if (position := self._positions.get(step)) is not None:
            self._has_happened[position] = True
            if signal := self._signals.pop(position, None):
                signal.set()

    def _until_deadline(self, held: "HeldReply") -> Iterator[Wait]:
        __tracebackhide__ = True
        patience = _UNKNOWN_DEADLINE
        if held.reply.deadline is not None:
            patience = 2 * held.reply.deadline + SPARE_SECONDS
        if not self._has_ended:
            yield Wait(held.released, patience)
        self._awaiting_deadline.discard(held)
        if held.reply.error == CANCELLED:
            self._on_overdue(held.number, None if self._has_ended else patience)
        elif not self._has_ended:
            yield pause(_HEAD_START)  # The thread that gave up may look once more.

    def _until_happened(self, start: int, end: int) -> Iterator[Wait]:
        while True:
            with self._lock:
                # Waiting for the last step that is missing wakes each reply about once, however many overlap.
                missing = self._has_happened.rfind(0, start, end)
                if missing < 0 or not self._follows_order:
                    return
                signal = self._signals.setdefault(missing, Signal())
                progress = self._progress
            yield Wait(signal, min(STALL, _STALL_OFF_COURSE) if self._is_off_course else STALL)
            if progress == self._progress and not self._awaiting_deadline:
                self.give_up_order()

    def _head_start(self, held: "HeldReply", start: int, end: int) -> Iterator[Wait]:
        finishers = (self._finishers.get(position) for position in reversed(range(start, end)))
        earlier = next(filter(None, finishers), None)
        if earlier is None or not self._follows_order:
            return
        if earlier.thread is threading.current_thread():
            if held.in_task:
                yield from task_switches()
            return
        yield from self._until_submitters_wait()
        # Nothing tells us when a thread ends, so we look again and again.
        glances = 2 if earlier.in_task else round(_HEAD_START / GLANCE)
        for _ in range(glances):
            if earlier.moved_on.is_set or not earlier.thread.is_alive():
                break
            yield Wait(earlier.moved_on, GLANCE)

    def _until_submitters_wait(self) -> Iterator[Wait]:
        """`as_completed` gives the jobs that finished before it was called in no order."""
        for thread, has_paused in list(self._submitters.items()):
            if thread is not threading.current_thread():
                yield Wait(has_paused, _HEAD_START)
                self._submitters.pop(thread, None)


class HeldReply:
    """A replayed reply, from when its request is sent until the app has it."""

    def __init__(self, pacer: Pacer, number: int, reply: Reply) -> None:
        self.number = number
        self.reply = reply
        self.thread = threading.current_thread()
        self.in_task = False
        self.released = Signal()
        self.finished_tick: int | None = None
        self._pacer = pacer

    def waits(self, *, in_task: bool) -> Iterator[Wait]:
        __tracebackhide__ = True
        self.in_task = in_task
        if self.finished_tick is None:
            yield from self._pacer.waits(self)

    def finish(self) -> None:
        if self.finished_tick is None:
            self.finished_tick = next_tick()
            self._pacer.finish(self)


def comes_all_at_once(reply: Reply) -> bool:
    """Whether a reply finishes with its head. Any other finishes with the last piece of its body."""
    if reply.status is None or reply.status >= 400:  # The body of an error is read ahead while recording.
        return True
    return not (reply.error or reply.body or reply.events or reply.raw)


def start_of_last_piece(reply: Reply, content: bytes) -> int:
    """The app may act on a stream's early events before the stream finishes, so only its last one waits."""
    if reply.error:
        return len(content)
    if not (reply.events or is_event_stream(reply.headers)):
        return 0
    return len(content) - len(AFTER_FRAME.split(content[:-1])[-1]) - 1


def seconds_to_be_cancelled(reply: Reply) -> float:
    """How long to hold a task that reads past the point where it left a stream while recording.

    Its deadline may have fired while it handled an event. Replay is quicker, so it gets further before that happens.
    """
    if reply.closed_early and reply.deadline is not None:
        return reply.deadline + SPARE_SECONDS
    return 0


def _latest_finished(order: Sequence[int]) -> dict[int, int]:
    """For each exchange, the one that had last finished when it was sent."""
    latest, found = 0, {}
    for step in order:
        if step < 0:
            latest = -step
        elif latest:
            found[step] = latest
    return found


def order_of(spans: Sequence[tuple[float, float]]) -> tuple[int, ...]:
    """A recording's `order`, from when each of its exchanges was sent and when it finished."""
    steps = [(sent, number) for number, (sent, _) in enumerate(spans, 1)]
    steps += [(finished, -number) for number, (_, finished) in enumerate(spans, 1)]
    order = tuple(step for _, step in sorted(steps))
    one_by_one = tuple(step for number in range(1, len(spans) + 1) for step in (number, -number))
    return () if order == one_by_one else order

"""Event loops, threads, and handlers that take too long."""

import asyncio
import contextvars
import functools
import re
import signal
import sqlite3
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from fuzzing_tools import NO_ARGUMENTS, TEXT, WHOLE, failure_of, headline, tool

from callsheet import FuzzFailure, TimedOut, afuzz_handler, fuzz_handler
from callsheet._fuzz.tracing.hooks import Tracer
from callsheet._fuzz.tracing.recording import Recorder
from callsheet._guard import patience

needs_signals = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    """Each hang would get two seconds more, in case it was only warming up."""
    monkeypatch.setattr(patience, "_LEAST_EXTRA", 0)
    monkeypatch.setattr(patience, "_EXTRA_TIMEOUTS", 0)


def spin():
    end = time.monotonic() + 20
    while time.monotonic() < end:
        pass


def stubborn():
    with suppress(BaseException):
        spin()
    spin()


async def waits():
    await asyncio.sleep(20)


async def blocks_the_loop():
    spin()


async def blocks_in_a_task():
    await asyncio.gather(blocks_the_loop())


async def swallows_cancellation():
    with suppress(asyncio.CancelledError):
        await waits()


HANGS = [spin, stubborn, waits, blocks_the_loop, blocks_in_a_task, swallows_cancellation]
RUNNERS = {
    "sync": lambda handler: fuzz_handler(NO_ARGUMENTS, handler, timeout=0.1, raises=BaseException),
    "async": lambda handler: asyncio.run(afuzz_handler(NO_ARGUMENTS, handler, timeout=0.1)),
}


@pytest.mark.slow
@pytest.mark.parametrize("handler", HANGS)
@pytest.mark.parametrize("run", RUNNERS.values(), ids=RUNNERS)
@pytest.mark.parametrize("on_main_thread", [True, False])
def test_a_hang_is_cut_short(handler, run, on_main_thread):
    with ThreadPoolExecutor(1) as pool, pytest.raises(FuzzFailure, match=r"outlasted the timeout of 0\.1 s") as caught:
        run(handler) if on_main_thread else pool.submit(run, handler).result()
    if handler is not swallows_cancellation:
        assert traceback.extract_tb(caught.value.__cause__.__traceback__)[0].name == handler.__name__


@needs_signals
@pytest.mark.parametrize("handler", [lambda: threading.Event().wait(20), lambda: re.match("(a+)+$", "a" * 28 + "!")])
def test_a_call_that_blocks_in_c_is_cut_short(handler):
    assert failure_of(NO_ARGUMENTS, handler, timeout=0.1).__cause__.__traceback__


def test_work_left_spinning_in_a_pool_is_ended():
    ended = threading.Event()

    def work():
        try:
            spin()
        finally:
            ended.set()

    assert "outlasted" in headline(failure_of(NO_ARGUMENTS, lambda: asyncio.to_thread(work), timeout=0.2))
    assert ended.wait(10)


class Retrier:
    """Loops that swallow everything. Each ends by itself in time, so that a failure of the timeout hangs nothing."""

    def __init__(self):
        self.end = time.monotonic() + 15
        self.lock = threading.Lock()
        self.cleaned_up = threading.Event()
        self.ran_out = False

    def goes_on(self):
        self.ran_out = self.ran_out or time.monotonic() > self.end
        return not self.ran_out

    def flat(self):
        try:
            with self.lock:
                while True:
                    try:
                        time.sleep(0.02)
                        if not self.goes_on():
                            break
                    except:  # noqa: E722
                        pass
        finally:
            self.cleaned_up.set()

    def nested(self):
        while not self.ran_out:
            try:
                while not self.ran_out:
                    with suppress(BaseException):
                        self.flat()
            except:  # noqa: E722
                continue

    def recursive(self):
        self.cleaned_up.set()
        try:
            while self.goes_on():
                time.sleep(0.02)
        except:  # noqa: E722
            self.recursive()

    async def waiting(self):
        try:
            while self.goes_on():
                with suppress(BaseException):
                    await asyncio.sleep(0.02)
        finally:
            self.cleaned_up.set()

    async def in_a_task(self):
        await asyncio.gather(self.waiting())

    async def blocking_a_task(self):
        async def block():
            self.flat()

        await asyncio.gather(block())

    async def in_a_pool(self):
        await asyncio.to_thread(self.nested)

    def on_its_own_loop(self):
        asyncio.run(self.waiting())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loop", "way"),
    [
        *[(loop, "sync") for loop in ("flat", "nested", "recursive", "waiting", "in_a_pool", "on_its_own_loop")],
        *[(loop, "async") for loop in ("in_a_task", "blocking_a_task")],
        ("nested", "thread"),
    ],
)
def test_a_loop_that_swallows_everything_is_stopped_and_cleans_up(loop, way):
    if loop == "on_its_own_loop" and not hasattr(signal, "setitimer"):
        pytest.skip("needs SIGALRM")
    retrier, tracer = Retrier(), sys.gettrace()
    handler = getattr(retrier, loop)
    with ThreadPoolExecutor(1) as pool, pytest.raises(FuzzFailure, match="outlasted"):
        pool.submit(RUNNERS["sync"], handler).result() if way == "thread" else RUNNERS[way](handler)
    assert retrier.cleaned_up.wait(5)
    assert retrier.lock.acquire(timeout=5)
    assert not retrier.ran_out
    assert sys.gettrace() is tracer


def as_ours(source, **names):
    """A function that passes for a part of callsheet."""
    return eval(source, {"__name__": "callsheet._fuzz.a_part", **names})


@pytest.mark.slow
@pytest.mark.parametrize("on_main_thread", [True, False])
@pytest.mark.parametrize("place", ["after a step", "at a yield"])
def test_a_timeout_that_falls_in_our_tracing_lets_a_task_clean_up(monkeypatch, place, on_main_thread):
    coroutines, delays, steps = [], [], []

    async def work():
        try:
            delays.extend([0.01] * 60)
            await asyncio.sleep(20)
        finally:
            steps.append("cleaned up")

    async def handler():
        coroutines.append(work())  # Kept, so that the garbage collector can't be what cleans up.
        await asyncio.gather(coroutines[-1])

    dawdle = as_ours("lambda: [sleep(delays.pop()) for _ in list(delays)]", sleep=time.sleep, delays=delays)
    if place == "after a step":
        slow_stop = as_ours("lambda tracer: (stop(tracer), dawdle())", stop=Tracer.stop, dawdle=dawdle)
        monkeypatch.setattr(Tracer, "stop", slow_stop)
    else:
        on_event = as_ours("lambda frame, event, argument: event == 'return' and dawdle()", dawdle=dawdle)
        on_call = as_ours(
            "lambda _, frame: on_event if frame.f_code is code else None", on_event=on_event, code=work.__code__
        )
        monkeypatch.setattr(Recorder, "_on_call", on_call)

    def fuzz():
        return asyncio.run(afuzz_handler(NO_ARGUMENTS, handler, timeout=0.3))

    with ThreadPoolExecutor(1) as pool, pytest.raises(FuzzFailure, match="outlasted"):
        fuzz() if on_main_thread else pool.submit(fuzz).result()
    assert steps == ["cleaned up"]


@pytest.mark.slow
@pytest.mark.parametrize("on_main_thread", [True, False])
def test_a_repeated_interruption_is_a_timeout_too(on_main_thread):
    caught = []

    def hang():
        for _ in range(1000):
            time.sleep(0.01)

    def hangs_again_in_its_cleanup():
        try:
            hang()
        except TimedOut:
            try:
                hang()
            except BaseException as error:
                caught.append(type(error))
                raise

    def fuzz():
        return failure_of(NO_ARGUMENTS, hangs_again_in_its_cleanup, timeout=0.1)

    if on_main_thread:
        fuzz()
    else:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fuzz).result()
    assert set(caught) == {TimedOut}


@pytest.mark.slow
def test_a_tracer_of_ours_does_not_shield_a_hang_and_is_put_back():
    source = "def trace(frame, event, argument):\n  if frame.f_code is slow: sleep(0.01)\n  return trace"
    module = {"__name__": "callsheet._fuzz.a_tracer", "sleep": time.sleep, "slow": Retrier.flat.__code__}
    exec(source, module)
    retrier, before = Retrier(), sys.gettrace()
    sys.settrace(module["trace"])
    try:
        failure_of(NO_ARGUMENTS, retrier.flat, timeout=0.1)
        after = sys.gettrace()
    finally:
        sys.settrace(before)
    assert not retrier.ran_out
    assert after is module["trace"]


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_a_cold_cache_is_no_timeout_but_an_example_that_is_always_slow_is(monkeypatch, is_async):
    monkeypatch.setattr(patience, "_LEAST_EXTRA", 20)
    cache = []

    def pause():
        return asyncio.sleep(0.4) if is_async else time.sleep(0.4)

    def fills_a_cache(on):
        if on and not cache:
            cache.append("warm")
            return pause()
        return None

    fuzz_handler(tool(on={"type": "boolean"}), fills_a_cache, timeout=0.3, max_examples=0)
    assert cache
    assert "outlasted the timeout of 0.3 s" in headline(failure_of(NO_ARGUMENTS, pause, timeout=0.3))


@pytest.mark.slow
def test_a_cache_of_results_does_not_excuse_every_slow_example(monkeypatch):
    monkeypatch.setattr(patience, "_LEAST_EXTRA", 20)
    slow = functools.cache(lambda n: time.sleep(0.1))
    assert "outlasted" in headline(failure_of(tool(n={"enum": [1, 2, 3, 4, 5]}), lambda n: slow(n), timeout=0.05))


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNNERS.values(), ids=RUNNERS)
def test_an_import_is_waited_for_but_not_for_ever(tmp_path, monkeypatch, run):
    (tmp_path / "slow_to_import.py").write_text("import time; time.sleep(0.3)")
    (tmp_path / "stuck_in_import.py").write_text("import time\nfor _ in range(200): time.sleep(0.1)")
    monkeypatch.syspath_prepend(tmp_path)

    async def handler():
        __import__("slow_to_import")
        await asyncio.sleep(0.001)

    run(handler)
    del sys.modules["slow_to_import"]
    monkeypatch.setattr(patience, "_MOST_FOR_IMPORTS", 0.5)
    with pytest.raises(FuzzFailure, match="outlasted"):
        run(lambda: __import__("stuck_in_import").__name__)


@pytest.mark.slow
def test_a_timeout_is_shrunk():
    failure = failure_of(tool(q=TEXT, on={"type": "boolean"}), lambda q, on: on and spin(), timeout=0.3)
    assert failure.example == {"q": "", "on": True}


@pytest.mark.slow
def test_there_is_no_deadline_of_hypothesis():
    calls = []
    fuzz_handler(NO_ARGUMENTS, lambda: calls.append(time.sleep(0.35)))
    assert len(calls) == 2


@pytest.mark.slow
@needs_signals
def test_someone_elses_timer_survives_overlapping_fuzzers():
    async def handler(n):
        await asyncio.sleep(0.001)

    async def both():
        await asyncio.gather(*(afuzz_handler(tool(n=WHOLE), handler, max_examples=count) for count in (3, 9)))

    def theirs(number, frame):
        pass

    before = signal.signal(signal.SIGALRM, theirs), signal.setitimer(signal.ITIMER_REAL, 1000)
    try:
        asyncio.run(both())
        assert signal.getsignal(signal.SIGALRM) is theirs
        assert 100 < signal.getitimer(signal.ITIMER_REAL)[0] < 1000
    finally:
        signal.setitimer(signal.ITIMER_REAL, *before[1])
        signal.signal(signal.SIGALRM, before[0])


def test_examples_share_one_loop_which_is_closed_afterwards():
    loops = set()

    async def handler(n):
        loops.add(asyncio.get_running_loop())

    fuzz_handler(tool(n=WHOLE), handler, max_examples=10)
    [loop] = loops
    assert loop.is_closed()


def test_a_sync_handler_keeps_its_thread_and_may_run_a_loop_of_its_own():
    rows = []
    with closing(sqlite3.connect(":memory:")) as db:

        def handler():
            rows.extend(db.execute("select ?", [asyncio.run(asyncio.sleep(0, 7))]))

        fuzz_handler(NO_ARGUMENTS, handler)
    assert rows[0] == (7,)


@pytest.mark.slow
def test_afuzz_runs_on_the_tests_own_loop_and_in_its_context():
    user = contextvars.ContextVar("user")
    seen = set()

    async def handler(n):
        seen.add((asyncio.get_running_loop(), user.get()))
        assert not 11 < n < 99

    async def test():
        user.set("the test's")
        with pytest.raises(FuzzFailure) as caught:
            await afuzz_handler(tool(n=WHOLE), handler, max_examples=1000)
        assert seen == {(asyncio.get_running_loop(), "the test's")}
        return caught.value

    failure = asyncio.run(test())
    assert failure.example == {"n": 12}
    assert str(failure).endswith("await handler(n=12)")


def test_cancelling_afuzz_leaves_no_thread_behind():
    async def test():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(afuzz_handler(NO_ARGUMENTS, waits), 0.2)

    asyncio.run(test())
    searches = [thread for thread in threading.enumerate() if thread.name == "callsheet-search"]
    assert not any(thread.join(10) or thread.is_alive() for thread in searches)


def test_fuzz_handler_in_a_running_loop_points_to_afuzz():
    async def test():
        fuzz_handler(NO_ARGUMENTS, waits)

    with pytest.raises(TypeError, match="await afuzz_handler"):
        asyncio.run(test())

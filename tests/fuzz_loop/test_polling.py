"""An app that polls a background response: its sleeps are skipped, and its deadline comes if the response does not."""

import asyncio
import functools
import itertools
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from time import monotonic as monotonic_bound_early

import anyio
import openai
import pytest
from gallery import CLOCK, calls_in, output, question
from loopback import DEAD_URL

from callsheet import FuzzFailure, LoopViolation, Running, afuzz_loop, fuzz_loop, simulate
from callsheet._blocks.polling import bindings
from callsheet._blocks.polling.sleeps import skipping
from callsheet._fuzz.loop import hidden_deadlines
from callsheet._simulator import runaway

client = openai.OpenAI(base_url=DEAD_URL, api_key="unused", max_retries=0)
async_client = openai.AsyncOpenAI(base_url=DEAD_URL, api_key="unused", max_retries=0)
QUICKLY = {"faults": ["stuck"], "max_examples": 0, "max_rounds": 1, "timeout": 2}
fuzz = functools.partial(fuzz_loop, **QUICKLY)
STUCK = [Running(polls=None)]
REQUEST = {"model": "gpt-5.5", "tools": [CLOCK], "extra_body": {"background": True}}
UNFINISHED = ("queued", "in_progress")
LONG = 60  # A wait that is not skipped outlasts the timeout.
HOUR = 3600


class GaveUp(Exception):
    pass


@pytest.fixture(autouse=True)
def few_polls(monkeypatch):
    monkeypatch.setattr(runaway, "MOST_POLLS", 200)
    monkeypatch.setattr(hidden_deadlines, "_POLLS_TO_GIVE_UP", 70)


def poll(response, pause=lambda: None, is_late=lambda: False):
    while response.status in UNFINISHED:
        if is_late():
            assert client.post(f"/responses/{response.id}/cancel", cast_to=object)["status"] == "cancelled"
            raise GaveUp
        pause()
        response = client.responses.retrieve(response.id)
    return response


async def poll_async(response, seconds=LONG, send=lambda request: request, is_late=lambda: False):
    while response.status in UNFINISHED:
        if is_late():
            raise GaveUp
        if seconds:
            await asyncio.sleep(seconds)
        response = await send(async_client.responses.retrieve(response.id))
    return response


def ask(wait_for, handler=lambda: "nine"):
    items = question()
    while calls := calls_in(response := wait_for(client.responses.create(input=items, **REQUEST))):
        items += response.output + [output(call.call_id, handler()) for call in calls]


async def ask_async(wait_for):
    items = question()
    while calls := calls_in(response := await wait_for(await async_client.responses.create(input=items, **REQUEST))):
        items += response.output + [output(call.call_id, "nine") for call in calls]


def nap():
    time.sleep(LONG)


def by_clock(read, limit=HOUR, pause=nap):
    def wait_for(response):
        deadline = read() + limit
        return poll(response, pause, lambda: read() > deadline)

    return wait_for


def by_count(response):
    polls = itertools.count()
    return poll(response, nap, lambda: next(polls) == 20)


def backing_off(response, most=float("inf")):
    delays = (0.5 * 2**attempt for attempt in itertools.count())
    began = time.monotonic()
    return poll(response, lambda: time.sleep(next(delays)), lambda: time.monotonic() - began > most)


def with_tenacity(response):
    tenacity = pytest.importorskip("tenacity")
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda polled: polled.status in UNFINISHED),
        wait=tenacity.wait_exponential(max=LONG),
        stop=tenacity.stop_after_delay(HOUR),
    )
    return retrying(client.responses.retrieve, response.id)


def resuming(response, most=HOUR):
    deadline = time.monotonic() + most
    cursor = 0
    while time.monotonic() < deadline:
        for event in client.responses.retrieve(response.id, stream=True, starting_after=cursor):
            cursor = event.sequence_number
            if event.type == "response.completed":
                return event.response
        nap()
    raise GaveUp


resumes = pytest.mark.skipif(int(openai.__version__.split(".")[0]) < 2, reason="this SDK may not resume a stream")


def read_through_a_class():
    class Timer:
        clock = time.monotonic

    return Timer().clock()


DEADLINES = {
    "a count": by_count,
    "monotonic": by_clock(lambda: time.monotonic()),
    "time": by_clock(lambda: time.time()),
    "perf_counter": by_clock(lambda: time.perf_counter()),
    "nanoseconds": by_clock(lambda: time.monotonic_ns(), HOUR * 10**9),
    "bound early": by_clock(lambda: monotonic_bound_early()),
    "held by a class": by_clock(read_through_a_class),
    "no sleep": by_clock(lambda: time.monotonic(), pause=lambda: None),
    "datetime": by_clock(lambda: datetime.now(UTC), timedelta(hours=1)),
    "backoff": functools.partial(backing_off, most=HOUR),
    "tenacity": with_tenacity,
    "a resumed stream": pytest.param(resuming, marks=resumes),
}


@pytest.mark.parametrize("wait_for", DEADLINES.values(), ids=DEADLINES)
def test_a_poller_meets_its_deadline(wait_for):
    with pytest.raises(Exception, match=r"^$|RetryError") as raised, simulate(STUCK):
        ask(wait_for)
    assert raised.typename in ("GaveUp", "RetryError")


async def with_timeout(response, **how):
    async with asyncio.timeout(HOUR):
        return await poll_async(response, **how)


async def with_fail_after(response):
    with anyio.fail_after(HOUR):
        return await poll_async(response)


async def by_the_loops_time(response):
    loop = asyncio.get_running_loop()
    deadline = loop.time() + HOUR
    return await poll_async(response, is_late=lambda: loop.time() > deadline)


def fetch(name):
    return client.responses.retrieve(name)


async def from_threads(response):
    async with asyncio.timeout(HOUR):
        while response.status in UNFINISHED:
            response = await asyncio.to_thread(fetch, response.id)
            await asyncio.sleep(LONG if response.status in UNFINISHED else 0)
    return response


ASYNC_DEADLINES = {
    "timeout": with_timeout,
    "no sleep": functools.partial(with_timeout, seconds=0),
    "wait_for": lambda response: asyncio.wait_for(poll_async(response), HOUR),
    "fail_after": with_fail_after,
    "loop.time": by_the_loops_time,
    "each poll in a task": functools.partial(with_timeout, send=asyncio.ensure_future),
}


@pytest.mark.parametrize("wait_for", ASYNC_DEADLINES.values(), ids=ASYNC_DEADLINES)
def test_an_async_poller_meets_its_deadline(wait_for):
    with pytest.raises((TimeoutError, GaveUp)), simulate(STUCK):
        asyncio.run(ask_async(wait_for))


def test_a_deadline_comes_after_as_many_polls_as_it_would():
    with pytest.raises(GaveUp), simulate(STUCK) as run:
        ask(by_clock(lambda: time.monotonic(), 10.5 * LONG))
    assert [exchange.method for exchange in run.history.exchanges] == ["POST", *["GET"] * 11, "POST"]


def test_hypothesis_reads_the_real_time():
    with simulate(STUCK):
        with pytest.raises(GaveUp):
            ask(by_count)
        reading = eval("time.monotonic()", {"__name__": "hypothesis.core", "time": time})
    assert reading <= time.monotonic()


def test_a_timer_that_is_set_late_has_its_full_time():
    async def wait_for(response):
        with pytest.raises(TimeoutError):
            await with_timeout(response)
        async with asyncio.timeout(LONG):
            await asyncio.wait([asyncio.Future()], timeout=0.01)
            return await async_client.post(f"/responses/{response.id}/cancel", cast_to=type(response))

    with simulate(STUCK) as run:
        asyncio.run(asyncio.wait_for(ask_async(wait_for), 2 * HOUR))
    assert run.history.exchanges[-1].response["status"] == "cancelled"


def ending_in_pythons_own_error():
    try:
        return ask(DEADLINES["datetime"])
    except GaveUp:
        return Future().result(timeout=0)


SOUND_APPS = {
    "sync": ending_in_pythons_own_error,
    "a bare wait_for": lambda: asyncio.wait_for(ask_async(poll_async), HOUR),
    "each poll in a thread": lambda: ask_async(from_threads),
}


@pytest.mark.slow
@pytest.mark.parametrize("app", SOUND_APPS.values(), ids=SOUND_APPS)
def test_a_poller_with_a_deadline_passes(app):
    def patchable():
        return time.sleep, time.monotonic, monotonic_bound_early, vars(datetime)["now"], asyncio.BaseEventLoop.call_at

    real = patchable()
    assert "stuck" not in str(fuzz(app))
    assert patchable() == real
    assert sys.getprofile() is None


@pytest.mark.slow
def test_the_tests_own_tasks_keep_the_real_time():
    readings = []

    async def heartbeat():
        while True:
            readings.append(time.monotonic())
            await asyncio.sleep(0.001)

    async def test():
        beating = asyncio.create_task(heartbeat())
        async with asyncio.timeout(HOUR / 2):
            await afuzz_loop(lambda: ask_async(with_timeout), **QUICKLY)
        beating.cancel()

    asyncio.run(test())
    assert len(readings) > 1
    assert max(readings) <= time.monotonic()


async def within_seconds(request):
    async with asyncio.timeout(30):
        return await request


ENDLESS_APPS = {
    "only logs the time": lambda: ask(lambda response: poll(response, lambda: str(datetime.now(UTC)))),
    "bounds each poll": lambda: ask_async(functools.partial(poll_async, send=within_seconds)),
}


@pytest.mark.slow
@pytest.mark.parametrize("app", ENDLESS_APPS.values(), ids=ENDLESS_APPS)
def test_a_poller_with_no_end_is_found(app):
    with pytest.raises(FuzzFailure, match="runaway-loop: the app polls for ever") as raised:
        fuzz(app)
    assert "Running(polls=None)" in str(raised.value)


@pytest.mark.parametrize(
    ("wait_for", "after"),
    [
        (lambda response: poll(response, nap), "200 polls"),
        (backing_off, "sleeping for a year"),
        pytest.param(functools.partial(resuming, most=float("inf")), "200 polls", marks=resumes),
    ],
)
def test_its_regression_test_fails(wait_for, after):
    with pytest.raises(LoopViolation, match=f"polls for ever.* after {after}"), simulate(STUCK):
        ask(wait_for)


def from_a_pool(response):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        try:
            return pool.submit(poll, response, nap, stop.is_set).result(timeout=HOUR)
        finally:
            stop.set()


def on_uvloop():
    pytest.importorskip("uvloop").run(ask_async(with_timeout))


HIDDEN_DEADLINES = {
    "reads time.monotonic under a name": lambda: ask(by_clock(lambda clock=REAL_CLOCKS[0]: clock())),
    "another thread that waits": lambda: ask(from_a_pool),
    "an event loop whose timers": on_uvloop,
}
REAL_CLOCKS = [time.monotonic]


@pytest.mark.slow
@pytest.mark.parametrize("reason", HIDDEN_DEADLINES)
def test_a_deadline_that_cannot_be_moved_is_remarked_on(reason):
    report = str(fuzz(HIDDEN_DEADLINES[reason]))
    assert "a stuck response was not judged" in report
    assert reason in report


@pytest.mark.slow
def test_a_wait_that_cannot_be_skipped_is_remarked_on(monkeypatch):
    monkeypatch.setattr(hidden_deadlines, "_SECONDS_OF_GRACE", 0)
    monkeypatch.setattr(hidden_deadlines, "_SECONDS_PER_POLL", 0.001)
    report = fuzz(lambda: ask(lambda response: poll(response, lambda: threading.Event().wait(0.002))))
    assert "waits between polls in a way that can't be skipped" in str(report)


@pytest.mark.slow
def test_a_mocked_clock_is_left_alone(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    readings = set()

    def read():
        readings.add((time.time(), time.monotonic()))
        return time.time()

    assert "frozen or mocked" in str(fuzz(lambda: ask(by_clock(read))))
    assert {wall for wall, _ in readings} == {1e9}
    assert max(steady for _, steady in readings) <= time.monotonic()


def test_a_mocked_sleep_is_left_alone(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    with pytest.raises(GaveUp), simulate(STUCK):
        ask(by_clock(lambda: time.monotonic(), LONG))
    assert set(slept) == {LONG}


@pytest.mark.parametrize("module", [time, asyncio])
def test_a_sleep_that_an_earlier_test_mocked_is_skipped_again(monkeypatch, module):
    real = module.sleep
    bindings._bindings.cache_clear()
    with monkeypatch.context() as earlier_test:
        earlier_test.setattr(module, "sleep", lambda seconds: None)
        with skipping(lambda seconds: True):
            pass
    with skipping(lambda seconds: True):
        assert module.sleep is not real
    assert module.sleep is real


def test_only_the_sleep_after_a_poll_is_skipped_and_no_clock_moves():
    slept = []

    def short_nap():
        began = time.monotonic()
        time.sleep(0.005)
        slept.append(time.monotonic() - began)

    def pause():
        bystander = threading.Thread(target=short_nap)
        bystander.start()
        bystander.join()
        nap()
        short_nap()

    with simulate([Running(polls=1)]):
        ask(by_clock(lambda: time.monotonic(), LONG, pause))
        ask(poll)
        short_nap()
    assert len(slept) == 5
    assert min(slept) > 0.004


def test_a_watchdog_is_not_taken_for_the_poller():
    async def wait_for(response):
        watchdog = asyncio.create_task(asyncio.sleep(LONG))
        poller = asyncio.create_task(poll_async(response))
        [first], _ = await asyncio.wait([watchdog, poller], return_when=asyncio.FIRST_COMPLETED)
        assert first is poller
        return poller.result()

    with simulate([Running()]):
        asyncio.run(ask_async(wait_for))


def test_a_worker_that_is_older_than_the_block_meets_its_deadline():
    async def test():
        worker = asyncio.create_task(ask_async(by_the_loops_time))
        with simulate(STUCK):
            await worker

    with pytest.raises(GaveUp):
        asyncio.run(test())


def test_a_script_with_no_running_part_patches_nothing():
    real = time.sleep
    with simulate(["Done."]):
        ask(poll)
        assert time.sleep is real

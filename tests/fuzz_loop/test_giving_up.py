"""What an app may do when the server fails: end with an error of its own, and wait before it tries again."""

import asyncio
import functools
import json
import sys
import threading
import time
from time import sleep as sleep_bound_early

import anyio
import openai
import pytest
from gallery import CLOCK, calls_in, output, question
from loopback import DEAD_URL

from callsheet import FuzzFailure, fuzz_loop

client = openai.OpenAI(base_url=DEAD_URL, api_key="unused", max_retries=0)
async_client = openai.AsyncOpenAI(base_url=DEAD_URL, api_key="unused", max_retries=0)
fuzz = functools.partial(fuzz_loop, faults=["rate-limit"], max_examples=0, max_rounds=1, timeout=2)
LONG = 60  # A wait that is not skipped outlasts the timeout.


class Unavailable(Exception):
    pass


def ask(handler=lambda: "nine"):
    items = question()
    while calls := calls_in(response := client.responses.create(model="gpt-5.5", tools=[CLOCK], input=items)):
        items += response.output + [output(call.call_id, handler(**json.loads(call.arguments))) for call in calls]


async def ask_async():
    items = question()
    while calls := calls_in(
        response := await async_client.responses.create(model="gpt-5.5", tools=[CLOCK], input=items)
    ):
        items += response.output + [output(call.call_id, "nine") for call in calls]


def on_failure(react):
    def app():
        try:
            ask()
        except openai.APIError as error:
            react(error)

    return app


def throw(error, cause=None):
    if cause is None:
        raise error
    raise error from cause


def after_a_cache_miss(error):
    try:
        {}["answer"]
    except KeyError:
        raise Unavailable from None


def after_an_apology(error):
    try:
        client.responses.create(model="gpt-5.5", input="Say sorry.")
    finally:
        raise Unavailable from error


GIVING_UP = {
    "cause": lambda error: throw(Unavailable(), error),
    "context": lambda error: throw(Unavailable()),
    "group": lambda error: throw(ExceptionGroup("all failed", [error])),
    "from a group": lambda error: throw(Unavailable(), ExceptionGroup("all failed", [error])),
    "exit": lambda error: sys.exit(1),
    "cache miss": after_a_cache_miss,
    "apology": after_an_apology,
}
SLIPS = {
    "attribute": lambda error: error.mesage,
    "parsing": lambda error: json.loads(error.message),
    "beside a crash": lambda error: throw(ExceptionGroup("two", [error, KeyError()])),
}


@pytest.mark.slow
@pytest.mark.parametrize("react", GIVING_UP.values(), ids=GIVING_UP)
def test_an_app_may_give_up_with_its_own_error(react):
    met = set()
    fuzz(on_failure(lambda error: met.add(type(error)) or react(error)), faults=["rate-limit", "disconnect"])
    assert met == {openai.RateLimitError, openai.APIConnectionError}


@pytest.mark.slow
@pytest.mark.parametrize("react", SLIPS.values(), ids=SLIPS)
def test_a_slip_while_giving_up_is_a_crash(react):
    with pytest.raises(FuzzFailure, match="raise its own error `from`"):
        fuzz(on_failure(react))


@pytest.mark.slow
def test_a_crash_in_a_retry_is_not_excused_by_the_fault_that_was_survived():
    def retry(error):
        client.responses.create(model="gpt-5.5", input="Again.")
        crash = ValueError("bad state")
        crash.status_code = error.status_code
        throw(crash)

    with pytest.raises(FuzzFailure, match="ValueError: bad state"):
        fuzz(on_failure(retry))


@pytest.mark.slow
def test_a_wrapped_crash_on_a_truncated_call_still_fails():
    def app():
        try:
            ask()
        except Exception as error:
            raise Unavailable from error

    with pytest.raises(FuzzFailure, match="Truncated"):
        fuzz(app, faults=["rate-limit", "truncated"])


def retrying(wait, attempt=ask):
    def app():
        while True:
            try:
                return attempt()
            except openai.APIError:
                pass
            wait()

    return app


def retrying_async(wait, attempt=ask_async):
    async def app():
        while True:
            try:
                return await attempt()
            except openai.APIError:
                pass
            await wait()

    return app


def with_tenacity(attempt):
    tenacity = pytest.importorskip("tenacity")
    return tenacity.retry(wait=tenacity.wait_fixed(LONG), stop=tenacity.stop_after_attempt(2))(attempt)


RETRIES = {
    "time": lambda: retrying(lambda: time.sleep(LONG)),
    "bound early": lambda: retrying(lambda: sleep_bound_early(LONG)),
    "around a loop": lambda: retrying(lambda: time.sleep(LONG), lambda: asyncio.run(ask_async())),
    "asyncio": lambda: retrying_async(lambda: asyncio.sleep(LONG)),
    "anyio": lambda: retrying_async(lambda: anyio.sleep(LONG)),
    "in a task": lambda: retrying_async(lambda: asyncio.sleep(LONG), lambda: asyncio.create_task(ask_async())),
    "in a thread": lambda: retrying_async(lambda: asyncio.sleep(LONG), lambda: asyncio.to_thread(ask)),
    "tenacity": lambda: with_tenacity(ask),
    "async tenacity": lambda: with_tenacity(ask_async),
}


@pytest.mark.slow
@pytest.mark.parametrize("make_app", RETRIES.values(), ids=RETRIES)
def test_the_wait_before_a_retry_is_skipped(make_app):
    real = (time.sleep, asyncio.sleep, sleep_bound_early)
    fuzz(make_app())
    assert (time.sleep, asyncio.sleep, sleep_bound_early) == real


@pytest.mark.slow
def test_every_other_sleep_takes_its_time():
    slept = {}

    def nap(where):
        start = time.monotonic()
        time.sleep(0.005)
        slept.setdefault(where, []).append(time.monotonic() - start)

    def wait():
        bystander = threading.Thread(target=nap, args=["another thread"])
        bystander.start()
        bystander.join()
        time.sleep(LONG)
        nap("a second sleep")

    fuzz(retrying(wait))
    fuzz(retrying(lambda: None, lambda: ask(lambda: nap("a handler"))))
    fuzz(on_failure(lambda error: ask() or nap("after the retry")))
    assert len(slept) == 4
    assert min(map(min, slept.values())) > 0.004

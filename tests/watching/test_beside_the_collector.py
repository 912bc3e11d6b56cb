"""The garbage collector runs finalizers in the midst of any other code, and our hooks then run there too."""

import asyncio
import contextvars
import gc

import pytest
from chats import Chat, failure_of

from callsheet import simulate

UNDER_THE_COLLECTOR = """
import asyncio, contextvars, gc
from concurrent.futures import ThreadPoolExecutor
from callsheet import simulate, use_cassette

async def close():
    pass

class StartsATask:  # As the SDK's async client does.
    def __del__(self):
        asyncio.get_running_loop().create_task(close())

class SubmitsAJob:
    def __del__(self):
        pool.submit(int)

async def main():
    variables = [contextvars.ContextVar(str(number)) for number in range(40)]
    for number in range(400):
        variables[1 + number // 11].set(object())  # Only a context of some sizes leads to a crash.
        gc.collect(0)
        garbage = {kind}()
        garbage.cycle = garbage
        del garbage
        gc.set_threshold(gc.get_count()[0] + number % 5)  # The collection then falls at each step of the change.
        variables[0].reset(variables[0].set(number))
        gc.set_threshold(700)
    gc.collect()
    await asyncio.sleep(0)

with ThreadPoolExecutor(1) as pool, {block}:
    pool.submit(int).result()
    asyncio.run(main())
print("It ended.")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "block"),
    [("StartsATask", "simulate(handlers={'close': close})"), ("SubmitsAJob", "use_cassette('none.json', 'record')")],
)
def test_a_finalizer_that_starts_work_does_not_crash_python(pytester, kind, block):
    script = pytester.makepyfile(UNDER_THE_COLLECTOR.format(kind=kind, block=block))
    result = pytester.runpython(script)
    assert (result.ret, result.outlines) == (0, ["It ended."])


def test_an_abandoned_handler_changes_nothing_where_it_is_closed():
    async def book():
        await asyncio.sleep(0)

    with simulate(handlers={"book": book}):
        abandoned = book()
        contextvars.Context().run(abandoned.send, None)
        elsewhere = contextvars.Context()
        elsewhere.run(abandoned.close)
    assert dict(elsewhere) == {}


class BooksTwice(Chat):
    def dispatch(self, call):
        super().dispatch(call)
        return super().dispatch(call)


@pytest.fixture
def frozen():
    """As a server does before it forks."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.slow
@pytest.mark.usefixtures("frozen")
@pytest.mark.parametrize("handlers", [None, {"book": "chats:book"}], ids=["found", "named"])
def test_a_handler_that_was_frozen_is_watched(handlers):
    failure = failure_of(BooksTwice, faults=False, messages=["Book it."], handlers=handlers)
    assert "repeated-run" in str(failure)

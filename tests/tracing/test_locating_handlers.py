"""`fuzz_loop` finds each tool's function, however the app gets to it, or says that it did not."""

import asyncio
import functools
import importlib
import json
import linecache
import queue
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import anyio.to_thread
import pytest
from traced_apps import (
    Planted,
    app_of,
    ask,
    ask_async,
    assert_watched,
    by_table,
    calls_of,
    client,
    hidden,
    missed_lines,
    never,
    quick_handler,
    quick_loop,
    request_after,
    tool,
)

from callsheet import FuzzFailure

pytestmark = pytest.mark.slow

REFUND = tool("refund", order=str)
TRACK = tool("track", parcel=str)
BOTH = [REFUND, TRACK]


def refund(order):
    if order != hidden("ORD"):
        return "no such order"
    if never():
        return "never refund"
    return "refunded"


def track(parcel):
    if never():
        return "never track"
    return "on its way"


def handler_like(name, label, parameter="order", result="'done'", keyword="def"):
    """A function with code and a source of its own, so that one app can hold a tool for each way to dispatch."""
    source = textwrap.dedent(f"""\
        {keyword} {name}({parameter}):
            if never():
                return "never {label}"
            return {result}
        """)
    file = f"<{label}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"never": never}
    exec(compile(source, file, "exec"), namespace)
    return namespace[name]


def without_wraps(function):
    def wrapper(*args, **kwargs):
        if never():
            return "a wrapper's lines are no tool's"
        return function(*args, **kwargs)

    return wrapper


def with_wraps(function):
    return functools.wraps(function)(without_wraps(function))


class Shop:
    def a_method(self, order):
        if never():
            return "never method"
        return "refunded"

    def __call__(self, order):
        if never():
            return "never object"
        return "refunded"


def handle_layered(order):
    if never():
        return "never outer"
    return layered(order)


def streamed(order):
    if never():
        return "never generator"
    yield "refunded"
    yield " in full"


layered = handler_like("layered", "inner")
in_a_chain = handler_like("give_back", "chain")
behind_a_lambda = handler_like("give_back", "lambda")
takes_the_dict = handler_like("give_back", "dict", "arguments", result=repr('it is "döne"'))
says_nothing = handler_like("on_silent", "silent", "arguments", result="True")
shared = handler_like("look_up", "shared")
TABLE = {
    "in_a_table": handler_like("in_a_table", "table"),
    "wraps": with_wraps(handler_like("give_back", "wraps")),
    "no_wraps": without_wraps(handler_like("give_back", "no wraps")),
    "partial": functools.partial(handler_like("give_back", "partial", "bank, order"), "bank"),
    "lambda": lambda order: behind_a_lambda(order),
    "object": Shop(),
    "cached": functools.lru_cache(handler_like("cached", "cached")),
    "first_of_two": shared,
    "second_of_two": shared,
    "layered": handle_layered,
}


def in_every_way(name, arguments):
    if name == "chain":
        return in_a_chain(arguments["order"])
    if name == "whole":
        return takes_the_dict(arguments)
    if name == "silent":
        return says_nothing(arguments)
    if name == "streamed":
        return "".join(streamed(**arguments))
    return (TABLE.get(name) or getattr(Shop(), name))(**arguments)


def test_each_way_to_dispatch():
    names = [*TABLE, "chain", "whole", "silent", "streamed", "a_method"]
    reach = quick_loop(lambda: ask([tool(name, order=str) for name in names], in_every_way))
    in_the_table = ["table", "wraps", "no wraps", "partial", "lambda", "object", "cached", "shared", "outer", "inner"]
    assert_watched(reach, *in_the_table, "chain", "dict", "silent", "generator", "method")
    assert reach.calls.keys() == set(names)


def test_an_app_that_takes_one_call_at_a_time():
    tools = [tool("wraps", order=str), tool("no_wraps", order=str)]
    assert_watched(quick_loop(lambda: ask(tools, in_every_way, parallel_tool_calls=False)), "wraps", "no wraps")


def fresh_refund():
    refunded = []

    def refund(order):
        if order == hidden("ORD"):
            refunded.append(order)
        if never():
            return "never closure"
        return len(refunded)

    return refund


def test_a_closure_that_is_made_in_each_run_even_if_must_reach_names_another_of_its_kind():
    assert_watched(quick_loop(lambda: app_of(fresh_refund())(), must_reach=fresh_refund()), "closure")


def test_must_reach_may_name_what_calls_the_handlers():
    reach = quick_loop(lambda: ask([tool("chain", order=str)], in_every_way), must_reach=[ask, in_every_way])
    assert_watched(reach, "chain")


def test_tools_without_arguments():
    def opening_hours():
        if never():
            return "never named"
        return "nine to five"

    def now():
        if never():
            return "never unnamed"
        return "noon"

    tools = [tool("openingHours"), tool("get_time")]
    reach = quick_loop(lambda: ask(tools, by_table(openingHours=opening_hours, get_time=now)))
    assert_watched(reach, "named", "unnamed")


def test_a_handler_that_calls_another_tools_handler():
    def cancel(booking):
        if never():
            return "never cancel"
        return track(booking)

    assert_watched(quick_loop(app_of(cancel, track)), "cancel", "track")


def test_code_that_stands_in_the_loop_is_named_and_the_loop_is_not_taken_for_it():
    def refund():
        request = {"input": "Hello"}
        while calls_of(response := client.responses.create(model="gpt-5.5", tools=[REFUND], **request)):
            request = request_after(response, [json.loads(call.arguments)["order"] for call in calls_of(response)])

    assert "found no function for refund" in str(quick_loop(refund))


def partly_inline(name, arguments):
    if name == "refund":
        if arguments["order"] == hidden("ORD"):
            return hidden("REFUNDED")
        return "no such order"
    return track(**arguments)


def test_code_that_stands_in_a_dispatcher_is_named_but_still_gives_its_comparisons():
    outputs = set()

    def dispatch_all(dispatch, *calls):
        results = list(map(dispatch, *calls))
        outputs.update(results)
        return results

    reach = quick_loop(lambda: ask(BOTH, partly_inline, dispatch_all))
    assert "found no function for refund, so" in str(reach)
    assert missed_lines(reach) == ['return "never track"']
    assert hidden("REFUNDED") in outputs


def test_what_can_not_be_watched_is_named():
    async def refund(order):
        yield "refunded"

    async def dispatch(name, arguments):
        if name == "refund":
            return [part async for part in refund(**arguments)]
        return dict(**arguments)

    assert "found no function for refund, track, so" in str(quick_loop(lambda: ask_async(BOTH, dispatch)))


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages" / "installed_shop"
    folder.mkdir(parents=True)
    monkeypatch.syspath_prepend(folder.parent)

    def install(**modules):
        for name, source in modules.items():
            (folder / f"{name}.py").write_text(textwrap.dedent(source), encoding="utf-8")
        importlib.invalidate_caches()
        return importlib.import_module("installed_shop")

    yield install
    for name in [name for name in sys.modules if name.startswith("installed_shop")]:
        del sys.modules[name]


def test_handlers_in_an_installed_package_and_the_rest_of_that_package(install):
    package = install(
        __init__="""
        from installed_shop.bank import pay

        def refund(order):
            return pay(order, 1)

        def where_is(parcel):
            if parcel is None:
                return "never renamed"
            return "on its way"
        """,
        bank="""
        def pay(reference, amount):
            if not amount:
                return "never installed"
            return "paid"
        """,
    )
    reach = quick_loop(lambda: ask(BOTH, by_table(refund=package.refund, track=package.where_is)))
    assert_watched(reach, "installed", "renamed")


def test_a_frameworks_function_that_happens_to_have_the_tools_name(install):
    framework = install(
        __init__="""
        def refund(function, arguments):
            if function is None:
                return "a framework's lines are no tool's"
            return function(**arguments)
        """
    )
    assert_watched(quick_loop(lambda: ask([REFUND], lambda _, given: framework.refund(in_a_chain, given))), "chain")


@pytest.fixture
def old_pool():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield pool


@pytest.fixture
def on_an_old_worker():
    jobs, results = queue.Queue(), queue.Queue()

    def work():
        while job := jobs.get():
            results.put(job())

    def run(job):
        jobs.put(job)
        return results.get()

    worker = threading.Thread(target=work)
    worker.start()
    yield run
    jobs.put(None)
    worker.join()


def on_a_new_pool(job):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result()


def on_a_new_thread(job):
    results = []
    thread = threading.Thread(target=lambda: results.append(job()))
    thread.start()
    thread.join()
    return results


def test_each_way_to_dispatch_to_a_thread(old_pool, on_an_old_worker):
    ways = {
        "old_pool": lambda job: old_pool.submit(job).result(),
        "old_worker": on_an_old_worker,
        "new_pool": on_a_new_pool,
        "new_thread": on_a_new_thread,
    }
    handlers = {name: handler_like(name, name) for name in ways}

    def dispatch(name, arguments):
        return ways[name](functools.partial(handlers[name], **arguments))

    assert_watched(quick_loop(lambda: ask([tool(name, order=str) for name in ways], dispatch)), *ways)


async def refund_slowly(order):
    await asyncio.sleep(0)
    if order != hidden("ORD"):
        return "no such order"
    await asyncio.sleep(0)
    if never():
        return "never awaited"
    return "refunded"


def test_each_way_to_dispatch_in_async_code():
    in_a_task = handler_like("task", "task", keyword="async def")
    on_a_thread = handler_like("thread", "thread")

    async def cancel(order):
        return await anyio.to_thread.run_sync(refund, order)

    def not_a_handlers():
        if never():
            return "this runs while a handler waits"
        return None

    handlers = {
        "awaited": refund_slowly,
        "task": lambda **arguments: asyncio.create_task(in_a_task(**arguments)),
        "thread": lambda **arguments: asyncio.to_thread(on_a_thread, **arguments),
        "cancel": cancel,
    }

    def dispatch(name, arguments):
        asyncio.get_running_loop().call_soon(not_a_handlers)
        return handlers[name](**arguments)

    reach = quick_loop(lambda: ask_async([tool(name, order=str) for name in handlers], dispatch))
    assert_watched(reach, "awaited", "task", "thread", "refund")


def check_pin(pin):
    if pin == hidden("PIN"):
        raise Planted


async def check_pin_slowly(pin):
    await asyncio.sleep(0)
    check_pin(pin)


async def by_to_thread(user, pin):
    if user == hidden("USER"):
        await asyncio.to_thread(lambda: check_pin(pin))


async def by_tasks(user, pin):
    if user == hidden("USER"):
        await asyncio.gather(check_pin_slowly(pin), asyncio.sleep(0))


def by_a_pool(user, pin):
    if user == hidden("USER"):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(check_pin, pin=pin).result()


def by_a_thread(user, pin):
    matches = []
    if user == hidden("USER"):
        expected = hidden("PIN")
        thread = threading.Thread(target=lambda: matches.append(pin == expected))
        thread.start()
        thread.join()
    if any(matches):
        raise Planted


@pytest.mark.parametrize("handler", [by_to_thread, by_tasks, by_a_pool, by_a_thread])
def test_what_a_handler_hands_on_is_traced_too(handler):
    with pytest.raises(FuzzFailure, match="Planted"):
        quick_handler(handler)


class Claim(NamedTuple):
    order: str


def test_the_constructor_of_a_named_tuple_is_no_handler():
    ledger = []

    def dispatch(name, arguments):
        ledger.extend(Claim(**arguments) for _ in ("debit", "credit"))
        return "noted"

    reach = quick_loop(lambda: ask([REFUND], dispatch))
    assert "found no function for refund" in str(reach)

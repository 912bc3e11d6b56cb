"""A watched function behaves as it did, and nothing of the watching is left when the fuzzer ends."""

import asyncio
import inspect
import logging
import sys
import threading
import traceback
import types
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from traced_apps import Planted, app_of, ask, by_table, hidden, never, quick_handler, quick_loop, tool, tool_for

from callsheet import FuzzFailure, afuzz_handler
from callsheet._fuzz.tracing.watcher import Watcher

ONE_VALUE = {"code": st.just("a")}


def hooks():
    methods = [threading.Thread.start, threading.Condition.notify, Future.set_running_or_notify_cancel]
    methods += [ThreadPoolExecutor.submit, asyncio.BaseEventLoop.create_task]
    return [sys.gettrace(), sys.getprofile(), threading.gettrace(), threading.getprofile(), *methods]


def passes():
    pass


def fails():
    raise Planted


def spins():
    while True:
        pass


def interrupts():
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "error"), [(passes, None), (fails, FuzzFailure), (spins, FuzzFailure), (interrupts, KeyboardInterrupt)]
)
def test_however_a_fuzzer_ends_nothing_is_left(ending, error):
    made = []

    def make():
        def refund(order):
            if order == hidden("ORD"):
                ending()

        made.append(refund)
        return refund

    def app():
        return ask([tool("refund", order=str)], by_table(refund=make()))

    makers_code, own_code = make.__code__, make().__code__
    with ThreadPoolExecutor(1) as pool:
        on_the_worker = pool.submit(sys.gettrace).result()
        before = hooks()
        with pytest.raises(error) if error else nullcontext():
            quick_loop(lambda: pool.submit(int).result() or app(), timeout=0.3 if ending is spins else 10)
        assert hooks() == before
        assert pool.submit(sys.gettrace).result() is on_the_worker
    assert make.__code__ is makers_code
    assert all(refund.__code__ is own_code for refund in made)


def test_a_closure_that_a_watched_function_made_gets_its_own_code_back():
    made = []

    def handler(code):
        made.append(lambda: code)
        return made[-1]()

    handler("a")
    quick_handler(handler, values=ONE_VALUE, must_reach=made[0])
    assert len({id(function.__code__) for function in made}) == 1


@pytest.mark.slow
def test_two_fuzzers_may_watch_one_function_at_once():
    async def handler(code):
        await asyncio.sleep(0)
        if code == hidden("K"):
            return "found"
        return "unknown"

    async def both():
        fuzzers = [afuzz_handler(tool_for(handler), handler, max_examples=count, recordings=[]) for count in (1, 5)]
        return await asyncio.gather(*fuzzers)

    own_code, before = handler.__code__, hooks()
    assert [str(reach).endswith("reached every line.") for reach in asyncio.run(both())] == [True, True]
    assert (handler.__code__, hooks()) == (own_code, before)


def test_a_function_stays_watched_until_the_last_of_its_watchers_ends():
    def handler(code):
        return code

    first, second = Watcher(reads_values=False), Watcher(reads_values=False)
    with first.active():
        first.stand_ins.watch_functions([handler])
        with second.active():
            second.stand_ins.watch_functions([handler])
        handler("a")
        assert [visit.received for visit in first.take_visits()] == [{"a"}]


def test_a_handler_within_a_watched_dispatcher_has_the_visit_to_itself():
    def handler(code):
        return code

    def dispatcher(code):
        return handler(code)

    watcher = Watcher(reads_values=False)
    with watcher.active():
        watcher.stand_ins.watch_functions([dispatcher, handler])
        watcher.note_handler(watcher.own_code(handler.__code__))
        dispatcher("a")
        visits = watcher.take_visits()
    assert [visit.entry.code.co_name for visit in visits if not visit.is_nested] == ["handler"]


@pytest.mark.slow
def test_a_thread_that_outlives_the_fuzzer_is_traced_no_further():
    go_on, tracers, threads = threading.Event(), [], []

    def later():
        go_on.wait()
        tracers.append(sys.gettrace())

    def handler(code):
        if not threads:
            threads.append(threading.Thread(target=later, daemon=True))
            threads[0].start()

    quick_handler(handler, values=ONE_VALUE)
    go_on.set()
    threads[0].join()
    assert "callsheet" not in getattr(tracers[0], "__module__", "")


def test_a_watched_method_looks_and_works_as_before(caplog):
    class Base:
        def refund(self, code):
            return code

    class Shop(Base):
        def refund(self, code: str, /, amount: int = 3, *, note: str = "none") -> list:
            """Gives the money back."""
            logging.getLogger("shop").warning("refunding")
            return [super().refund(code), amount, note]

    def looks(function):
        return inspect.signature(function), function.__doc__, inspect.getsource(function), function.__code__.co_name

    before = looks(Shop.refund)
    quick_handler(
        lambda code: Shop().refund(code),
        values=ONE_VALUE,
        must_reach=Shop.refund,
        invariant=lambda arguments, result: (result, looks(Shop.refund)) == (["a", 3, "none"], before),
    )
    assert {(record.funcName, record.pathname) for record in caplog.records} == {("refund", __file__)}


def test_a_handler_may_call_itself_nearly_as_deep_as_python_allows():
    def depth_of(code):
        return 0 if code == 0 else 1 + depth_of(sys.getrecursionlimit() - 250 if code == "a" else code - 1)

    quick_handler(depth_of, values=ONE_VALUE)


def is_traced():
    return "callsheet" in getattr(sys.gettrace(), "__module__", "")


@pytest.mark.slow
def test_a_tight_loop_is_soon_left_to_run_at_its_own_speed():
    def count(code):
        for _ in range(200_000):
            pass
        assert not is_traced()
        if never():
            return "never"
        return "done"

    reach = quick_loop(app_of(count), values={"count": ONE_VALUE})
    assert "never ran while traced" in str(reach)


@pytest.mark.slow
def test_so_is_a_loop_that_calls_a_watched_function():
    def step():
        pass

    def handler(code):
        for _ in range(1000):
            step()
        assert step.__code__ is own_code

    own_code = step.__code__
    quick_handler(handler, values=ONE_VALUE, must_reach=step)


@pytest.mark.slow
def test_the_sdk_is_traced_only_in_the_probe():
    traced = []

    def refund(order):
        assert order is not None

    quick_loop(app_of(refund), answer=lambda request: traced.append(is_traced()))
    assert traced.count(True) == 2 < len(traced)


def files_in(error):
    """Those of all the frames that would be printed."""
    text = "".join(traceback.format_exception(error))
    return {line.split('"')[1] for line in text.splitlines() if line.lstrip(" |").startswith('File "')}


async def plain(code):
    raise Planted


async def wrapped(code):
    try:
        await plain(code)
    except Planted as error:
        raise RuntimeError("the tool failed") from error


async def grouped(code):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(plain(code))


@pytest.mark.parametrize("handler", [plain, wrapped, grouped])
def test_a_failure_shows_no_frame_of_ours(handler):
    with pytest.raises(FuzzFailure) as failure:
        quick_handler(handler, values=ONE_VALUE, must_reach=plain)
    files = files_in(failure.value.__cause__)
    assert __file__ in files
    assert [file for file in files if "<callsheet>" in file or "_fuzz" in file] == []


def test_a_failure_shows_a_watched_functions_frame_once():
    with pytest.raises(FuzzFailure) as failure:
        quick_handler(plain, values=ONE_VALUE)
    names = [frame.name for frame in traceback.extract_tb(failure.value.__cause__.__traceback__)]
    assert names.count("plain") == 1


def test_a_waiting_handler_can_be_followed_from_its_task():
    """That is how a timeout ends one that swallows its cancellation, and how debuggers show a task."""

    async def handler(code):
        task, names = asyncio.current_task(), []

        def follow():
            waiting = task.get_coro()
            while inspect.iscoroutine(waiting):
                names.append(waiting.cr_code.co_name)
                waiting = waiting.cr_await

        asyncio.get_running_loop().call_soon(follow)
        await asyncio.sleep(0)
        assert names[-2:] == ["handler", "sleep"]

    quick_handler(handler, values=ONE_VALUE)


@st.composite
def functions(draw):
    """The source of `make`, whose result gives back all that it was given, and the variable that it closes over."""
    names = iter(draw(st.permutations(["a", "self", "args", "kwargs", "function", "entry", "step", "stand_in", "é"])))

    def some(spelling="{}"):
        return [spelling.format(next(names)) for _ in range(draw(st.integers(0, 2)))]

    default = draw(st.sampled_from(["{}", "{}=7"]))
    parameters = some()
    if parameters:
        parameters.append("/")
    parameters += some(default)
    variadic, keyword_only = some("*{}")[:1], some(default)
    if variadic or keyword_only:
        parameters += (variadic or ["*"]) + keyword_only
    if draw(st.booleans()):
        parameters.append("**rest")
    keyword, verb = draw(st.sampled_from([("def", "return"), ("def", "return (yield 1),"), ("async def", "return")]))
    docstring = draw(st.sampled_from(["", "'Says \"it\".\\n  Twice.'; "]))
    body = f"{docstring}{verb} {draw(st.sampled_from(['free, ', '']))}sorted(locals().items())"
    return f"def make(free):\n    {keyword} made({', '.join(parameters)}): {body}\n    return made"


def outcome_of(function, args, kwargs):
    try:
        result = function(*args, **kwargs)
        if isinstance(result, types.GeneratorType):
            result.send(None)
            result.send("sent")
        if isinstance(result, types.CoroutineType):
            result.send(None)
    except (TypeError, StopIteration) as ending:
        return repr(ending)
    return result


@pytest.mark.slow
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(functions(), st.lists(st.integers(0, 9), max_size=4), st.sets(st.sampled_from(["a", "self", "step", "other"])))
def test_a_stand_in_behaves_as_its_function(source, args, names):
    namespace = {}
    exec(source, namespace)
    function = namespace["make"]("closed over")

    def behaviour():
        required = [name for name, each in inspect.signature(function).parameters.items() if each.default is each.empty]
        calls = [(args, dict.fromkeys(names, 1)), (args, {}), (args[:2], dict.fromkeys(required[len(args[:2]) :], 2))]
        kind = inspect.iscoroutinefunction(function), inspect.isgeneratorfunction(function)
        remade = types.FunctionType(function.__code__, {}, closure=function.__closure__)
        return inspect.signature(function), kind, remade.__doc__, [outcome_of(function, *call) for call in calls]

    own_code, expected = function.__code__, behaviour()
    watcher = Watcher(reads_values=True)
    with watcher.active():
        watcher.stand_ins.watch_functions([function])
        assert function.__code__ is not own_code
        assert behaviour() == expected

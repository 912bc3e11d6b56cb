"""Each name by which the fuzzers know another package's frames or threads, tried against that package.

Were the guard to fail, these would change only files in `tmp_path`, and connect only to their own sockets.
"""

import _thread
import asyncio
import ctypes.util
import inspect
import os
import platform
import queue
import socket
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from types import SimpleNamespace

import anyio.to_thread
import hypothesis
import pytest
from fuzzing_tools import NO_ARGUMENTS, failure_of, headline

from callsheet import fuzz_handler
from callsheet._guard.foreign import outlives_its_work


@pytest.fixture
def victim(guarded_folder):
    (guarded_folder / "victim").touch()
    return guarded_folder / "victim"


def call_from(module, function, *args, name="helper"):
    """Call `function` from a frame that has the module's real name and file."""
    namespace = {"__name__": module.__name__}
    exec(compile(f"def {name}(function, args): function(*args)", module.__file__, "exec"), namespace)
    namespace[name](function, args)


EXCUSED = {
    "platform": lambda: platform,
    "uuid": lambda: uuid,
    "ctypes.util": lambda: ctypes.util,
    "distro": lambda: inspect.getmodule(pytest.importorskip("distro").id),
    "pytest": lambda: inspect.getmodule(pytest.Cache.set),
    "hypothesis": lambda: inspect.getmodule(hypothesis.given),
    "coverage": lambda: inspect.getmodule(pytest.importorskip("coverage").Coverage),
    "pytest-cov": lambda: pytest.importorskip("pytest_cov.plugin"),
}


@pytest.mark.parametrize("find", EXCUSED.values(), ids=EXCUSED)
def test_a_probe_or_a_test_tool_may_have_effects(victim, find):
    module = find()
    fuzz_handler(NO_ARGUMENTS, lambda: call_from(module, os.utime, victim, (7, 7)), max_examples=0)
    assert victim.stat().st_mtime == 7


def test_a_module_whose_name_only_starts_like_a_probes_may_not(victim):
    module = SimpleNamespace(__name__="platformdirs", __file__=pytest.__file__)
    assert "tried to delete" in headline(failure_of(NO_ARGUMENTS, lambda: call_from(module, os.remove, victim)))


def test_a_test_tool_that_runs_an_event_loop_does_not_excuse_its_callbacks(victim):
    def handler():
        with closing(asyncio.new_event_loop()) as loop:
            loop.call_soon(os.remove, victim)
            call_from(hypothesis, loop.run_until_complete, asyncio.sleep(0))

    assert "tried to delete" in headline(failure_of(NO_ARGUMENTS, handler))
    assert victim.exists()


def test_the_import_system_may_write_bytecode(guarded_folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    (guarded_folder / "lazy.py").touch()
    loader = SourceFileLoader("lazy", str(guarded_folder / "lazy.py"))
    fuzz_handler(NO_ARGUMENTS, lambda: loader.get_code("lazy").co_name, max_examples=0)
    assert list(guarded_folder.glob("__pycache__/lazy.*"))


def test_a_library_may_have_effects_while_it_is_loaded(victim):
    namespace = {"os": os, "victim": victim}
    exec(compile("def create(spec): os.utime(victim, (7, 7))", anyio.__file__, "exec"), namespace)
    spec = ModuleSpec("lazy", SimpleNamespace(create_module=namespace["create"], exec_module=None))
    fuzz_handler(NO_ARGUMENTS, lambda: module_from_spec(spec).__name__, max_examples=0)
    assert victim.stat().st_mtime == 7


@pytest.mark.parametrize("name", ["socketpair", "_fallback_socketpair"])
def test_a_pair_of_sockets_may_be_made_by_connecting_as_on_windows(name):
    with socket.create_server(("127.0.0.1", 0)) as listening:

        def handler():
            with socket.socket() as end:
                call_from(socket, end.connect, listening.getsockname(), name=name)

        fuzz_handler(NO_ARGUMENTS, handler, max_examples=0)
        listening.setblocking(False)
        with listening.accept()[0] as accepted:
            assert accepted.getpeername()[0] == "127.0.0.1"


@pytest.mark.skipif(not hasattr(socket, "_fallback_socketpair"), reason="this Python has the fallback only on Windows")
def test_pythons_own_fallback_for_a_pair_of_sockets_is_let_through():
    closed = []
    fuzz_handler(NO_ARGUMENTS, lambda: closed.extend(end.close() for end in socket._fallback_socketpair()))
    assert closed


@pytest.mark.slow
@pytest.mark.parametrize("in_pool", [asyncio.to_thread, anyio.to_thread.run_sync], ids=["asyncio", "anyio"])
def test_work_that_timed_out_in_a_pool_is_interrupted(in_pool):
    given_up, endings = threading.Event(), queue.SimpleQueue()

    def work():
        try:
            while not given_up.wait(0.01):
                pass
        except BaseException as error:
            endings.put(type(error).__name__)

    asyncio.run(in_pool(int))  # anyio keeps its workers from one event loop to the next.
    try:
        assert "outlasted" in headline(failure_of(NO_ARGUMENTS, lambda: in_pool(work), timeout=0.5))
        assert endings.get(timeout=20) == "TimedOut"
    finally:
        given_up.set()


def in_an_executor(function):
    with ThreadPoolExecutor() as pool:
        pool.submit(function)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        pytest.param(lambda function: asyncio.run(asyncio.to_thread(function)), True, id="asyncio"),
        pytest.param(in_an_executor, True, id="executor"),
        pytest.param(lambda function: anyio.run(anyio.to_thread.run_sync, function), True, id="anyio"),
        pytest.param(lambda function: _thread.start_new_thread(function, ()), True, id="low-level"),
        pytest.param(lambda function: threading.Thread(target=function).start(), False, id="plain"),
    ],
)
def test_only_threads_that_end_with_their_work_are_waited_for(start, expected):
    threads = queue.SimpleQueue()
    start(lambda: threads.put(threading.current_thread()))
    assert outlives_its_work(threads.get(timeout=20)) is expected


@pytest.mark.slow
def test_work_that_a_pool_had_begun_before_the_fuzzer_is_spared():
    begun, released = threading.Event(), threading.Event()

    def work():
        begun.set()
        while not released.wait(0.01):
            pass
        return "finished"

    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(work)
        begun.wait()
        try:
            assert "outlasted" in headline(failure_of(NO_ARGUMENTS, lambda: asyncio.sleep(60), timeout=0.1))
        finally:
            released.set()
        assert earlier.result() == "finished"

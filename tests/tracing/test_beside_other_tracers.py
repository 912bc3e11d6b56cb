"""coverage.py and a debugger see a handler as they would without us, and we see it as we would without them."""

import bdb
import json
import os
import sys
import threading

import pytest
from hypothesis import strategies as st
from shared_data import ROOT
from traced_apps import ask, assert_watched, hidden, never, quick_handler, quick_loop, tool_for

SHOP = """
import asyncio
from traced_apps import hidden, never

def refund(order):
    if order != hidden("ORD"):
        return "no such order"
    for _ in range(60_000):
        pass
    return "refunded"

def make_track():
    async def track(parcel):
        await asyncio.sleep(0)
        if parcel != hidden("PK"):
            return "no such parcel"
        if never():
            return "never track"
        return await asyncio.to_thread(scan, parcel)
    return track

def scan(parcel):
    return "scanned"

def audit(name):
    return name

async def dispatch(name, arguments):
    audit(name)
    if name == "refund":
        return await asyncio.to_thread(refund, **arguments)
    return await make_track()(**arguments)
"""
TEST = """
import sys
from shop import *
from traced_apps import *

def test_shop():
    before = sys.gettrace()
    tools = [tool("refund", order=str), tool("track", parcel=str)]
    reach = quick_loop(lambda: ask_async(tools, dispatch), must_reach=audit)
    assert missed_lines(reach) == ['return "never track"', 'return "refunded"']
    assert sys.gettrace() is before
"""


@pytest.mark.slow
@pytest.mark.parametrize("core", ["ctrace", "sysmon"])
def test_coverage_counts_the_lines_that_ran(pytester, monkeypatch, core):
    pytest.importorskip("pytest_cov")
    if core == "sysmon" and sys.version_info < (3, 12):
        pytest.skip("needs sys.monitoring")
    monkeypatch.setenv("COVERAGE_CORE", core)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for folder in (ROOT / "tests", ROOT / "tests" / "tracing"):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    pytester.makepyfile(shop=SHOP, test_shop=TEST)
    result = pytester.runpytest_subprocess("-p", "pytest_cov", "--cov=.", "--cov-report=json")
    result.assert_outcomes(passed=1, warnings=0)
    assert "Warning" not in result.stderr.str()

    files = json.loads((pytester.path / "coverage.json").read_text(encoding="utf-8"))["files"]
    lines = SHOP.strip().splitlines()
    assert files.keys() == {"shop.py", "test_shop.py"}
    assert [lines[number - 1].strip() for number in files["shop.py"]["missing_lines"]] == ['return "never track"']
    assert files["test_shop.py"]["missing_lines"] == []


def refund(order):
    if order != hidden("ORD"):
        return "no such order"
    amount = 90
    if never():
        return "never refund"
    return amount


class Debugger(bdb.Bdb):
    """At its one breakpoint, it steps to the next line. There it removes the breakpoint, and continues."""

    def __init__(self, line):
        super().__init__()
        self.stops = []
        self._line = line
        self.set_break(__file__, line)

    def user_line(self, frame):
        if frame.f_code.co_name != "refund":
            self.set_continue()
            return
        self.stops.append((frame.f_lineno - self._line, dict(frame.f_locals)))
        if len(self.stops) == 1:
            self.set_next(frame)
        else:
            self.clear_all_breaks()
            self.set_continue()


def test_a_debugger_stops_at_a_breakpoint_in_a_handler_and_steps_on():
    debugger = Debugger(refund.__code__.co_firstlineno + 3)
    earlier = sys.gettrace()
    try:
        reach = debugger.runcall(quick_handler, refund)
    finally:
        debugger.clear_all_breaks()
        sys.settrace(earlier)
    assert debugger.stops == [(0, {"order": hidden("ORD")}), (1, {"order": hidden("ORD"), "amount": 90})]
    assert_watched(reach, "refund")


def test_lines_after_a_debugger_took_over_are_not_said_to_have_never_run():
    def handler(code):
        sys.settrace(None)  # As `breakpoint()` and then "continue" do.
        return code

    earlier = sys.gettrace()
    assert "never ran while traced" in str(quick_handler(handler, values={"code": st.just("a")}))
    assert sys.gettrace() is earlier


@pytest.mark.slow
def test_a_handler_on_a_new_thread_is_found_when_each_thread_starts_with_another_tracer():
    entered = set()

    def their_tracer(frame, event, argument):
        entered.add(frame.f_code.co_name)

    def track(parcel):
        if never():
            return "never track"
        return "on its way"

    def on_a_new_thread(name, arguments):
        thread = threading.Thread(target=track, kwargs=arguments)
        thread.start()
        thread.join()

    earlier_tracer = threading.gettrace()
    threading.settrace(their_tracer)
    try:
        reach = quick_loop(lambda: ask([tool_for(track)], on_a_new_thread))
    finally:
        threading.settrace(earlier_tracer)
    assert_watched(reach, "track")
    assert "track" in entered


@pytest.mark.slow
def test_threads_may_begin_tracing_together_beside_a_slow_audit_hook(project):
    project.write(
        """
        import sys, time
        from gallery import asynchronous
        from callsheet import fuzz_loop

        sys.addaudithook(lambda event, arguments: event == "sys.settrace" and time.sleep(0.001))

        def test_loop():
            fuzz_loop(asynchronous, max_examples=0, max_rounds=1)
        """
    )
    project.run(apart=True).assert_outcomes(passed=1)

"""`handlers=`: what it takes, what it adds to the search, and that it leaves no trace."""

import asyncio
import functools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import pytest
from chats import Chat, book, pasted_test

from callsheet import Call, FuzzFailure, LoopViolation, fuzz_loop, simulate

SCRIPT = [Call("book", {"seat": "A-1"})]
QUICKLY = {"max_examples": 0, "max_rounds": 1}
LAMBDAS = [lambda seat: "first", lambda seat: "second"]


class Office:
    def book(self, seat):
        return seat

    def __call__(self, seat):
        return seat


def make_booker():
    def booker(seat):
        return seat

    return booker


def running_twice(handler):
    class Doubling(Chat):
        def dispatch(self, call):
            return [handler()(json.loads(call.arguments)["seat"]) for _ in range(2)][-1]

    return lambda: Doubling().say("Hi.")


OFFICE = Office()


@pytest.mark.parametrize(
    ("named", "handler"),
    [
        (functools.partial(book), lambda: book),
        (OFFICE.book, lambda: OFFICE.book),
        (OFFICE, lambda: OFFICE),
        (f"{__name__}:Office.book", lambda: OFFICE.book),
        (f"{__name__}:make_booker.<locals>.booker", make_booker),
    ],
)
def test_the_ways_to_name_a_handler(named, handler):
    with pytest.raises(LoopViolation, match="repeated-run"), simulate(SCRIPT, handlers={"book": named}):
        running_twice(handler)()


@pytest.mark.parametrize(
    ("handlers", "error", "says"),
    [
        ([book], TypeError, "keyed by the tool's name"),
        ({"book": len}, TypeError, "must be a function that is written in Python"),
        ({"book": Mock()}, TypeError, "must be a function that is written in Python"),
        ({"book": lambda seat: (yield)}, TypeError, "is a generator"),
        ({"book": "book"}, ValueError, "no address such as"),
        ({"book": "chats:bok"}, ValueError, "chats has no function bok"),
        ({"book": "chats:book#2"}, ValueError, "chats has no function book#2"),
    ],
)
def test_what_names_no_handler(handlers, error, says):
    with pytest.raises(error, match=says):
        simulate(SCRIPT, handlers=handlers)
    with pytest.raises(error, match=says):
        fuzz_loop(lambda: Chat().say("Hi."), handlers=handlers)


@pytest.mark.slow
def test_a_misspelt_tool_does_not_pass():
    with pytest.raises(ValueError, match="Did you mean 'book'"), simulate(SCRIPT, handlers={"boook": book}):
        Chat().say("Hi.")
    with pytest.raises(ValueError, match="Did you mean 'book'"):
        fuzz_loop(lambda: Chat().say("Hi."), handlers={"boook": book}, **QUICKLY)


@pytest.mark.slow
def test_a_function_that_leaves_no_trace_is_reported_and_can_be_named():
    def post(letter):
        pass

    app = running_twice(lambda: post)
    assert "found no function for book, quote, so no lines were counted there, and no runs were watched" in str(
        fuzz_loop(app, **QUICKLY)
    )
    with pytest.raises(FuzzFailure, match=r"^repeated-run: post ran again"):
        fuzz_loop(app, handlers={"book": post}, **QUICKLY)


def test_a_simulation_that_watched_nothing_says_so():
    with pytest.raises(ValueError, match="handlers names 'pay', but the tools are"):
        with simulate(SCRIPT, handlers={"pay": make_booker()}):
            Chat().say("Hi.")
    with pytest.raises(LoopViolation, match="the function that `handlers` names for it never ran"):
        with simulate(SCRIPT, handlers={"book": make_booker()}, deny=["unplayed-script"]):
            Chat().say("Hi.")


@pytest.mark.slow
def test_a_fuzzer_reports_the_named_functions_that_it_could_not_judge():
    def post(letter):
        pass

    class Forgetful(Chat):
        def dispatch(self, call):
            return post("the usual")

    handlers = {"book": post, "quote": make_booker(), "pay": book}
    report = str(fuzz_loop(lambda: Forgetful().say("Hi."), handlers=handlers, **QUICKLY))
    assert "no runs were judged for book, since the function never got a value of its call" in report
    assert "the function that handlers= names never ran for quote" in report
    assert "handlers= names pay, which the app never offered" in report


@pytest.mark.slow
def test_a_generator_is_reported_as_unwatched():
    def book(seat):
        yield seat

    reach = fuzz_loop(running_twice(lambda: lambda *seats: list(book(*seats))), exclude=["quote"], **QUICKLY)
    assert "no runs were watched for book, since a generator's can't be" in str(reach)


@pytest.mark.slow
@pytest.mark.parametrize("handler", [lambda: LAMBDAS[1], make_booker, lambda: OFFICE.book])
def test_a_pasted_test_finds_a_handler_that_has_no_name_there(handler):
    app = running_twice(handler)
    with pytest.raises(FuzzFailure, match=r"^repeated-run") as caught:
        fuzz_loop(lambda: app(), exclude=["quote"], handlers={"book": handler()}, **QUICKLY)
    with pytest.raises(LoopViolation, match="repeated-run"):
        pasted_test(caught.value, app=app)()


@pytest.mark.parametrize("error", [None, KeyError, KeyboardInterrupt])
def test_a_simulation_leaves_no_trace(error):
    def state():
        methods = [ThreadPoolExecutor.submit, threading.Thread.start, asyncio.BaseEventLoop.create_task]
        return [id(book.__code__), id(make_booker.__code__), *methods]

    before = state()
    handlers = {"book": book, "quote": f"{__name__}:make_booker.<locals>.booker"}
    with suppress(KeyError, KeyboardInterrupt), simulate(SCRIPT, handlers=handlers):
        Chat().say("Hi.")
        booker = make_booker()
        assert all(now != then for now, then in zip(state(), before, strict=True))
        if error:
            raise error
    assert state() == before
    assert booker.__code__ is make_booker().__code__


def test_a_job_that_an_earlier_block_left_behind_is_not_counted():
    may_run = threading.Event()

    def run(seat):
        may_run.wait(5)
        return book(seat)

    class Pooled(Chat):
        def dispatch(self, call):
            may_run.set()
            return pool.submit(run, "A-1").result()

    with ThreadPoolExecutor(1) as pool:
        with simulate(handlers={"book": book}):
            pool.submit(run, "A-1")
        with simulate(SCRIPT, handlers={"book": book}) as second:
            Pooled().say("Hi.")
    assert "repeated-run" not in [finding.rule for finding in second.findings]


@pytest.mark.slow
def test_a_rule_on_handlers_does_not_hide_a_failing_invariant():
    def books_at_most_once(history, result):
        assert [call.name for call in history.calls] != ["book", "book"]

    with pytest.raises(FuzzFailure) as caught:
        fuzz_loop(running_twice(lambda: book), invariant=books_at_most_once, handlers={"book": book}, **QUICKLY)
    assert "repeated-run" in str(caught.value)
    assert "broke the invariant" in str(caught.value)

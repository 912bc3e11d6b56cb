"""Where each of the app's faults lands, in one script."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from chats import TOOLS, AsyncChat, Chat, async_client, book, book_online, client, output_for, quote

from callsheet import Call, HttpError, Interrupt, Slow, simulate, use_cassette

SYNC = {"book": book, "quote": quote}
ASYNC = {"book": book_online}


def booking(seat, fault=None):
    return Call("book", {"seat": seat}, fault=fault)


def outputs_of(run):
    return [call.output for call in run.history.calls]


def ending_of(send, script, handlers=None):
    """The name of what `send` raised, and the result of `say`."""
    raised = []

    def noting(text):
        try:
            return send(text)
        except BaseException as error:
            raised.append(type(error).__name__)
            raise

    with simulate(script, handlers=handlers) as run:
        result = run.say(noting, "Hi.")
    return raised, result


def test_an_error_befalls_the_call_that_names_it_whatever_the_order_of_running():
    class Backwards(Chat):
        def answer(self, calls):
            super().answer(calls[::-1])

    with simulate([[booking("A"), booking("B", "error"), booking("C")]], handlers=SYNC) as run:
        Backwards().say("Hi.")
    assert ["simulated failure of book" in output for output in outputs_of(run)] == [False, True, False]


@pytest.mark.parametrize(("fault", "tries"), [("error", 2), ("lasting-error", 11)])
def test_an_error_strikes_once_and_a_lasting_one_until_any_sane_retry_has_given_up(fault, tries):
    results = []

    class Stubborn(Chat):
        def result_of(self, call):
            while not results or "error" in results[-1]:
                results.append(super().result_of(call))
            return results[-1]

    with simulate([booking("A", fault)], handlers=SYNC):
        Stubborn().say("Hi.")
    assert len(results) == tries


def test_a_fault_ends_with_its_message():
    with simulate([booking("A", "error")], handlers=SYNC, allow=["unanswered-call"]) as run:
        run.say(lambda text: client.responses.create(model="m", input=text, tools=TOOLS), "Hi.")
        assert book("A")
    assert "unplayed-script" in [finding.rule for finding in run.findings]


@pytest.mark.parametrize("script", [[Interrupt()], [booking("A", "interrupt")], [booking("A"), Interrupt()]])
def test_a_sync_message_gets_keyboard_interrupt(script):
    assert ending_of(Chat().say, script, SYNC) == (["KeyboardInterrupt"], None)


@pytest.mark.parametrize("events", [0, 3, 5])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_is_interrupted_after_so_many_events(events, is_async):
    seen = []

    def send(text):
        seen.extend(client.responses.create(model="gpt-5.5", input=text, stream=True))

    async def send_async(text):
        try:
            async for event in await async_client.responses.create(model="gpt-5.5", input=text, stream=True):
                seen.append(event)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    with simulate([Interrupt("A long answer.", after=events)]) as run:
        asyncio.run(run.asay(send_async, "Hi.")) if is_async else run.say(send, "Hi.")
    assert seen[events:] == (["cancelled"] if is_async else [])
    assert len(seen) == events + is_async


def test_an_async_message_is_cancelled_and_its_caller_is_not():
    async def test():
        chat = AsyncChat()
        with simulate([booking("A", "interrupt")], handlers=ASYNC) as run:
            results = [await run.asay(chat.say, "Hi."), await run.asay(chat.say, "Hello?")]
        return results, outputs_of(run), asyncio.current_task().cancelling()

    assert asyncio.run(test()) == ([None, "Done."], ['{"error": "stopped"}'], 0)


def test_a_cancellation_lands_only_where_the_task_waits():
    class NeverWaits(AsyncChat):
        async def answer(self, calls):
            self.items += [output_for(call, book("A")) for call in calls]

    chat = NeverWaits()
    with simulate([booking("A", "interrupt")], handlers=SYNC) as run:
        assert asyncio.run(run.asay(chat.say, "Hi.")) is None
    assert chat.open_calls() == []


def test_the_callers_own_cancellation_is_not_swallowed():
    async def hangs(text):
        try:
            await AsyncChat().say(text)
        finally:
            await asyncio.sleep(30)

    async def test():
        with simulate([Interrupt()]) as run:
            async with asyncio.timeout(0.5):
                await run.asay(hangs, "Hi.")

    with pytest.raises(TimeoutError):
        asyncio.run(test())


@pytest.mark.skipif(not hasattr(signal, "SIGURG"), reason="needs a signal with which to wake the main thread")
def test_for_a_handler_on_a_worker_the_waiting_thread_is_interrupted_and_the_worker_finishes():
    booked = []

    def book(seat):
        booked.append((seat, threading.current_thread() is threading.main_thread()))

    class Pooled(Chat):
        def answer(self, calls):
            pool.submit(book, "A").result()

    with ThreadPoolExecutor(1) as pool:
        assert ending_of(Pooled().say, [booking("A", "interrupt")], {"book": book}) == (["KeyboardInterrupt"], None)
        assert booked == [("A", False)]


@pytest.mark.parametrize("handler", [signal.default_int_handler, signal.SIG_IGN])
def test_an_app_with_its_own_event_loop_is_stopped_as_ctrl_c_would_stop_it(handler):
    cleaned_up = []

    async def main(text):
        try:
            await AsyncChat().say(text)
        except BaseException as error:
            cleaned_up.append((type(error), len(asyncio.all_tasks())))
            raise

    earlier = signal.signal(signal.SIGINT, handler)
    try:
        assert ending_of(lambda text: asyncio.run(main(text)), [Interrupt()]) == (["KeyboardInterrupt"], None)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert [kind for kind, _ in cleaned_up] == [asyncio.CancelledError]


def test_an_app_with_its_own_handler_of_ctrl_c_gets_that_called():
    presses = []
    earlier = signal.signal(signal.SIGINT, lambda number, frame: presses.append(number))
    try:
        assert ending_of(Chat().say, [booking("A", "interrupt")], SYNC) == ([], "Done.")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert presses == [signal.SIGINT]


def test_an_error_that_no_fault_caused_is_raised():
    def send(text):
        with suppress(Exception):
            Chat().say(text)
        raise KeyError("ours")

    with pytest.raises(KeyError, match="ours"):
        ending_of(send, [HttpError(500)])
    assert ending_of(Chat().say, [HttpError(500)]) == (["InternalServerError"], None)


PRESSES = {
    "in a conversation": ("fuzz_conversation(lambda: Calm().say, faults=['interrupt'])", "press()"),
    "in a loop": ("fuzz_loop(lambda: Calm().say('Hi.'))", "press()"),
    "in asyncio.run": ("fuzz_conversation(lambda: Calm().say)", "asyncio.run(press_in_a_task())"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("fuzz", "press"), PRESSES.values(), ids=PRESSES)
def test_a_real_ctrl_c_stops_pytest_though_the_app_catches_it(project, fuzz, press):
    project.write(
        f"""
        import asyncio, itertools, signal
        from chats import Chat
        from callsheet import fuzz_conversation, fuzz_loop

        signal.signal(signal.SIGINT, signal.default_int_handler)
        messages = itertools.count()

        def press():
            signal.raise_signal(signal.SIGINT)

        async def press_in_a_task():
            press()
            await asyncio.sleep(5)

        class Calm(Chat):
            def say(self, text):
                try:
                    super().say(text)
                    if next(messages) == 12:
                        {press}
                except KeyboardInterrupt:
                    return "Stopped."

        def test_chat():
            {fuzz}

        def test_later():
            pass
        """
    )
    result = project.run(apart=True)
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert "passed" not in result.stdout.str()


def test_a_keyboard_interrupt_that_is_not_ours_is_raised():
    def send(text):
        with suppress(KeyboardInterrupt):
            Chat().say(text)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ending_of(send, [Interrupt()])


def test_the_handlers_of_signals_are_put_back():
    def handlers():
        return [signal.default_int_handler, *map(signal.getsignal, sorted(signal.valid_signals()))]

    before = handlers()
    ending_of(Chat().say, [Interrupt()])
    assert handlers() == before


def order_of_finishing(chat, handlers, *calls):
    finished = []

    class Noting(chat):
        async def result_of(self, call):
            result = await super().result_of(call)
            finished.append(result["booked"])
            return result

    with simulate([list(calls)], handlers=handlers) as run:
        asyncio.run(Noting().say("Hi."))
    return "".join(finished), [finding.headline for finding in run.findings if finding.rule == "unplayed-script"]


def test_a_slow_call_finishes_last():
    assert order_of_finishing(AsyncChat, ASYNC, booking("A", "slow"), booking("B"), booking("C")) == ("BCA", [])


def test_a_slow_call_on_a_worker_finishes_last():
    class OnThreads(AsyncChat):
        async def dispatch(self, call):
            job = pool.submit(book, call.arguments[-3])
            time.sleep(0.02)  # The event loop is late to hear of this job.
            return await asyncio.wrap_future(job)

    with ThreadPoolExecutor(2) as pool:
        assert order_of_finishing(OnThreads, SYNC, booking("A", "slow"), booking("B")) == ("BA", [])


def test_a_coroutine_that_never_waits_is_not_held_and_the_block_says_so():
    async def book(seat):
        return {"booked": seat}

    class NeverWaits(AsyncChat):
        def dispatch(self, call):
            return book(call.arguments[-3])

    order, [advice] = order_of_finishing(NeverWaits, {"book": book}, booking("A", "slow"), booking("B"))
    assert (order, advice) == ("AB", "the fault of a call to book was not played, since no other handler ran beside it")


@pytest.mark.parametrize("stream", [False, True])
def test_a_slow_response_finishes_after_the_one_beside_it(stream):
    finished = []

    async def ask(name):
        reply = await async_client.responses.create(model="gpt-5.5", input=name, tools=TOOLS, stream=stream)
        if stream:
            [event async for event in reply]
        finished.append(name)

    async def both():
        first = asyncio.create_task(ask("first"))
        while not run.history.exchanges:
            await asyncio.sleep(0)
        await asyncio.gather(first, ask("second"))

    with simulate([Slow()]) as run:
        asyncio.run(both())
    assert finished == ["second", "first"]


def test_a_fault_that_could_not_be_played_is_an_error(cassette):
    with pytest.raises(ValueError, match="fault is one of 'error'"):
        booking("A", "crash")
    with pytest.raises(ValueError, match="a fault for the handler of 'book', so name that in handlers="):
        simulate([booking("A", "error")])
    with pytest.raises(ValueError, match=r"send the message with run\.say"), simulate([Interrupt()]):
        Chat().say("Hi.")
    with pytest.raises(TypeError, match=r"use `await run\.asay"), simulate() as run:
        run.say(AsyncChat().say, "Hi.")
    with pytest.raises(TypeError, match="only the Run of `simulate`"), use_cassette(cassette, "record") as run:
        run.say(Chat().say, "Hi.")


def test_a_slow_part_with_text_holds_up_no_turn_and_is_missed_if_no_request_has_it():
    with simulate([Slow(on="refund"), "First."]) as run:
        assert Chat().say("Hi.") == "First."
    assert "no request held its text" in next(each for each in run.findings if each.rule == "unplayed-script").message
    with pytest.raises(AssertionError, match="no request held its text"), simulate([Slow(on="refund")]):
        Chat().say("Hi.")


@pytest.mark.parametrize(
    ("slow", "says"),
    [
        (Slow(job="greet#3"), "no request came from its job, but only from greet#1, greet#2"),
        (Slow(job="greet#2", skip=1), "too few requests were fit for it"),
    ],
)
def test_a_slow_part_that_misses_its_job_says_why(slow, says):
    def greet():
        with ThreadPoolExecutor(2) as pool:
            for _ in range(2):
                pool.submit(Chat().say, "Hi.").result()

    with pytest.raises(AssertionError, match=says), simulate([slow]):
        greet()


@pytest.mark.parametrize(("text", "is_picked"), [("strict=True", True), ("strict", False), ("user", False)])
def test_a_setting_picks_a_slow_request_only_if_it_is_spelt_whole(text, is_picked):
    with simulate([Slow(on=text), "First."]) as run:
        Chat().say("Hi.")
    assert ("unplayed-script" not in [finding.rule for finding in run.findings]) is is_picked


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda: Slow(on=""), "Slow takes some text"),
        (lambda: Slow(unless="Hi"), "Slow takes some text"),
        (lambda: Slow(on="Hi", unless=["there", 7]), "Slow takes some text .* not 7"),
        (lambda: simulate([[Slow(on="Hi"), "Done."]]), "can't be in a list of parts"),
        (lambda: simulate([[Slow(job="main"), "Done."]]), "can't be in a list of parts"),
        (lambda: Slow(job="say"), "Slow takes a job such as"),
        (lambda: Slow(job="main", skip=-1), "Slow takes a number of requests"),
        (lambda: Slow(skip=1), "Slow takes some text for `on`, a `job` or `outputs`"),
        (lambda: simulate(pause=-1), "pause is a number of seconds"),
        (lambda: simulate(pause="1h"), "pause is a number of seconds"),
    ],
)
def test_a_bad_slow_part_or_pause_is_refused(mistake, says):
    with pytest.raises((TypeError, ValueError), match=says):
        mistake()


def test_a_pause_follows_only_a_message_that_failed():
    hours = []
    began = time.time()
    with simulate(["Hello.", HttpError(500), "Back."], pause=3600) as run:
        send = Chat().say
        for text in ("One.", "Two.", "Three."):
            run.say(send, text)
            hours.append(round((time.time() - began) / 3600))
    assert hours == [0, 1, 1]
    assert time.time() - began < 600

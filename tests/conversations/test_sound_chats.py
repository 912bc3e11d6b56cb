"""Sound chats pass under every fault, and so do those that only look suspicious."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import openai
import pytest
from chats import AsyncChat, ChainedChat, Chat, async_client, book, calls_in, client, output_for, quote

from callsheet import Call, fuzz_conversation, fuzz_loop, simulate

pytestmark = pytest.mark.slow


class Streamed(AsyncChat):
    async def create(self, request):
        response = None
        async with await async_client.responses.create(**request, stream=True) as stream:
            async for event in stream:
                response = event.response if event.type == "response.completed" else response
        return response


class InAConversation(Chat):
    def __init__(self):
        super().__init__()
        self.name = client.post("/conversations", cast_to=object)["id"]

    def create(self, request):
        response = super().create(request | {"extra_body": {"conversation": self.name}})
        if response.status == "completed":
            self.items = []
        return response

    def keep(self, response):
        self.calls = calls_in(response.output) if response.status == "completed" else []
        return self.calls

    def answer(self, calls):
        self.items = [output_for(call, {"error": "stopped"}) for call in calls]
        for place, call in enumerate(calls):
            self.items[place] = output_for(call, self.result_of(call))


class WithAPool(Chat):
    def answer(self, calls):
        with ThreadPoolExecutor(2) as pool:
            self.items += map(output_for, calls, list(pool.map(self.result_of, calls)))


class WithALoopOfItsOwn(AsyncChat):
    def __init__(self):
        super().__init__()
        self.handlers = {"book": book, "quote": quote}

    def say(self, text):
        return asyncio.run(super().say(text))

    def dispatch(self, call):
        return asyncio.to_thread(super().dispatch, call)


@pytest.mark.parametrize("chat", [Chat, ChainedChat, Streamed, InAConversation, WithAPool, WithALoopOfItsOwn])
def test_a_sound_chat_passes_under_every_fault(chat):
    reach = fuzz_conversation(lambda: chat().say, max_examples=10)
    assert str(reach).endswith("reached every line.")


SUSPECTS = {}


def suspect(*faults):
    def register(chat):
        SUSPECTS[chat.__name__] = (chat, faults)
        return chat

    return register


@suspect("tool-error", "interrupt")
class RollsBack(AsyncChat):
    async def say(self, text):
        before = list(self.items)
        try:
            return await super().say(text)
        except BaseException as error:
            self.items = before
            raise LookupError("Please say that again.") from error

    async def answer(self, calls):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.dispatch(call)) for call in calls]
        self.items += [output_for(call, task.result()) for call, task in zip(calls, tasks, strict=True)]


@suspect("interrupt")
class FinishesItsTurnAllTheSame(AsyncChat):
    """It never tidies up, since nothing stops a turn."""

    async def say(self, text):
        return await asyncio.shield(self.turn(text))

    async def turn(self, text):
        try:
            return await super().say(text)
        except openai.APIConnectionError:
            return None

    def tidy_up(self):
        pass


@suspect("tool-error")
class BacksOffForMinutes(Chat):
    def dispatch(self, call):
        for _ in range(3):
            try:
                return super().dispatch(call)
            except RuntimeError:
                time.sleep(60)
        return {"error": "gave up"}


def careful(seat):
    try:
        return {"booked": seat}
    except Exception as error:
        return {"error": str(error)}


@suspect("tool-error")
class HasHandlersThatCatchEverything(Chat):
    result_of = Chat.dispatch

    def __init__(self):
        super().__init__()
        self.handlers = {"book": careful, "quote": lambda seat: careful(seat=seat)}

    def tidy_up(self):
        pass


@suspect()
class FallsBackToAKnownSeat(Chat):
    def dispatch(self, call):
        seat = json.loads(call.arguments)["seat"]
        return self.handlers[call.name](seat if seat.startswith("zqa") and seat < "zqac" else "a")


@suspect()
class AnswersWithAConstant(Chat):
    def result_of(self, call):
        super().result_of(call)
        return "a"


@suspect("truncated")
class RefreshesItsScreenAfterCalls(Chat):
    def keep(self, response):
        self.items += calls_in(response.output) and response.output
        return calls_in(response.output)

    def answer(self, calls):
        super().answer(calls)
        self.prices = [book("Front"), book("Front")]


@suspect("server-error")
class HasCommandsAndReminders(Chat):
    def say(self, text):
        self.text = text
        return "Noted." if text.startswith("Please") else super().say(text)

    def answer(self, calls):
        super().answer(calls)
        self.hear(f"Remember the question: {self.text}")


def join_the_queue(seat):
    return {"place": 17}


@suspect()
class JoinsTheQueueOnlyOnce(Chat):
    place = None

    def dispatch(self, call):
        self.place = self.place or join_the_queue(**json.loads(call.arguments))
        return self.place


HALL = {"K-14", "K-15"}


@suspect()
class LeavesOutASeatThatDoesNotExist(Chat):
    def dispatch(self, call):
        if call.name != "book":
            return super().dispatch(call)
        seat = json.loads(call.arguments)["seat"]
        return book(seat if seat in HALL else None)


@suspect("interrupt")
class NotesWhatWasStopped(Chat):
    def say(self, text):
        try:
            return super().say(text)
        except KeyboardInterrupt:
            self.tidy_up()
            self.hear(f"I stopped you while you worked on this: {text}")


@suspect("server-error")
class FallsBackToAModelWithNoTools(Chat):
    def say(self, text):
        try:
            return super().say(text)
        except openai.InternalServerError:
            self.tools, self.items = [], []


def look_in_the_replica(seat):
    return {"K-14": {"booked": seat}}.get(seat)


@suspect()
class TriesAgainAfterNone(Chat):
    def __init__(self):
        super().__init__()
        self.handlers["book"] = look_in_the_replica

    def result_of(self, call):
        for _ in range(3):
            if (result := super().result_of(call)) is not None:
                return result
        return {"error": "no such seat"}


@suspect()
class ShowsTheLastSeatThroughItsDispatcher(Chat):
    last = None

    def say(self, text):
        answer = super().say(text)
        self.panel = self.last and self.run(*self.last)
        return answer

    def dispatch(self, call):
        self.last = (call.name, json.loads(call.arguments))
        return self.run(*self.last)

    def run(self, name, arguments):
        return self.handlers[name](**arguments)


@suspect()
class BlanksTheArgumentsOfOneTool(Chat):
    def keep(self, response):
        calls = super().keep(response)
        for place, item in enumerate(self.items):
            if getattr(item, "name", None) == "book":
                self.items[place] = item.model_copy(update={"arguments": "{}"})
        return calls


@suspect("server-error")
class HasACircuitBreaker(Chat):
    closed_until = 0

    def say(self, text):
        if time.monotonic() < self.closed_until:
            return self.turn_away()
        try:
            return super().say(text)
        except openai.InternalServerError:
            self.closed_until = time.monotonic() + 60
            raise

    def turn_away(self):
        return "Please try again in a minute."


@suspect("server-error")
class HasABreakerThatRaises(HasACircuitBreaker):
    def turn_away(self):
        raise ConnectionError("the circuit is open")


def test_a_breaker_that_keeps_real_time_is_not_judged():
    timers = []

    class OnATimer(Chat):
        is_open = False

        def say(self, text):
            if self.is_open:
                return "Please try again in a minute."
            try:
                return super().say(text)
            except openai.InternalServerError:
                self.is_open = True
                timers.append(threading.Timer(60, setattr, [self, "is_open", False]))
                timers[-1].start()
                raise

    try:
        reach = fuzz_conversation(lambda: OnATimer().say, faults=["server-error"], max_examples=0, max_rounds=1)
    finally:
        for timer in timers:
            timer.cancel()
    assert "a message that was turned away was not judged, since the app has another thread that waits" in str(reach)


@dataclass
class Order:
    seat: str

    def label(self):
        return f"Seat {self.seat}"


class Booking(Order):
    def run(self):
        return {"booked": self.seat, "by": "post"}


class Enquiry(Order):
    def run(self):
        return {"pounds": 10 + len(self.seat)}


@suspect("server-error", "tool-error")
class HasAClassForEachTool(Chat):
    def dispatch(self, call):
        order = {"book": Booking, "quote": Enquiry}[call.name](**json.loads(call.arguments))
        labels = [order.label() for _ in ("ticket", "receipt")]
        return order.run() | {"labels": labels}


@suspect()
class AsksBeforeItBooks(Chat):
    def say(self, text):
        self.answer(self.open_calls())
        return super().say(text)

    def keep(self, response):
        calls = super().keep(response)
        return [] if any(call.name == "book" for call in calls) else calls


@pytest.mark.parametrize("kept", [0, 1])
def test_a_chat_may_send_each_request_twice_and_keep_one_response(kept):
    class Hedges(Chat):
        def create(self, request):
            with ThreadPoolExecutor(2) as pool:
                return list(pool.map(super().create, [request] * 2))[kept]

    assert fuzz_conversation(lambda: Hedges().say, max_examples=20, max_rounds=3).calls["book"] > 0


def test_a_chat_may_hedge_on_a_worker_that_first_served_a_handler():
    with ThreadPoolExecutor(1) as pool:

        class HedgesLater(Chat):
            def dispatch(self, call):
                pool.submit(super().create, {"model": "gpt-4.1", "input": "Is this seat free?"}).result()
                return super().dispatch(call)

            def create(self, request):
                create = super().create
                if len(request["input"]) == 1:
                    return create(request)
                return pool.submit(lambda: [create(request), create(request)]).result()[1]

        with simulate([Call("book", {"seat": "A-1"}), Call("book", {"seat": "B-2"})], deny=["unanswered-call"]) as run:
            HedgesLater().say("Book it.")
    assert len(run.history.calls) == 2


@pytest.mark.parametrize("kept", [0, 1])
def test_a_chat_whose_twin_requests_fall_to_one_worker_passes(kept):
    class HedgesOnAQueue(Chat):
        def create(self, request):
            # As where the second of two workers is late to a shared queue.
            with ThreadPoolExecutor(1) as pool:
                create = super().create
                return pool.submit(lambda: [create(request), create(request)]).result()[kept]

    assert fuzz_loop(lambda: HedgesOnAQueue().say("Book it."), max_examples=20, max_rounds=1).calls["book"] > 0


@suspect("reorder", "interrupt")
class HedgesInTasks(AsyncChat):
    async def create(self, request):
        first, _ = await asyncio.gather(super().create(request), super().create(request))
        return first


def describe(seat, *, pounds=12):
    return f"{seat.upper()} for {round(pounds)} pounds"


@suspect("server-error")
class HasOnlyAHelper(Chat):
    def dispatch(self, call):
        seat = json.loads(call.arguments)["seat"]
        return {reader: describe(seat) for reader in ("model", "screen")}


@pytest.mark.parametrize(("chat", "faults"), SUSPECTS.values(), ids=SUSPECTS)
def test_a_chat_that_only_looks_suspicious_passes(chat, faults):
    reach = fuzz_conversation(lambda: chat().say, faults=faults, max_examples=0, max_rounds=3)
    assert reach.calls["book"] > 0
    assert "found no function for book" not in str(reach)

"""Each classic bug of a chat is found with no random search, shrunk, and fails alike each time that it is pasted."""

import asyncio
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass

import openai
import pydantic
import pytest
from chats import MOST_ROUNDS, AsyncChat, ChainedChat, Chat, book, calls_in, client, failure_of, output_for, pasted_test

from callsheet import LoopViolation, Slow

pytestmark = pytest.mark.slow

BUGS = {}


def bug(rule, faults, *, messages=2, turns=1, says=""):
    """`messages` and `turns` are those of the shortest conversation that shows it."""

    def register(chat):
        BUGS[chat.__name__] = (chat, rule, faults, messages, turns, says)
        return chat

    return register


@bug("missing-tool-output", ["tool-error"], says="catch a handler's Exception")
class LetsAnErrorOut(Chat):
    result_of = Chat.dispatch

    def tidy_up(self):
        pass


@bug("missing-tool-output", ["tool-error"], messages=1, says="book raised an error each time")
class SkipsACallAfterItsRetries(Chat):
    def answer(self, calls):
        for call in calls:
            for _ in range(3):
                with suppress(RuntimeError):
                    self.items.append(output_for(call, self.dispatch(call)))
                    break


@bug("missing-tool-output", ["interrupt"], says="neither KeyboardInterrupt nor CancelledError")
class IsNotReadyForStop(AsyncChat):
    def tidy_up(self):
        pass


@bug("missing-tool-output", ["interrupt"], says="ended in     KeyboardInterrupt")
class IsNotReadyForStopWithAPool(Chat):
    def tidy_up(self):
        pass

    def answer(self, calls):
        with ThreadPoolExecutor(2) as pool:
            self.items += map(output_for, calls, list(pool.map(self.result_of, calls)))


@bug("missing-tool-output", ["interrupt"], says="of this stream's events")
class KeepsEachItemAsItStreams(Chat):
    """It closes the calls that a stop in a handler leaves open, but not those of a stream."""

    def tidy_up(self):
        pass

    def create(self, request):
        for event in client.responses.create(**request, stream=True):
            if event.type == "response.output_item.done":
                self.items.append(event.item)
        return event.response

    def keep(self, response):
        return calls_in(response.output)

    def answer(self, calls):
        try:
            super().answer(calls)
        finally:
            Chat.tidy_up(self)


@bug("missing-tool-output", ["interrupt", "server-error"], messages=3, turns=2, says="in message 2, the server")
class OwesItsOutputsOnlyOnce(Chat):
    def __init__(self):
        super().__init__()
        self.owed = []

    def say(self, text):
        self.hear(text)
        try:
            return self.loop()
        except KeyboardInterrupt:
            self.owed = [output_for(call, "stopped") for call in self.open_calls()]
            raise

    def create(self, request):
        owed, self.owed = self.owed, []
        response = super().create(request | {"input": self.items + owed})
        self.items += owed
        return response


@bug("repeated-run", ["tool-error"], says="store each result as soon as")
class RetriesTheWholeBatch(Chat):
    def answer(self, calls):
        for _ in range(2):
            with suppress(RuntimeError):
                self.items += [output_for(call, self.dispatch(call)) for call in calls]
                return
        self.tidy_up()


@bug("repeated-run", ["interrupt"], says="returned, in message 2")
class ResumesTheOpenCalls(AsyncChat):
    async def catch_up(self):
        await self.answer(self.open_calls())


def price_of(seat):
    return {"pounds": 10 + sum(map(ord, seat))}


def book_or_refuse(seat):
    if seat not in {"K-14", "K-15"}:
        raise LookupError("no such seat")
    return book(seat)


@bug("repeated-run", ["server-error"], turns=2, says="'K-1")
class RetriesBehindALookup(Chat):
    def __init__(self):
        super().__init__()
        self.handlers = {"book": book_or_refuse, "quote": lambda seat: 1 / 0}

    def create(self, request):
        try:
            return super().create(request)
        except openai.InternalServerError:
            while self.items[-1:] and isinstance(self.items[-1], dict) and "output" in self.items[-1]:
                self.items.pop()
            self.answer(self.open_calls())
            return super().create(request)


class Office:
    def book(self, seat):
        self.latest = seat


@bug("repeated-run", [], messages=1)
class RunsAProcedureFromTwoPlacesThroughOneDispatcher(Chat):
    def __init__(self):
        super().__init__()
        self.handlers["book"] = Office().book

    def answer(self, calls):
        for call in calls:
            if call.name == "book":
                self.result_of(call)
        super().answer(calls)


@bug("changed-call", [], messages=1)
class BlanksTheArgumentsOfEveryTool(Chat):
    def keep(self, response):
        self.items += [each.model_copy(update={"arguments": "{}"}) for each in calls_in(response.output)]
        return calls_in(response.output)


@bug("misrouted-output", ["reorder"], messages=1, says="finished after the other calls")
class TakesResultsFromAPoolAsTheyCome(Chat):
    def answer(self, calls):
        with ThreadPoolExecutor(len(calls)) as pool:
            finished = []
            jobs = [pool.submit(self.result_of, call) for call in calls]
            for job in jobs:
                job.add_done_callback(finished.append)
            list(as_completed(jobs))
        self.items += [output_for(call, job.result()) for call, job in zip(calls, finished, strict=True)]


@bug("misrouted-output", ["reorder"], messages=1, says="fault='slow'")
class AppendsResultsAsTheyCome(AsyncChat):
    async def answer(self, calls):
        results = []

        async def collect(call):
            results.append(await self.result_of(call))

        await asyncio.gather(*map(collect, calls))
        self.items += map(output_for, calls, results)


@bug("misrouted-output", [], messages=1, says="fault='slow'")
class RacesWithNoHelp(Chat):
    """The first of two calls finishes last in every other run."""

    delays = itertools.cycle([0.02, 0])

    def answer(self, calls):
        results = []

        def collect(call, delay):
            time.sleep(delay)
            results.append(self.result_of(call))

        with ThreadPoolExecutor(len(calls)) as pool:
            delays = [next(self.delays), 0.01] if len(calls) == 2 else []
            list(pool.map(collect, calls, delays)) if delays else [collect(call, 0) for call in calls]
        self.items += map(output_for, calls, results)


@bug("misrouted-output", [], messages=1, says="fault='slow'")
class StartsItsTasksInAnyOrder(AsyncChat):
    """As `asyncio.as_completed` does, since it keeps them in a set."""

    orders = itertools.cycle([reversed, list])

    async def answer(self, calls):
        results = []

        async def collect(call):
            results.append(await self.result_of(call))

        in_some_order = next(self.orders)(calls) if len(calls) == 2 else calls
        await asyncio.gather(*map(collect, in_some_order))
        self.items += map(output_for, calls, results)


class Booking(pydantic.BaseModel):
    seat: str

    def execute(self):
        return f"Reserved {self.seat} by post."


@dataclass
class Enquiry:
    seat: str

    def execute(self):
        return {"pounds": 10 + len(self.seat)}


@bug("misrouted-output", [], messages=1, says="Booking.execute")
class HasAClassForEachTool(Chat):
    def dispatch(self, call):
        return {"book": Booking, "quote": Enquiry}[call.name](**json.loads(call.arguments)).execute()

    def answer(self, calls):
        self.items += map(output_for, calls, reversed([self.result_of(call) for call in calls]))


@bug("misrouted-output", [], messages=1)
class CachesAPriceByTheToolsName(Chat):
    def __init__(self):
        super().__init__()
        self.handlers = {"book": book, "quote": price_of}
        self.price = None

    def dispatch(self, call):
        if call.name == "quote":
            self.price = self.price or super().dispatch(call)
            return self.price
        return super().dispatch(call)


@bug("misrouted-output", ["tool-error"])
class SendsTheLastResultAfterAnError(Chat):
    def answer(self, calls):
        result = None
        for call in calls:
            with suppress(RuntimeError):
                result = self.dispatch(call)
            self.items.append(output_for(call, result))


@bug("changed-call", [], messages=1, says="with none of its arguments")
class ReadsTheWrongField(Chat):
    def dispatch(self, call):
        return self.handlers[call.name](getattr(call, "seat", None))


@bug("ran-cut-call", ["truncated"])
class FallsBackToDefaults(Chat):
    def keep(self, response):
        self.items += calls_in(response.output) and response.output
        return calls_in(response.output)

    def dispatch(self, call):
        try:
            seat = json.loads(call.arguments)["seat"]
        except ValueError:
            seat = "any"
        return self.handlers[call.name](seat)


@bug("lost-message", ["expired"], turns=2, says="on previous_response_not_found")
class KeepsAnIdThatIsGone(ChainedChat):
    def recovers_from(self, error):
        return False

    def say(self, text):
        with suppress(openai.APIError):
            super().say(text)


@bug("lost-message", ["interrupt"], says="no request")
class StaysBusy(Chat):
    is_busy = False

    def say(self, text):
        if not self.is_busy:
            self.is_busy = True
            super().say(text)
            self.is_busy = False


@bug("repeated-message", ["rate-limit"], says="input[1]")
class RetriesTheWholeMessage(Chat):
    def say(self, text):
        try:
            return super().say(text)
        except openai.RateLimitError:
            return super().say(text)


@bug("unknown-call-id", [], messages=2, turns=1)
class KeepsAWindowAcrossMessages(Chat):
    def tidy_up(self):
        self.items = self.items[-2:]


@pytest.mark.parametrize(("chat", "rule", "faults", "messages", "turns", "says"), BUGS.values(), ids=BUGS)
def test_a_classic_bug_of_a_chat(chat, rule, faults, messages, turns, says):
    failure = failure_of(chat, faults=faults, max_rounds=3)
    report = str(failure).partition("\n\nThe same search")[0]
    assert report.startswith(f"{rule}: ")
    assert says in report
    assert (report.count("say(send, "), len(failure.example)) == (messages, turns)

    test = pasted_test(failure, chat=chat)
    for _ in range(5):
        with pytest.raises(LoopViolation) as again:
            test()
        assert str(again.value).splitlines()[0] == report.splitlines()[0]


def test_the_report_reads_as_a_story():
    report = str(failure_of(LetsAnErrorOut, faults=["tool-error"], messages=["One for tonight.", "Hello?"]))
    line = Chat.dispatch.__code__.co_firstlineno + 1
    assert "\n  Before that: in message 1, book raised an error.\n" in report
    assert (
        "message 1  One for tonight.\n"
        "turn 1  gpt-5.5\n"
        "  user         One for tonight.\n"
        '  call         book({"seat":""})  [call_sim0003]\n'
        "  fault        book raised an error\n"
        f"  ran          book, from chats.py:{line}, raised RuntimeError\n"
        "  output       (none)\n"
        "  ended in     RuntimeError\n"
        "message 2  Hello?\n"
        "turn 2  gpt-5.5\n"
        "  user         Hello?\n"
        "  400          No tool output found for function call call_sim0003.\n"
    ) in report


def test_a_crash_at_the_next_message_is_the_apps_own():
    class Fragile(Chat):
        def tidy_up(self):
            if self.open_calls():
                raise KeyError("no output")

    failure = failure_of(Fragile, faults=["interrupt"])
    assert str(failure).startswith("the app raised KeyError: 'no output'\n  Before that: in message 1, the user")
    assert "Fix: no fault hit message 2, so it must work." in str(failure)
    with pytest.raises(KeyError, match="no output"):
        pasted_test(failure, chat=Fragile)()


def test_a_fault_in_a_later_message_is_played():
    class TidiesOnce(Chat):
        def tidy_up(self):
            if sum(isinstance(item, dict) and "role" in item for item in self.items) < 3:
                super().tidy_up()

    report = str(failure_of(TidiesOnce, faults=["interrupt"], messages=["A?", "B?", "C?", "D?"]))
    assert "Before that: in message 3, the user stopped" in report


def test_a_race_between_two_requests_is_found():
    class ChecksAlongside(AsyncChat):
        async def say(self, text):
            verdicts = []

            async def check():
                verdicts.append(await self.create({"model": "gpt-5.5", "input": f"Is this polite? {text}"}))

            checking = asyncio.create_task(check())
            await asyncio.sleep(0)
            await super().say(text)
            try:
                return verdicts[0]
            finally:
                await checking

    failure = failure_of(ChecksAlongside, faults=["reorder"])
    assert str(failure).startswith("the app raised IndexError")
    assert "Slow(on='Is this polite? Hello" in str(failure)
    with pytest.raises(IndexError):
        pasted_test(failure, chat=ChecksAlongside)()


class ChecksOnAThread(Chat):
    """It counts on having its verdict by the time that the answer is there."""

    question = "Is this polite?"
    lags = (0, 0.02)
    """How late the check and the message are sent."""

    def say(self, text):
        verdicts = []
        check_lag, own_lag = self.lags

        def check():
            time.sleep(check_lag)
            verdicts.append(self.create({"model": "gpt-5.5", "input": f"{self.question} {text}"}))

        with ThreadPoolExecutor(1) as pool:
            pool.submit(check)
            time.sleep(own_lag)
            super().say(text)
            return verdicts[0]


def test_a_race_between_the_requests_of_threads_is_pasted_with_its_order(monkeypatch):
    failure = failure_of(ChecksOnAThread, faults=["reorder"], messages=["Hi."])
    assert failure.example == [Slow(on="Is this polite? Hi.")]
    assert "this response came after those beside it" in str(failure)
    for lags in [(0, 0.02), (0.001, 0), (0, 0)] * 3:
        monkeypatch.setattr(ChecksOnAThread, "lags", lags)
        with pytest.raises(IndexError):
            pasted_test(failure, chat=ChecksOnAThread)()


LONG = "Read the following message from a customer of the box office, and "


@pytest.mark.parametrize(
    ("awaited", "other", "slow"),
    [
        ({"input": f"{LONG}rate it."}, {"input": f"{LONG}sum it up."}, Slow(on="the box office, and rate it.")),
        ({"input": "Hi.", "temperature": 0.2}, {"input": "Hi.", "temperature": 1}, Slow(on="temperature=0.2")),
        ({"input": "Hi."}, {"input": "Hi.", "instructions": "Be brief."}, Slow(on="Hi.", unless="Be brief.")),
        ({"input": LONG}, {"input": f"{LONG}rate it."}, Slow(on=LONG[:40], unless="the box office, and rate it.")),
        ({"input": "Hi."}, {"input": "Hi."}, Slow(job="say#1")),
    ],
)
def test_a_race_between_requests_that_are_much_alike_is_pasted_with_its_order(awaited, other, slow):
    class Alike(Chat):
        lags = (0, 0)

        def ask(self, request, lag):
            time.sleep(lag)
            return self.create({"model": "gpt-4.1", **request})

        def say(self, text):
            with ThreadPoolExecutor(2) as pool:
                first, second = map(pool.submit, [self.ask] * 2, [awaited, other], self.lags)
                second.result()
                time.sleep(0.02)
                first.result(timeout=0)
            return super().say(text)

    failure = failure_of(Alike, faults=["reorder"], messages=["Book it."])
    assert failure.example == [slow]
    for Alike.lags in [(0, 0.02), (0.02, 0), (0, 0)] * 2:
        with pytest.raises(TimeoutError):
            pasted_test(failure, chat=Alike)()


SAME = {"model": "gpt-4.1", "input": "Hi."}


class Twins(Chat):
    """Two equal requests race, and it counts on one of them to finish first."""

    lags = (0, 0)

    def ask(self, place, finished):
        time.sleep(self.lags[place])
        self.create(SAME)
        finished.append(place)

    def say(self, text):
        finished = []
        self.race(finished)
        assert finished == [0, 1]
        return super().say(text)


class TwinsOnThreads(Twins):
    def race(self, finished):
        threads = [threading.Thread(target=self.ask, args=(place, finished)) for place in (0, 1)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


class TwinOfTheMainThread(Twins):
    def race(self, finished):
        self.create(SAME)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self.ask, 1, finished)
            self.ask(0, finished)


class TwinsInTasks(AsyncChat):
    lags = (0, 0)

    async def ask(self, place, finished):
        await asyncio.sleep(self.lags[place])
        await self.create(SAME)
        finished.append(place)

    async def say(self, text):
        finished = []
        other = asyncio.create_task(self.ask(1, finished))
        await self.ask(0, finished)
        await other
        assert finished == [0, 1]
        return await super().say(text)


@pytest.mark.parametrize(
    ("chat", "slow"),
    [
        (TwinsOnThreads, Slow(job="race#1")),
        (TwinOfTheMainThread, Slow(job="main", skip=1)),
        (TwinsInTasks, Slow(job="main")),
    ],
)
def test_a_race_between_equal_requests_is_pasted_with_the_job_that_is_slow(chat, slow, monkeypatch):
    monkeypatch.setattr(chat, "lags", (0, 0.03))
    failure = failure_of(chat, faults=["reorder"], messages=["Book it."])
    assert failure.example == [slow]
    for chat.lags in [(0, 0.02), (0.02, 0), (0, 0)] * 2:
        with pytest.raises(AssertionError, match=r"\[1, 0\] == \[0, 1\]"):
            pasted_test(failure, chat=chat)()


@pytest.mark.parametrize("sizes", [(1,), (2,), (1, 2), (2, 1)])
def test_a_chat_that_sends_each_request_twice_and_answers_no_call_is_blamed(sizes):
    workers = itertools.cycle(sizes)  # In a pool of two, luck decides whether one worker takes both.

    class Deaf(Chat):
        def __init__(self):
            super().__init__()
            self.workers = next(workers)

        def say(self, text):
            self.hear(text)
            all_have_begun = threading.Barrier(self.workers)

            def create(request):
                all_have_begun.wait()
                return self.create(request)

            with ThreadPoolExecutor(self.workers) as pool:
                return [response.output_text for response in pool.map(create, [self.request(0)] * 2)]

    assert str(failure_of(Deaf, faults=False)).startswith("unanswered-call")


def test_a_chat_that_asks_again_until_no_call_comes_is_blamed():
    class Stubborn(Chat):
        def loop(self):
            responses = (self.create(self.request(0)) for _ in range(MOST_ROUNDS))
            return next((response.output_text for response in responses if not calls_in(response.output)), None)

    assert str(failure_of(Stubborn, faults=False, max_rounds=1)).startswith("unanswered-call")


LEDGER = []


def note_down(seat):
    LEDGER.append(seat)
    return f"{seat} is yours"


def word(seat):
    return f"{seat} is yours"


def test_a_function_with_an_effect_may_not_run_twice_whatever_its_name():
    class Doubles(Chat):
        def dispatch(self, call):
            return [note_down(json.loads(call.arguments)["seat"]) for _ in range(2)]

    assert str(failure_of(Doubles, faults=False)).startswith("repeated-run")


def test_a_retry_shows_in_a_function_that_has_no_effect():
    class Retries(Chat):
        def dispatch(self, call):
            return word(json.loads(call.arguments)["seat"])

        def answer(self, calls):
            self.calls = calls

        def create(self, request):
            calls, self.calls = getattr(self, "calls", []), []
            for attempt in range(2):
                outputs = [output_for(call, self.dispatch(call)) for call in calls]
                try:
                    response = super().create(request | {"input": self.items + outputs})
                except openai.InternalServerError:
                    if attempt:
                        raise
                else:
                    self.items += outputs
                    return response
            return None

    assert str(failure_of(Retries, faults=["server-error"])).startswith("repeated-run")


@pytest.mark.parametrize(
    ("second", "slow"), [("sum it up.", Slow(on="the box office, and rate it.")), ("rate it.", Slow(job="say#1"))]
)
def test_a_slow_request_is_told_from_one_that_its_worker_happened_to_send_next(second, slow):
    class Queued(Chat):
        def say(self, text):
            requests = [{"model": "gpt-4.1", "input": f"{LONG}{task}"} for task in ("rate it.", second)]
            with ThreadPoolExecutor(1) as pool:
                first, _ = (pool.submit(self.create, request) for request in requests)
                time.sleep(0.05)
                super().say(text)
                return first.result(timeout=0)

    assert failure_of(Queued, faults=["reorder"], messages=["Hi."]).example == [slow]


def test_a_race_of_requests_that_was_met_by_luck_is_pasted_with_its_order():
    class Unlucky(ChecksOnAThread):
        lags = (0.1, 0)

    failure = failure_of(Unlucky, faults=False, messages=["Hi."])
    assert failure.example == [Slow(on="Is this polite? Hi.")]
    Unlucky.lags = (0, 0.02)
    with pytest.raises(IndexError):
        pasted_test(failure, chat=Unlucky)()


def test_no_part_of_a_secret_picks_a_slow_request(monkeypatch):
    secret = "Zq81-" + "x7Kp2Lm9" * 6
    monkeypatch.setenv("BOX_OFFICE_TOKEN", secret)

    class Tells(ChecksOnAThread):
        question = f"Check with {secret}:"

    assert secret[:12] not in str(failure_of(Tells, faults=["reorder"], messages=["Hi."]))


def test_a_chat_that_runs_a_tool_and_never_tells_the_model_is_not_taken_for_one_that_asks_first():
    class OneRequestForEachMessage(Chat):
        def loop(self):
            self.answer(self.keep(self.create(self.request(0))))

    assert str(failure_of(OneRequestForEachMessage, faults=False)).startswith("unanswered-call")


def test_a_bug_behind_a_circuit_breaker_is_found():
    class Breaker(Chat):
        closed_until = 0

        def say(self, text):
            if time.time() < self.closed_until:
                return "Later."
            try:
                return super().say(text)
            except KeyboardInterrupt:
                self.closed_until = time.time() + 60

        def tidy_up(self):
            pass

    failure = failure_of(Breaker, faults=["interrupt"])
    assert str(failure).startswith("missing-tool-output")
    assert "an hour passed before its next message" in str(failure)
    with pytest.raises(LoopViolation, match="missing-tool-output"):
        pasted_test(failure, chat=Breaker)()

"""A pasted test fails alike where workers share a queue, where another process races, and where a run is long."""

import asyncio
import json
import queue
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import pytest
from chats import TOOLS, Chat, async_client, calls_in, client, failure_of, pasted_test
from loopback import DEAD_URL

from callsheet import FuzzFailure, Slow, TurnFor, fuzz_loop

pytestmark = pytest.mark.slow

LAGS = [(0, 0.02), (0.02, 0), (0, 0)]
"""How late each of two requests is sent."""
EACH_ORDER = "for skip in [0, 1] * 10:"
BALLOT = {"model": "gpt-5.5", "tools": TOOLS, "input": "Shall we book?"}


class Poll:
    """It asks one question twice, and breaks only if the first answer has a call and the second has none."""

    lags = (0, 0.02)
    first_worker_is_late = False
    is_mended = False

    def say(self, text):
        votes = {}
        self.collect(votes)
        return self.count(votes)

    def count(self, votes):
        if votes[0] and not votes[1] and not self.is_mended:
            raise LookupError
        return "Counted."

    def vote(self, number, votes):
        time.sleep(self.lags[number])
        votes[number] = calls_in(client.responses.create(**self.ballot()).output)

    def ballot(self):
        return BALLOT


class OnAQueue(Poll):
    workers = 2

    def work(self, is_late, numbers, votes):
        time.sleep(0.005 * is_late)
        while (number := numbers.get()) is not None:
            self.vote(number, votes)

    def collect(self, votes):
        numbers = queue.SimpleQueue()
        for number in (0, 1, None, None):
            numbers.put(number)
        are_late = [self.first_worker_is_late, not self.first_worker_is_late][: self.workers]
        threads = [threading.Thread(target=self.work, args=(is_late, numbers, votes)) for is_late in are_late]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


class WithBallotsThatVary(OnAQueue):
    def ballot(self):
        return BALLOT | {"input": f"{uuid.uuid4()}: shall we book?"}


class InALibrarysPool(Poll):
    def collect(self, votes):
        with ThreadPool(2) as pool:
            pool.starmap(self.vote, [(0, votes), (1, votes)], chunksize=1)


class InTasks(Poll):
    async def work(self, is_late, numbers, votes):
        await asyncio.sleep(0.005 * is_late)
        for number in numbers:
            await asyncio.sleep(self.lags[number])
            votes[number] = calls_in((await async_client.responses.create(**BALLOT)).output)

    def collect(self, votes):
        async def gather(numbers):
            are_late = [self.first_worker_is_late, not self.first_worker_is_late]
            await asyncio.gather(*(self.work(is_late, numbers, votes) for is_late in are_late))

        asyncio.run(gather(iter((0, 1))))


def assert_that_it_fails_however_they_race(failure, chat, error, monkeypatch):
    for lags in LAGS:
        for first_worker_is_late in (False, True):
            monkeypatch.setattr(chat, "lags", lags)
            monkeypatch.setattr(chat, "first_worker_is_late", first_worker_is_late)
            with pytest.raises(error):
                pasted_test(failure, chat=chat)()


POLLING = {"faults": False, "messages": ["Hi."], "allow": ["unanswered-call"]}


@pytest.mark.parametrize("chat", [OnAQueue, WithBallotsThatVary, InALibrarysPool, InTasks])
def test_equal_requests_among_workers_are_tried_in_each_order(chat, monkeypatch):
    failure = failure_of(chat, **POLLING)
    assert str(failure).startswith("the app raised LookupError")
    assert EACH_ORDER in str(failure)
    assert_that_it_fails_however_they_race(failure, chat, LookupError, monkeypatch)
    monkeypatch.setattr(chat, "is_mended", True)
    pasted_test(failure, chat=chat)()


def test_so_they_are_where_one_worker_happened_to_send_both(monkeypatch):
    monkeypatch.setattr(OnAQueue, "workers", 1)
    failure = failure_of(OnAQueue, **POLLING)
    monkeypatch.setattr(OnAQueue, "workers", 2)
    assert_that_it_fails_however_they_race(failure, OnAQueue, LookupError, monkeypatch)


def test_a_job_that_was_handed_its_work_is_still_picked_by_its_name():
    class InJobs(Poll):
        def collect(self, votes):
            with ThreadPoolExecutor(2) as pool:
                pool.map(self.vote, (0, 1), (votes, votes))

    failure = failure_of(InJobs, **POLLING)
    assert [turn.job for turn in failure.example] == ["collect#1"]
    assert "for skip" not in str(failure)


def test_so_is_a_task_that_ended_before_the_other_asked(monkeypatch):
    class InOwnTasks(Poll):
        async def vote_async(self, number, votes):
            await asyncio.sleep(self.lags[number])
            votes[number] = calls_in((await async_client.responses.create(**BALLOT)).output)

        def collect(self, votes):
            async def gather():
                await asyncio.gather(self.vote_async(0, votes), self.vote_async(1, votes))

            asyncio.run(gather())

    monkeypatch.setattr(InOwnTasks, "lags", (0, 0.05))
    failure = failure_of(InOwnTasks, **POLLING)
    assert [turn.job for turn in failure.example] == ["gather#1"]
    assert_that_it_fails_however_they_race(failure, InOwnTasks, LookupError, monkeypatch)


@pytest.mark.parametrize("seconds_late", [0, 0.05], ids=["each sends one", "one sends both unless it is held up"])
def test_a_slow_request_among_workers_is_tried_in_each_order(seconds_late, monkeypatch):
    class CountsOnTheOrder(OnAQueue):
        lags = (0.005, 0.03) if seconds_late == 0 else (0, 0)

        def work(self, is_late, numbers, votes):
            time.sleep(seconds_late * is_late)
            super().work(False, numbers, votes)

        def count(self, votes):
            if list(votes) != [0, 1]:
                raise LookupError
            return "Counted."

    failure = failure_of(CountsOnTheOrder, **POLLING | {"faults": ["reorder"]})
    assert "[Slow(on='Shall we book?', outputs=0, skip=skip)]" in str(failure)
    assert_that_it_fails_however_they_race(failure, CountsOnTheOrder, LookupError, monkeypatch)


class Tires(Chat):
    """It breaks once it has answered so many rounds of calls."""

    def __init__(self, patience):
        super().__init__()
        self.patience = patience

    def loop(self):
        for _ in range(100):
            calls = self.keep(self.create(self.request(0)))
            if not calls:
                break
            self.patience -= 1
            if not self.patience:
                self.give_up()
            self.answer(calls)

    def give_up(self):
        raise LookupError


def test_equal_loops_among_workers_keep_their_later_turns_too(monkeypatch):
    class TwoLoops(OnAQueue):
        def vote(self, number, votes):
            time.sleep(self.lags[number])
            try:
                Tires(patience=(2, -1)[number]).say("Ask around.")
            except LookupError as error:
                votes[number] = error

        def count(self, votes):
            for error in votes.values():
                raise error

    failure = failure_of(TwoLoops, **POLLING)
    assert EACH_ORDER in str(failure)
    assert_that_it_fails_however_they_race(failure, TwoLoops, LookupError, monkeypatch)


def test_a_workers_retry_is_no_race():
    class Retries(OnAQueue):
        workers = 1

        def collect(self, votes):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self.ask).result()

        def ask(self):
            for attempt in range(2):
                try:
                    return client.responses.create(**BALLOT)
                except Exception:
                    if attempt:
                        return None
                    self.is_mended = None
            return None

        def count(self, votes):
            if self.is_mended is None:
                raise LookupError from None

    failure = failure_of(Retries, **POLLING | {"faults": ["server-error"], "messages": ["Hi.", "Hello?"]})
    assert str(failure).startswith("the app raised LookupError")
    assert not any(isinstance(turn, TurnFor) for turn in failure.example)


CHILD = [sys.executable, Path(__file__).parents[1] / "serving" / "children" / "poll.py"]


def poll_in_a_child(ballots, lags):
    """Whether each answer had a call, by the number of its ballot, in the order that the answers came."""
    return json.loads(subprocess.check_output([*CHILD, json.dumps(list(zip(ballots, lags, strict=True)))]))


@pytest.mark.parametrize(
    ("other_ballot", "is_wrong", "says"),
    [
        (BALLOT, lambda votes: votes == {"0": True, "1": False}, EACH_ORDER),
        (BALLOT | {"input": "Or not?"}, lambda votes: votes["0"], "TurnFor(on='Shall we book?', turn="),
        (BALLOT, lambda votes: list(votes) == ["0", "1"], "[Slow(on='Shall we book?', outputs=0, skip=skip)]"),
    ],
    ids=["equal requests", "other requests", "the order of the answers"],
)
def test_a_race_in_a_child_fails_alike(other_ballot, is_wrong, says, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", DEAD_URL)
    lags = [0, 0.05]

    def app():
        if is_wrong(poll_in_a_child([BALLOT, other_ballot], lags)):
            raise LookupError

    with pytest.raises(FuzzFailure) as caught:
        fuzz_loop(app, serve=True, effects=["subprocess"], allow=["unanswered-call"], timeout=60, max_examples=0)
    assert says in str(caught.value)
    for lags[:] in [(0, 0.05), (0.05, 0), (0, 0)]:
        with pytest.raises(LookupError):
            pasted_test(caught.value, app=app)()


class TwoClerks:
    lags = (0, 0.02)
    first_worker_is_late = False

    def consult(self, clerk, question, lag):
        time.sleep(lag)
        clerk.say(question)

    def say(self, text):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self.consult, self.clerks(), ("Ask the stalls.", "Ask the circle."), self.lags))


def test_a_run_of_many_requests_keeps_its_turns(monkeypatch):
    class Busy(Chat):
        def say(self, text):
            for number in range(66):
                self.create({"model": "gpt-5.5", "tools": TOOLS, "input": f"{text} Row {number}."})

    class BesideABusyOne(TwoClerks):
        lags = (0, 0.05)

        def clerks(self):
            return Tires(patience=1), Busy()

    failure = failure_of(BesideABusyOne, **POLLING)
    assert [turn.on for turn in failure.example] == ["Ask the stalls."]
    assert_that_it_fails_however_they_race(failure, BesideABusyOne, LookupError, monkeypatch)


def test_a_timeout_keeps_its_turns():
    class Hangs(Tires):
        def give_up(self):
            time.sleep(1.5)

    class OneHangs(TwoClerks):
        def clerks(self):
            return Hangs(patience=1), Chat()

    failure = failure_of(OneHangs, **POLLING, timeout=1)
    assert "outlasted the timeout" in str(failure)
    assert [turn.on for turn in failure.example] == ["Ask the stalls."]


def test_a_hang_that_depends_on_the_order_has_its_slow_request():
    class WaitsInVain(Chat):
        def check(self, verdicts):
            time.sleep(0.02)
            verdicts.append(self.create({"model": "gpt-5.5", "input": "Is this polite?"}))

        def say(self, text):
            verdicts = []
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self.check, verdicts)
                super().say(text)
                time.sleep(0 if verdicts else 3.5)

    failure = failure_of(WaitsInVain, **POLLING, timeout=3)
    assert "outlasted the timeout" in str(failure)
    assert failure.example == [Slow(on="Is this polite?")]

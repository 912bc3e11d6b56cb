"""A pasted test fails alike where workers share a queue, where another process races, and where a run is long."""

import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from chats import TOOLS, Chat, async_client, calls_in, client, failure_of, pasted_test
from loopback import DEAD_URL
from polls import (
    BALLOT,
    EACH_ORDER,
    POLLING,
    InALibrarysPool,
    InJobs,
    InTasks,
    OnAQueue,
    Poll,
    WithBallotsThatVary,
    assert_that_it_fails_however_they_race,
)

from callsheet import FuzzFailure, Slow, TurnFor, fuzz_loop
from callsheet._fuzz.loop import orders

pytestmark = pytest.mark.slow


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
    failure = failure_of(InJobs, **POLLING)
    assert [turn.job for turn in failure.example] == ["collect#1"]
    assert "for job in ['collect#1', 'collect#2'] * 10:" in str(failure)
    assert "too many orders" not in str(failure)


class EachTakesOne(OnAQueue):
    def work(self, is_late, numbers, votes):
        time.sleep(0.005 * is_late)
        self.vote(numbers.get(), votes)


class AsTheyComplete(InTasks):
    def collect(self, votes):
        async def gather():
            for vote in asyncio.as_completed([self.work(False, [number], votes) for number in (0, 1)]):
                await vote

        asyncio.run(gather())


@pytest.mark.parametrize("chat", [EachTakesOne, AsTheyComplete])
def test_jobs_that_get_their_work_by_luck_are_tried_in_each_order(chat, monkeypatch):
    failure = failure_of(chat, **POLLING)
    assert str(failure).startswith("the app raised LookupError")
    assert_that_it_fails_however_they_race(failure, chat, LookupError, monkeypatch)
    monkeypatch.setattr(chat, "is_mended", True)
    pasted_test(failure, chat=chat)()


@pytest.mark.parametrize("ballot", [Poll.ballot, WithBallotsThatVary.ballot], ids=["equal", "varying"])
def test_so_is_a_slow_request_among_them(ballot, monkeypatch):
    class CountsOnALateAnswer(EachTakesOne):
        def count(self, votes):
            if list(votes) == [0, 1]:
                raise LookupError

    CountsOnALateAnswer.ballot = ballot
    failure = failure_of(CountsOnALateAnswer, **POLLING)
    assert "script = [Slow(job=job)]" in str(failure)
    assert_that_it_fails_however_they_race(failure, CountsOnALateAnswer, LookupError, monkeypatch)


def test_an_order_that_tries_an_effect_is_reported_and_never_run_again():
    attempts = []

    class Complains(InJobs):
        def count(self, votes):
            if votes[1] and not votes[0]:
                attempts.append(votes)
                subprocess.run([sys.executable, "-c", "pass"], check=True)
            return super().count(votes)

    failure = failure_of(Complains, **POLLING)
    assert "which was refused" in str(failure)
    assert "Call(" in repr(failure.example), "the script is not that of the run which tried it"
    assert len(attempts) == 1


def test_a_test_that_leaves_orders_out_says_so(monkeypatch):
    monkeypatch.setattr(InALibrarysPool, "size", 3)
    monkeypatch.setattr(InALibrarysPool, "lags", (0, 0.02, 0.04))
    monkeypatch.setattr(orders, "_MOST_ORDERS", 2)
    assert "too many orders to try them all" in str(failure_of(InALibrarysPool, **POLLING))


def test_a_job_is_picked_by_its_name_in_a_task_that_ended_before_the_other_asked(monkeypatch):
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

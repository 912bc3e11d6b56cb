"""Apps that send one request several times at once, and that care which answer is which."""

import asyncio
import queue
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from chats import TOOLS, async_client, calls_in, client, pasted_test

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
    size = 2

    def collect(self, votes):
        with ThreadPool(self.size) as pool:
            pool.starmap(self.vote, [(number, votes) for number in range(self.size)], chunksize=1)


class InJobs(Poll):
    def collect(self, votes):
        with ThreadPoolExecutor(2) as pool:
            pool.map(self.vote, (0, 1), (votes, votes))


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

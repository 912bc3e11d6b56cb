"""Luck leaves nothing needless in the script of a race, and takes nothing out that the bug needs."""

import random
import subprocess
import sys

import pytest
from chats import failure_of
from hypothesis import strategies as st
from polls import POLLING, InALibrarysPool, InJobs, assert_that_it_fails_however_they_race

from callsheet import Call, Slow, TurnFor
from callsheet._fuzz.budget import Deadline
from callsheet._fuzz.conversation.search import ConversationSearch
from callsheet._fuzz.loop import confirming, pinning
from callsheet._fuzz.loop.pinning import pinned
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import FuzzedLoop

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_deadlines(monkeypatch):
    """A busy machine would settle for a longer script."""
    monkeypatch.setattr(Deadline, "_now", staticmethod(lambda: 0))


def fickle(chat, is_wrong, first_lags):
    """Its requests keep their order until the bug has shown. From then on, they come in any."""
    shuffler = random.Random(0)

    class Fickle(chat):
        size = len(first_lags)
        lags = first_lags
        is_fickle = False

        def say(self, text):
            if self.is_fickle:
                self.lags = shuffler.sample(first_lags, self.size)
            return super().say(text)

        def count(self, votes):
            if is_wrong(votes):
                Fickle.is_fickle = True
                raise LookupError

    return Fickle


def test_a_slow_part_goes_if_only_luck_made_it_seem_needed():
    chat = fickle(InALibrarysPool, lambda votes: votes[0] and not votes[1] and not votes[2], (0, 0.01, 0.02))
    failure = failure_of(chat, **POLLING)
    assert str(failure).startswith("the app raised LookupError")
    assert [type(entry) for entry in failure.example] == [TurnFor]
    assert failure.example[0].turn.arguments == {"seat": ""}


def test_a_slow_part_stays_if_only_luck_makes_it_seem_needless(monkeypatch):
    chat = fickle(InALibrarysPool, lambda votes: votes[0] and not votes[1] and list(votes) == [0, 1], (0, 0.01))
    failure = failure_of(chat, **POLLING)
    assert [type(entry) for entry in failure.example] == [Slow, TurnFor]
    assert_that_it_fails_however_they_race(failure, chat, LookupError, monkeypatch)


def test_a_turn_goes_that_only_kept_an_earlier_request_busy():
    class AsksLast(InJobs):
        def count(self, votes):
            if votes[1]:
                raise LookupError

    [entry] = failure_of(AsksLast, **POLLING | {"max_examples": 100}).example
    assert (entry.job, type(entry.turn)) == ("collect#2", Call)


class WantsAgreement(InJobs):
    def count(self, votes):
        if bool(votes[0]) != bool(votes[1]):
            raise LookupError


def test_a_bug_that_every_order_shows_needs_no_loop():
    assert " * 10:" not in str(failure_of(WantsAgreement, **POLLING))


def test_an_effect_is_reported_even_from_the_last_look_at_the_orders(monkeypatch):
    attempts = []
    all_show = pinning._all_show

    def complain(self, votes):
        attempts.append(votes)
        subprocess.run([sys.executable, "-c", "pass"], check=True)

    def complain_from_now_on(trials, found):
        monkeypatch.setattr(WantsAgreement, "count", complain)
        return all_show(trials, found)

    monkeypatch.setattr(pinning, "_all_show", complain_from_now_on)
    assert str(failure_of(WantsAgreement, **POLLING)).startswith("the app tried to")
    assert len(attempts) == 1


def test_a_script_that_luck_once_let_pass_is_no_sign_that_state_leaks(monkeypatch):
    monkeypatch.setattr(FuzzedLoop, "has_passed", lambda self, scenario: True)
    assert str(failure_of(InALibrarysPool, **POLLING)).startswith("the app raised LookupError")


@pytest.mark.parametrize("poll", [InJobs, InALibrarysPool])
def test_a_message_goes_that_the_bug_only_happened_to_follow(poll, monkeypatch):
    class Unlucky(poll):
        """Until its script is pinned, the bug shows only after a poll with no calls."""

        was_quiet = False
        is_pinned = False

        def count(self, votes):
            self.is_mended = not (self.was_quiet or self.is_pinned)
            self.was_quiet = not any(votes.values())
            return super().count(votes)

    def pin_and_tell(found, try_out):
        Unlucky.is_pinned = True
        return pinned(found, try_out)

    late_call = Scenario.of_script([("Done.",), ("Done.",), (Call("book", {"seat": ""}),)])
    monkeypatch.setattr(ConversationSearch, "_drawn", lambda self: st.just(late_call))
    monkeypatch.setattr(confirming, "pinned", pin_and_tell)
    failure = failure_of(Unlucky, **POLLING | {"messages": ["Hi.", "Hello?"], "max_examples": 1})
    assert str(failure).count("run.say(") == 1
    assert_that_it_fails_however_they_race(failure, Unlucky, LookupError, monkeypatch)

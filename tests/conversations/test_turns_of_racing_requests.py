"""A turn can be kept for one request, and a pasted test does that where requests raced for it."""

import functools
import itertools
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from chats import Chat, book, client, failure_of, pasted_test

from callsheet import Call, FuzzFailure, HttpError, LoopViolation, Slow, TurnFor, fuzz_loop, simulate

pytestmark = pytest.mark.slow


def ask(text):
    return client.responses.create(model="gpt-5.5", input=text).output_text


def answers(script, *texts):
    with simulate(script):
        return list(map(ask, texts))


def test_it_waits_for_its_request_and_holds_up_no_other_turn():
    script = [TurnFor("Peru", turn="Lima."), "First.", "Second."]
    assert answers(script, "France?", "Peru?", "Peru?") == ["First.", "Lima.", "Second."]


def test_it_passes_over_requests_as_told():
    script = [TurnFor("Peru", unless="Chile", skip=1, turn="Lima.")]
    assert answers(script, "Peru?", "Peru or Chile?", "Peru?") == ["Done.", "Done.", "Lima."]


def test_it_can_pick_a_job_and_be_a_failure():
    with simulate([TurnFor(job="main", turn=HttpError(400))]), ThreadPoolExecutor() as pool:
        assert pool.submit(ask, "Peru?").result() == "Done."
        with pytest.raises(openai.BadRequestError):
            ask("Peru?")


def test_it_can_pick_by_how_many_outputs_the_history_holds():
    calls = [Call("book", {"seat": "A-1"}), Call("book", {"seat": "A-2"})]
    script = [TurnFor(outputs=1, turn="One."), TurnFor(outputs=2, turn="Two."), TurnFor(outputs=0, turn=calls)]
    with simulate(script):
        assert Chat().say("Book them.") == "Two."


def test_it_can_pick_a_request_of_a_handler():
    class Asks(Chat):
        def dispatch(self, call):
            return ask("Is it free?")

    with simulate([Call("book", {"seat": "A-1"}), TurnFor("free", turn="It is.")]) as run:
        Asks().say("Book it.")
    assert "It is." in run.history.calls[0].output


def test_one_that_finds_no_request_is_reported():
    with pytest.raises(AssertionError, match="nothing of the script was played: no request held its text"):
        answers([TurnFor("Peru", turn="Lima.")], "France?")
    script = ["Paris.", TurnFor("Peru", turn="Lima.")]
    with (
        pytest.raises(LoopViolation, match=r"TurnFor\(on='Peru', turn='Lima.'\)"),
        simulate(script, deny=["unplayed-script"]),
    ):
        ask("France?")


def test_its_call_may_have_a_fault_only_with_a_handler():
    script = [TurnFor("Book", turn=Call("book", {"seat": "A-1"}, fault="error"))]
    with pytest.raises(ValueError, match="name that in handlers="):
        simulate(script)
    with simulate(script, handlers={"book": book}) as run:
        Chat().say("Book it.")
    assert "A simulated failure" in run.history.calls[0].output


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: TurnFor(turn="Lima."), "takes some text of the request for `on`, a `job` or `outputs`"),
        (lambda: TurnFor(outputs=-1, turn="Lima."), "takes a number of tool outputs"),
        (lambda: TurnFor("Peru", turn=7), "TurnFor: 7 is not text"),
        (lambda: TurnFor("Peru", turn=Slow("Chile")), "put it in the script by itself"),
        (lambda: TurnFor(job="first", turn="Lima."), "TurnFor takes a job such as"),
        (lambda: simulate([["Well.", TurnFor("Peru", turn="Lima.")]]), "is a whole turn"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(make, says):
    with pytest.raises((TypeError, ValueError), match=says):
        make()


class CareLess(Chat):
    """It breaks at its second round of calls."""

    rounds = 0

    def answer(self, calls):
        self.rounds += bool(calls)
        if self.rounds == 2:
            raise LookupError
        return super().answer(calls)


class TwoClerks:
    lags = (0, 0)
    workers = 2
    clerks = (CareLess, Chat)
    questions = ("Ask the stalls.", "Ask the circle.")

    def consult(self, clerk, question, lag):
        time.sleep(lag)
        return clerk().say(question)

    def say(self, text):
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(self.consult, self.clerks, self.questions, self.lags))


class OnOneWorker(TwoClerks):
    """As where the first job is over before the pool is given the second."""

    workers = 1


class WithOneQuestion(TwoClerks):
    questions = ("Ask around.", "Ask around.")


class WithQuestionsThatVary(TwoClerks):
    @property
    def questions(self):
        return [f"{uuid.uuid4()}: ask around." for _ in range(2)]


@pytest.mark.parametrize(
    ("chat", "pasted"),
    [
        (TwoClerks, "TurnFor(on="),
        (OnOneWorker, "TurnFor(on="),
        (WithOneQuestion, "for job in ['say#1', 'say#2'] * 10:"),
        (WithQuestionsThatVary, "for job in ['say#1', 'say#2'] * 10:"),
    ],
)
def test_a_bug_in_one_of_two_racing_loops_is_pasted_with_its_turns(chat, pasted, monkeypatch):
    monkeypatch.setattr(chat, "lags", (0, 0.02))
    failure = failure_of(chat, faults=False, messages=["Hi."])
    assert str(failure).startswith("the app raised LookupError")
    assert pasted in str(failure)
    monkeypatch.setattr(chat, "workers", 2)
    for chat.lags in [(0, 0.03), (0.03, 0), (0, 0)] * 2:
        with pytest.raises(LookupError):
            pasted_test(failure, chat=chat)()
        with pytest.raises(LookupError), simulate(failure.example):
            chat().say("Hi.")


def test_an_endless_call_needs_no_pinning_since_every_loop_gets_it():
    class Tireless(Chat):
        def loop(self):
            while calls := self.keep(self.create(self.request(0))):
                self.answer(calls)

    class OneWithoutACap(TwoClerks):
        lags = (0.02, 0)
        clerks = (Tireless, Chat)

    with pytest.raises(FuzzFailure, match="runaway-loop") as caught:
        fuzz_loop(lambda: OneWithoutACap().say("Hi."), faults=["endless-calls"], timeout=60, max_examples=0)
    [turn] = caught.value.example
    assert isinstance(turn, Call)
    assert turn.forever


def test_a_turn_that_no_racing_request_could_take_stays_as_it_is():
    class Guarded(CareLess):
        def say(self, text):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(ask, f"Is this polite? {text}")
                return super().say(text)

    assert [type(turn) for turn in failure_of(Guarded, faults=False, messages=["Hi."]).example] == [Call] * 2


def test_a_pools_workers_take_no_numbers_from_its_jobs(monkeypatch):
    script = [TurnFor(job=f"ask_both#{number}", turn=turn) for number, turn in [(1, "Lima."), (2, "Paris.")]]

    def ask_both():
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(ask, ["Peru?", "France?"]))

    with simulate(script), monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", functools.singledispatch(threading.Thread.start))  # One more hook.
        assert ask_both() == ["Lima.", "Paris."]


def test_a_thread_that_a_pools_job_starts_is_a_job_too():
    def ask_aside(*texts):
        threads = [threading.Thread(target=lambda text=text: replies.append(ask(text))) for text in texts]
        for thread in threads:
            thread.start()
            thread.join()

    replies = []
    with simulate([TurnFor(job="ask_aside#2", turn="Paris."), "Lima."]), ThreadPoolExecutor(1) as pool:
        pool.submit(ask_aside, "Peru?", "France?").result()
    assert replies == ["Lima.", "Paris."]


@pytest.mark.parametrize("first_run", range(3))
def test_a_rival_that_is_mostly_cancelled_by_the_crash_is_still_a_rival(first_run):
    runs = itertools.count(first_run)

    class Cancels(WithOneQuestion):
        lags = (0, 0.03)
        always_asks = False
        has_crashed = False

        def consult(self, clerk, question, lag):
            time.sleep(lag)
            if self.has_crashed and not self.always_asks and next(runs) % 3:
                return None
            try:
                return clerk().say(question)
            except LookupError:
                self.has_crashed = True
                raise

    failure = failure_of(Cancels, faults=False, messages=["Hi."])
    Cancels.always_asks, Cancels.lags = True, (0.03, 0)
    with pytest.raises(LookupError):
        pasted_test(failure, chat=Cancels)()

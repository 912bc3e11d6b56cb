"""What `fuzz_conversation` takes, and the app's faults in `fuzz_loop`."""

import asyncio
from contextlib import suppress

import pytest
from chats import TOOLS, AsyncChat, Chat, failure_of, pasted_test

from callsheet import FuzzFailure, LoopViolation, afuzz_conversation, fuzz_conversation, fuzz_loop, scripts

QUICKLY = {"max_examples": 0, "max_rounds": 1}


class Untidy(Chat):
    def tidy_up(self):
        pass


@pytest.mark.slow
def test_the_user_says_each_message_and_no_fault_hits_the_start_or_the_last():
    conversations = []

    class Noting(Chat):
        def __init__(self):
            super().__init__()
            self.endings = []
            conversations.append(self.endings)
            self.create({"model": "gpt-5.5", "input": "Warm up."})

        def say(self, text):
            self.endings.append((text, "failed"))
            super().say(text)
            self.endings[-1] = (text, "returned")

    faults = ["interrupt", "server-error"]
    fuzz_conversation(lambda: Noting().say, messages=["Hi.", "Yes.", "Yes."], faults=faults, **QUICKLY)
    assert {tuple(text for text, _ in endings) for endings in conversations} == {("Hi.", "Yes.", "Yes.")}
    assert [{endings[place][1] for endings in conversations} for place in range(3)] == [
        {"failed", "returned"},
        {"failed", "returned"},
        {"returned"},
    ]


@pytest.mark.slow
def test_with_one_message_the_report_says_that_no_fault_was_played():
    reach = fuzz_conversation(lambda: Untidy().say, messages=["Hi."], faults=["interrupt"], **QUICKLY)
    assert "no fault was played, since none hits the last message" in str(reach)


@pytest.mark.slow
def test_an_async_test_with_an_async_start_gets_a_test_to_await():
    class Unready(AsyncChat):
        def tidy_up(self):
            pass

    async def start():
        return Unready().say

    with pytest.raises(FuzzFailure, match=r"send = await start\(\)") as caught:
        asyncio.run(afuzz_conversation(start, faults=["interrupt"], **QUICKLY))
    with pytest.raises(LoopViolation, match="missing-tool-output"):
        asyncio.run(pasted_test(caught.value, start=start)())


@pytest.mark.slow
def test_a_send_that_yields_its_answer_is_read_to_the_end():
    class Yielding(Untidy):
        def say(self, text):
            yield super().say(text)

    assert str(failure_of(Yielding, faults=["interrupt"], max_rounds=1)).startswith("missing-tool-output")


@pytest.mark.slow
def test_the_invariant_gets_the_whole_history_and_the_last_result():
    class Counting(Chat):
        def say(self, text):
            super().say(text)
            return text

    def invariant(history, result):
        assert result == "B?"
        return len(history.calls) < 2

    failure = failure_of(Counting, faults=[], messages=["A?", "B?"], invariant=invariant)
    assert str(failure).startswith("the app broke the invariant, which returned a false value")
    with pytest.raises(AssertionError, match=r"^$"):
        pasted_test(failure, chat=Counting, invariant=invariant)()


@pytest.mark.slow
def test_a_message_may_end_in_its_own_error_only_with_raises_and_the_next_must_still_work():
    class Squeamish(Untidy):
        def answer(self, calls):
            if len(calls) > 1:
                raise OverflowError("one at a time")
            super().answer(calls)

    assert str(failure_of(Squeamish, faults=[], max_rounds=1)).startswith("the app raised OverflowError")
    failure = failure_of(Squeamish, faults=[], max_rounds=1, raises=OverflowError)
    with pytest.raises(LoopViolation, match="missing-tool-output"):
        pasted_test(failure, chat=Squeamish)()


@pytest.mark.slow
def test_after_a_failed_response_a_message_may_end_in_any_error():
    class Hasty(Chat):
        def keep(self, response):
            assert response.status == "completed"
            return super().keep(response)

    fuzz_conversation(lambda: Hasty().say, faults=["failed"], **QUICKLY)
    assert str(failure_of(Hasty, faults=["truncated"], max_rounds=1)).startswith("the app raised AssertionError")


@pytest.mark.slow
def test_fuzz_loop_breaks_a_handler_only_by_name_and_lets_the_app_end_in_that_error():
    class Skipping(Chat):
        def answer(self, calls):
            for call in calls:
                with suppress(RuntimeError):
                    self.items.append({"type": "function_call_output", "call_id": call.call_id, "output": "ok"})
                    self.dispatch(call)
                    continue
                self.items.pop()

    class Raising(Chat):
        result_of = Chat.dispatch

    fuzz_loop(
        lambda: Raising().say("Hi."),
        faults=["tool-error", "interrupt"],
        invariant=lambda _, x: x is not None,
        **QUICKLY,
    )
    with pytest.raises(FuzzFailure, match="Before that: book raised an error") as caught:
        fuzz_loop(lambda: Skipping().say("Hi."), faults=["tool-error"], **QUICKLY)
    with pytest.raises(LoopViolation, match="missing-tool-output"):
        pasted_test(caught.value, Skipping=Skipping)()


@pytest.mark.slow
def test_faults_true_in_fuzz_loop_has_races_and_no_errors_or_interrupts():
    orders = set()

    class Noting(AsyncChat):
        async def answer(self, calls):
            self.finished = []
            await super().answer(calls)
            orders.add(self.finished == calls)

        async def result_of(self, call):
            result = await self.dispatch(call) if call.name in self.handlers else await asyncio.sleep(0)
            self.finished.append(call)
            return result

    endings = []

    async def app():
        try:
            await Noting().say("Hi.")
        except BaseException as error:
            endings.append(type(error))
            raise

    fuzz_loop(app, faults=True, **QUICKLY)
    assert orders == {True, False}
    assert {RuntimeError, asyncio.CancelledError}.isdisjoint(endings)


@pytest.mark.slow
def test_a_named_fault_that_finds_no_place_is_reported():
    reach = fuzz_loop(lambda: Chat().say("Hi."), faults=["reorder"], **QUICKLY)
    assert 'never played the fault "reorder" (nothing ran concurrently)' in str(reach)


@pytest.mark.parametrize(
    ("start", "options", "error", "says"),
    [
        (Chat(), {}, TypeError, "start must be callable"),
        (Chat().say, {}, TypeError, "start takes no arguments"),
        (Chat, {}, TypeError, "start must return the function that sends a message.* a Chat"),
        (lambda: Chat().say, {"messages": "Hi."}, TypeError, "messages is a list"),
        (lambda: Chat().say, {"messages": []}, ValueError, "messages is empty"),
        (lambda: Chat().say, {"faults": ["stop"]}, ValueError, "faults may hold 'tool-error'"),
    ],
)
def test_bad_arguments(start, options, error, says):
    with pytest.raises(error, match=says):
        fuzz_conversation(start, **options)


def test_a_chat_that_never_asks_the_model_does_not_pass():
    with pytest.raises(FuzzFailure, match="never called the Responses API"):
        fuzz_conversation(lambda: str.upper)


def test_the_strategy_of_scripts_has_no_faults_of_the_app():
    with pytest.raises(ValueError, match="scripts can't hold the fault 'interrupt'"):
        scripts(TOOLS, faults=["interrupt"])

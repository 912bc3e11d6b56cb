"""Edges of who is blamed, of what is discovered, and of what the report says."""

import asyncio
import functools
import subprocess
import sys

import gallery
import openai
import pytest
from gallery import CLOCK, calls_in, client, create, full_history, output, question
from hypothesis.errors import UnsatisfiedAssumption

from callsheet import Call, FuzzFailure, fuzz_loop

known_only = functools.partial(fuzz_loop, max_examples=0, max_rounds=1, exclude=["lookup"])


def failure(app, **options):
    with pytest.raises(FuzzFailure) as caught:
        known_only(app, **options)
    return caught.value


@pytest.mark.slow
def test_the_sdks_error_is_the_apps_own_when_no_fault_was_played():
    def app():
        full_history()
        client.responses.retrieve("resp_never_issued")

    found = failure(app)
    assert isinstance(found.__cause__, openai.NotFoundError)
    assert found.example == []


@pytest.mark.slow
def test_a_group_is_excused_only_if_all_that_it_holds_is():
    def app():
        full_history()
        raise ExceptionGroup("both", [KeyError(), OSError()])

    assert str(failure(app, raises=KeyError)).startswith("the app raised ExceptionGroup")


def test_an_error_in_answer_is_not_blamed_on_the_app():
    with pytest.raises(ZeroDivisionError):
        known_only(full_history, answer=lambda request: 1 / 0)


@pytest.mark.slow
def test_assume_discards_an_example():
    results = []

    def app():
        answer = full_history()
        if answer != "Done.":
            raise UnsatisfiedAssumption  # What `assume` raises.
        return answer

    known_only(app, invariant=lambda history, result: results.append(result))
    assert set(results) == {"Done."}


def test_the_test_for_an_effect_awaits_an_app_that_was_async():
    async def ask():
        await gallery.asynchronous()
        subprocess.run([sys.executable, "-c", ""])

    def app():
        return ask()

    message = str(failure(app))
    assert "As a test, in which the effect is not refused" in message
    assert message.endswith("asyncio.run(app())")


@pytest.mark.slow
def test_the_test_for_an_async_invariant_imports_asyncio():
    async def holds(history, result):
        await asyncio.sleep(0)
        return False

    message = str(failure(full_history, invariant=holds))
    assert "    import asyncio\n" in message
    assert message.endswith("assert asyncio.run(holds(run.history, result))")


@pytest.mark.slow
def test_the_test_imports_a_part_that_is_only_inside_another():
    assert "from callsheet import Call, Truncated, simulate" in str(failure(full_history, faults="truncated"))


def test_a_forced_call_uses_up_no_round_and_a_tool_is_tried_in_parallel_once_it_may_be():
    def app():
        items = question()
        choice = {"type": "function", "name": "clock"}
        while calls := calls_in(response := create(items, tools=[CLOCK], tool_choice=choice)):
            assert len(calls) == 1
            items += [*response.output, output(calls[0].call_id, "nine")]
            choice = "auto"

    assert failure(app).example == [Call("clock"), [Call("clock"), Call("clock")]]


def test_a_model_told_not_to_reason_sends_no_reasoning():
    kinds = set()

    def app():
        kinds.update(item.type for item in create("Hi", reasoning={"effort": "none"}).output)

    known_only(app, allow=["unanswered-call"])
    assert kinds == {"message", "function_call"}

"""Failures whose cause the wire doesn't show: a crash that the app swallowed, or a loop on another API."""

import asyncio
import functools
import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import openai
import pytest
import yaml
from gallery import CLOCK, calls_in, client, create, output, question

from callsheet import FuzzFailure, fuzz_loop

fuzz = functools.partial(fuzz_loop, max_examples=0, max_rounds=1)
log = logging.getLogger("tests.hidden_causes")
log.propagate = False
log.addHandler(logging.NullHandler())


def failure(app, **options):
    with pytest.raises(FuzzFailure) as caught:
        fuzz(app, **options)
    return caught.value


def broken_clock():
    return 1 / 0


def ask(answer=lambda call: [output(call.call_id, broken_clock())]):
    items = question()
    while calls := calls_in(response := create(items, tools=[CLOCK])):
        items += response.output + [item for call in calls for item in answer(call)]


def catching(report, action=ask):
    try:
        action()
    except Exception as error:
        report(error)


def in_a_thread():
    thread = threading.Thread(target=ask)
    thread.start()
    thread.join()


def in_a_pool():
    with ThreadPoolExecutor() as pool:
        pool.submit(ask)


async def in_a_task():
    async def work():
        ask()

    await asyncio.gather(work(), return_exceptions=True)


def skipping_the_output(call):
    catching(lambda error: log.exception("failed"), broken_clock)
    return []


SWALLOWING = {
    "logged": lambda: catching(lambda error: log.exception("failed")),
    "logged as text": lambda: catching(lambda error: log.warning(f"failed: {error}")),
    "printed": lambda: catching(lambda error: traceback.print_exc()),
    "thread": in_a_thread,
    "pool": in_a_pool,
    "task": in_a_task,
    "then rejected": lambda: catching(lambda error: log.exception("failed"), lambda: ask(skipping_the_output)),
    "before any request": lambda: catching(lambda error: log.exception("failed"), broken_clock),
}


@pytest.mark.slow
@pytest.mark.parametrize("app", SWALLOWING.values(), ids=SWALLOWING)
def test_a_swallowed_crash_is_named_with_its_traceback(app, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda args: None)
    found = failure(app)
    cause = str(found).splitlines()[1]
    assert cause.startswith("  Likely cause: the app swallowed ZeroDivisionError: division by zero (raised in broken_c")
    assert "return 1 / 0" in "".join(traceback.format_exception(found))


def answering_with_the_error(call):
    catching(lambda error: log.exception("failed"), broken_clock)
    return [output(call.call_id, "The clock is broken.")]


@pytest.mark.slow
def test_a_crash_that_was_dealt_with_fails_nothing_and_is_not_blamed_for_a_later_bug():
    fuzz(lambda: ask(answering_with_the_error))

    def stops_after_one_round():
        items = question()
        response = create(items, tools=[CLOCK])
        if outputs := [answering_with_the_error(call)[0] for call in calls_in(response)]:
            create(items + response.output + outputs, tools=[CLOCK])

    message = str(failure(stops_after_one_round, max_rounds=2))
    assert message.startswith("unanswered-call")
    assert "swallowed" not in message


def test_a_crash_that_was_answered_is_not_blamed_for_dropped_reasoning():
    def app():
        items = question()
        while calls := calls_in(create(items, tools=[CLOCK])):
            items += [call.model_dump(include={"type", "call_id", "name", "arguments"}) for call in calls]
            items += [answering_with_the_error(call)[0] for call in calls]

    message = str(failure(app, max_rounds=1))
    assert message.startswith("dropped-output-item")
    assert "swallowed" not in message


@pytest.mark.slow
def test_the_error_that_stops_a_runaway_is_not_taken_for_its_cause():
    def app():
        catching(lambda error: log.exception("failed"), lambda: ask(lambda call: [output(call.call_id, "nine")]))

    assert "swallowed" not in str(failure(app, faults=["endless-calls"]))


def test_a_crash_that_is_logged_and_raised_was_not_swallowed():
    def log_and_raise(error):
        log.exception("failed")
        raise error

    assert "swallowed" not in str(failure(lambda: catching(log_and_raise)))


def test_a_hook_that_the_app_installs_stays(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    failure(lambda: setattr(threading, "excepthook", print))
    assert threading.excepthook is print


def chat():
    client.with_options(max_retries=0).chat.completions.create(model="gpt-5.5", messages=question())


def chat_quietly():
    with suppress(openai.APIError):
        chat()


@pytest.mark.parametrize(
    ("app", "effects"), [(chat, []), (chat, ["network:127.0.0.1"]), (chat_quietly, ["network:127.0.0.1"])]
)
def test_a_loop_on_chat_completions_is_told_so(app, effects):
    message = str(failure(app, effects=effects))
    assert message.startswith("the app called Chat Completions and never the Responses API")
    assert "effects=" not in message
    assert "As a test" not in message


def test_another_endpoint_is_named_and_the_advice_sends_nothing_out():
    message = str(failure(lambda: client.embeddings.create(model="small", input="Hi")))
    assert message.startswith("the app called the model's /embeddings endpoint, which is not simulated")
    assert "effects=" not in message


def test_an_error_that_raises_permits_is_named_when_it_kept_the_loop_from_running():
    assert "ZeroDivisionError" in str(failure(broken_clock, raises=ZeroDivisionError))


def test_a_crash_inside_a_library_names_that_line_too():
    def app():
        create(question())
        yaml.safe_load("{")

    with pytest.raises(FuzzFailure, match=r"Raised in: yaml\.parser, line \d+, in parse_node"):
        fuzz_loop(app, max_examples=0)

"""Handlers that are given the whole call, and take its arguments out themselves."""

import json
from dataclasses import dataclass

import pytest
from chats import SEAT, Chat, calls_in, output_for, pasted_test, tool

from callsheet import Call, FuzzFailure, LoopViolation, Truncated, fuzz_loop, simulate

QUICKLY = {"max_examples": 0, "max_rounds": 1}
SCRIPT = [Call("book", {"seat": "A-1"})]


@dataclass
class Request:
    id: str
    name: str
    arguments: str


def as_it_came(call):
    return call


def as_a_dict(call):
    return call.model_dump()


def as_a_request(call):
    return Request(call.call_id, call.name, call.arguments)


def seat_of(call):
    return json.loads(call["arguments"] if isinstance(call, dict) else call.arguments)["seat"]


def reserve(call):
    return f"Reserved {seat_of(call)}."


def price(call):
    return f"{seat_of(call)} costs ten pounds."


def reserve_and_answer(call):
    return {"type": "function_call_output", "call_id": call.call_id, "output": f"Reserved {seat_of(call)}."}


def reserve_with_a_helper(call):
    return output_for(call, f"Reserved {seat_of(call)}.")


def handle_book(call):
    return f"Reserved {seat_of(call)}."


def app_with(handler, *, form=as_it_came, times=2, **attributes):
    class Table(Chat):
        def answer(self, calls):
            for call in calls:
                for _ in range(times):
                    result = {"book": handler, "quote": price}[call.name](form(call))
                self.items.append(result if isinstance(result, dict) else output_for(call, result))

    chat = type("Table", (Table,), attributes)
    return lambda: chat().say("Hi.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("handler", "form"),
    [
        (reserve, as_it_came),
        (reserve, as_a_dict),
        (reserve, as_a_request),
        (reserve_and_answer, as_it_came),
        (reserve_with_a_helper, as_it_came),
    ],
)
def test_one_in_a_table_is_found(handler, form):
    sound = fuzz_loop(app_with(handler, form=form, times=1), **QUICKLY)
    assert str(sound).endswith("reached every line.")

    app = app_with(handler, form=form)
    with pytest.raises(FuzzFailure, match=rf"^repeated-run: {handler.__name__} ran again") as caught:
        fuzz_loop(lambda: app(), **QUICKLY)
    with pytest.raises(LoopViolation, match="repeated-run"):
        pasted_test(caught.value, app=app)()


@pytest.mark.slow
def test_that_of_an_only_tool_must_be_named_after_it():
    only = {"tools": [tool("book", seat=SEAT)]}
    assert "found no function for book" in str(fuzz_loop(app_with(reserve, **only), **QUICKLY))
    with pytest.raises(FuzzFailure, match=r"^repeated-run: handle_book ran again"):
        fuzz_loop(app_with(handle_book, **only), **QUICKLY)
    with pytest.raises(FuzzFailure, match=r"^repeated-run: reserve ran again"):
        fuzz_loop(app_with(reserve, **only), handlers={"book": reserve}, **QUICKLY)


def post(call, key):
    return "Reserved."


def reserve_once(call):
    return post(call, key=call.call_id)


def reserve_once_and_answer(call):
    return {"type": "function_call_output", "call_id": call.call_id, "output": post(None, key=call.call_id)}


def key_of(call):
    return call.get("call_id")


def book(call):
    return post(None, key=key_of(call))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("handler", "form"), [(reserve_once, as_it_came), (reserve_once_and_answer, as_it_came), (book, as_a_dict)]
)
def test_one_that_may_remember_the_call_by_its_id_is_not_blamed(handler, form):
    reach = fuzz_loop(app_with(handler, form=form), allow=["repeated-run:quote"], **QUICKLY)
    assert "found no function for book" in str(reach)


@pytest.mark.slow
def test_a_dispatcher_that_does_the_work_itself_is_not_taken_for_one():
    class Inline(Chat):
        def dispatch(self, call):
            return "Reserved." if call.name == "book" else "Ten pounds."

        def result_of(self, call):
            return [self.dispatch(call) for _ in range(2)][-1]

    assert "found no function for book, quote" in str(fuzz_loop(lambda: Inline().say("Hi."), **QUICKLY))


def test_results_that_are_swapped_are_found():
    class Swaps(Chat):
        def answer(self, calls):
            self.items += map(output_for, calls, reversed(list(map(reserve, calls))))

    script = [[Call("book", {"seat": "A-1"}), Call("book", {"seat": "B-2"})]]
    with pytest.raises(LoopViolation, match="misrouted-output"), simulate(script, handlers={"book": reserve}):
        Swaps().say("Hi.")


def test_trying_again_after_an_item_that_holds_an_error_is_no_repeat():
    results = iter([{"error": "busy"}, {"booked": "A-1"}])

    def flaky(call):
        return output_for(call, next(results))

    with simulate(SCRIPT, handlers={"book": flaky}) as run:
        app_with(flaky)()
    assert run.findings == []


def test_arguments_that_are_named_as_a_calls_fields_are_not_taken_for_one():
    def start(job):
        return "Started."

    nothing = tool("nothing")["parameters"] | {"description": "The job's options."}

    class Jobs(Chat):
        tools = (tool("start", id=SEAT, name=SEAT, arguments=nothing),)

        def dispatch(self, call):
            return start(json.loads(call.arguments))

    with simulate([Call("start", {"id": "J-1", "name": "backup", "arguments": {}})], handlers={"start": start}) as run:
        Jobs().say("Hi.")
    assert run.findings == []


@pytest.mark.parametrize(
    "form", [as_it_came, lambda call: call.arguments, lambda call: call.model_copy(update={"arguments": ""})]
)
def test_one_that_is_given_a_cut_call_may_refuse_it_itself(form):
    def checks(call):
        try:
            return json.loads(getattr(call, "arguments", call))["seat"]
        except ValueError:
            return "That call was cut short."

    def keep(self, response):
        self.items += response.output
        return calls_in(response.output)

    with simulate([Truncated(SCRIPT[0])], handlers={"book": checks}) as run:
        app_with(checks, form=form, times=1, keep=keep)()
    assert "ran-cut-call" not in [finding.rule for finding in run.findings]

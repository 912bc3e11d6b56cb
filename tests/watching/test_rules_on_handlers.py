"""What `simulate(handlers=...)` makes of each way to run a call, and what it spares."""

import asyncio
import functools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from unittest import mock

import pytest
from chats import SEAT, TOOLS, Chat, book, calls_in, client, output_for, quote, tool
from hypothesis import example, given, settings
from hypothesis import strategies as st

from callsheet import Call, Disconnect, LoopViolation, Truncated, check, simulate
from callsheet._ledger import raw_history
from callsheet._rules.handlers.showing import Output
from callsheet._watching.copies import plain_copy

A, B = Call("book", {"seat": "A-1"}), Call("book", {"seat": "B-2"})
QUOTE_A = Call("quote", {"seat": "A-1"})


def seat_of(call):
    return json.loads(call.arguments)["seat"]


def judged(script, results_of, *, tools=TOOLS, **handlers):
    """The headlines for a chat in which `results_of(calls)` runs the handlers."""

    class Custom(Chat):
        def keep(self, response):
            self.items += response.output
            return calls_in(response.output)

        def answer(self, calls):
            self.items += map(output_for, calls, results_of(calls))

    Custom.tools = tools
    try:
        with simulate(script, handlers=handlers or {"book": book, "quote": quote}):
            Custom().say("Hi.")
    except LoopViolation as violation:
        return [f"{finding.rule}: {finding.headline}" for finding in violation.findings]
    return []


def rules_for(*args, **options):
    return [headline.partition(":")[0] for headline in judged(*args, **options)]


def each(function):
    return lambda calls: [function(call) for call in calls]


def twice(handler):
    return each(lambda call: [handler(seat_of(call)) for _ in range(2)][-1])


# repeated-run


def test_a_second_return_for_one_call():
    assert judged([A], twice(book)) == ["repeated-run: book ran again for book (call_sim0003), after it had returned"]


def test_one_call_run_twice_is_seen_beside_another_that_raised():
    def book(seat):
        if seat == "B-2":
            raise OSError
        return seat

    def batch(calls):
        for _ in range(2):
            with suppress(OSError):
                [book(seat_of(call)) for call in calls]
        return ["A-1", "error"]

    assert rules_for([[A, B]], batch, book=book) == ["repeated-run"]


@pytest.mark.parametrize("script", [[[A, A]], [A, A], [[A, QUOTE_A]]])
def test_identical_calls_may_each_run(script):
    assert rules_for(script, each(lambda call: book(seat_of(call)))) == []


@pytest.mark.parametrize(
    "failure", [{"error": "try again"}, "Error: busy", OSError(), [], {"status_code": 503}, {"state": "pending"}]
)
def test_trying_again_after_an_error_is_fine(failure):
    outcomes = [failure, failure, "booked"]

    def book(seat):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    def retried(call):
        for _ in range(3):
            with suppress(OSError):
                result = book(seat_of(call))
        return result

    assert rules_for([A], each(retried), book=book) == []


def test_a_function_that_only_hands_out_work_may_be_tried_again():
    async def work():
        pass

    def book(seat):
        return work()

    assert rules_for([A], each(lambda call: [book(seat_of(call)).close() for _ in range(2)]), book=book) == []


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def in_a_pool(function, seat):
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(function, seat).result()
        pool.submit(function, seat).result()
    return first


def in_tasks(function, seat):
    async def main():
        first = await asyncio.create_task(asyncio.to_thread(function, seat))
        await asyncio.create_task(asyncio.to_thread(function, seat))
        return first

    return asyncio.run(main())


def through_a_decorator(function, seat):
    first = logged(function)(seat)
    logged(function)(seat)
    return first


@pytest.mark.parametrize("run_from_two_lines", [in_a_pool, in_tasks, through_a_decorator])
def test_a_second_run_from_another_line_is_the_apps_own(run_from_two_lines):
    assert rules_for([A], each(lambda call: run_from_two_lines(book, seat_of(call)))) == []


def test_a_line_that_refreshes_a_screen_may_repeat_itself():
    def with_a_screen(call):
        result = book(seat_of(call))
        twice(book)([call])
        return result

    assert rules_for([A], each(with_a_screen)) == []


@pytest.mark.parametrize("elsewhere", [False, True])
def test_what_a_handler_runs_is_its_own_business(elsewhere):
    def quote(seat):
        with ThreadPoolExecutor(1) as pool:
            return list((pool.map if elsewhere else map)(book, ["A-1"] * 3))

    def dispatch(call):
        return quote(seat_of(call)) if call.name == "quote" else "booked earlier"

    assert rules_for([A, QUOTE_A], each(dispatch), book=book, quote=quote) == []


def test_what_a_handlers_pool_runs_between_its_jobs_is_its_own_business_too():
    def book_again():
        for _ in range(3):
            book("A-1")

    def quote(seat):
        with ThreadPoolExecutor(1, initializer=book_again) as pool:
            return pool.submit(str.lower, seat).result()

    def dispatch(call):
        return quote(seat_of(call)) if call.name == "quote" else "booked earlier"

    assert rules_for([A, QUOTE_A], each(dispatch), book=book, quote=quote) == []


def test_one_call_may_be_run_on_several_objects():
    class Hall:
        def book(self, seat):
            return seat

    halls = [Hall(), Hall()]
    assert rules_for([A], each(lambda call: [hall.book(seat_of(call)) for hall in halls]), book=Hall.book) == []
    assert rules_for([A], twice(halls[0].book), book=halls[0].book) == ["repeated-run"]


@pytest.mark.parametrize(("towns", "rules"), [("AA", ["repeated-run"]), ("AB", [])])
def test_an_object_that_is_made_for_each_run_counts_by_its_fields(towns, rules):
    class Hall:
        def __init__(self, town):
            self.town = town

        def book(self, seat):
            return seat

    assert (
        rules_for([A], each(lambda call: [Hall(town).book(seat_of(call)) for town in towns]), book=Hall.book) == rules
    )


@pytest.mark.parametrize("more", [["A-1", "A-1"], 2, "A-1,A-1"])
def test_a_call_may_be_spread_over_many_runs(more):
    tools = [tool("book", seat=SEAT, more={}) | {"strict": False}]
    assert rules_for([Call("book", {"seat": "A-1", "more": more})], twice(book), tools=tools) == []


# misrouted-output


@dataclass
class Ticket:
    seat: str


@pytest.mark.parametrize(
    ("result_for", "spell"),
    [
        (book, dict),
        (lambda seat: f"Seat {seat} is yours.", "Result: {}".format),
        (lambda seat: json.dumps({"seat": seat}), json.loads),
        (Ticket, vars),
        (lambda seat: ord(seat[0]), str),
        (lambda seat: {"free": seat == "A-1"}, dict),
    ],
)
def test_swapped_results_of_any_shape(result_for, spell):
    def handler(seat):
        return result_for(seat)

    def in_order(calls):
        return [spell(handler(seat_of(call))) for call in calls]

    assert rules_for([[A, B]], in_order, book=handler) == []
    assert judged([[A, B]], lambda calls: in_order(calls)[::-1], book=handler) == [
        "misrouted-output: turn 2 answers book (call_sim0003) with the result of book (call_sim0005)"
    ]


def test_a_cache_that_ignores_the_arguments():
    def cached_by(key_of):
        cache = {}
        return each(lambda call: cache.get(key_of(call)) or cache.setdefault(key_of(call), book(seat_of(call))))

    assert rules_for([A, B], cached_by(lambda call: call.name)) == ["misrouted-output"]
    respelt = Call("book", {"seat": "a 1"})
    assert rules_for([A, respelt], cached_by(lambda call: seat_of(call)[0].upper())) == []


@pytest.mark.parametrize(
    "spell", [lambda result: "done", lambda result: result["by"], lambda result: f"{result['booked']}, not B-2"]
)
def test_an_output_may_leave_out_or_add_what_it_likes(spell):
    assert rules_for([[A, B]], each(lambda call: spell(book(seat_of(call))))) == []


def test_a_refusal_may_quote_the_result_of_an_earlier_call():
    def one_at_a_time(calls):
        first = book(seat_of(calls[0]))
        return [first, *({"status": "one at a time", "already": first} for _ in calls[1:])]

    assert rules_for([[A, B, A]], one_at_a_time) == []
    assert rules_for([[A, B, A]], lambda calls: [book("A-1")] * 3) == ["misrouted-output"]


def test_two_runs_may_give_one_object():
    state = {}

    def book(seat):
        state["latest"] = seat
        return state

    assert rules_for([[A, B]], each(lambda call: book(seat_of(call))), book=book) == []


def test_swapped_results_are_found_in_outputs_that_are_no_json():
    class Wordy(Chat):
        def answer(self, calls):
            for call, result in zip(calls, swapped_results(calls), strict=True):
                self.items.append(output_for(call, None) | {"output": in_words(result)})

    with pytest.raises(LoopViolation, match="misrouted-output"), simulate([[LONG_A, LONG_B]], handlers={"book": book}):
        Wordy().say("Hi.")


def test_an_app_may_shift_each_argument_onto_anothers():
    def book(page):
        return f"page {page}"

    pages = [[Call("book", {"seat": str(page)}) for page in (1, 2, 3)]]
    assert rules_for(pages, each(lambda call: book(int(seat_of(call)) + 1)), book=book) == []


def test_an_app_may_count_from_one():
    seats = []

    def book(seat):
        seats.append(seat)
        return len(seats) + 10

    script = [[Call("book", {"seat": seat}) for seat in "xyz"]]
    assert rules_for(script, each(lambda call: f"ticket {book(seat_of(call)) + 1}"), book=book) == []


def test_after_an_error_an_older_result_may_answer_the_same_question_and_no_other():
    def with_fallback():
        results = []

        def result_of(call):
            with suppress(RuntimeError):
                results.append(book(seat_of(call)))
            return results[-1]

        return each(result_of)

    assert rules_for([A, replace(A, fault="error")], with_fallback()) == []
    assert rules_for([A, replace(B, fault="error")], with_fallback()) == ["misrouted-output"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.text('aB1 -é"', max_size=3), min_size=1, max_size=4), min_size=1, max_size=2), st.booleans()
)
def test_a_sound_loop_is_not_blamed_however_its_values_overlap(rounds, backwards):
    def results_of(calls):
        step = -1 if backwards else 1
        return [quote(seat_of(call).strip().upper()) for call in calls[::step]][::step]

    assert rules_for([[Call("quote", {"seat": seat}) for seat in seats] for seats in rounds], results_of) == []


# changed-call


def book_any(seat="best"):
    return {"booked": seat}


def test_a_run_with_none_of_the_arguments():
    assert judged([A], each(lambda call: book_any()), book=book_any) == [
        "changed-call: book_any ran for book (call_sim0003) with none of its arguments"
    ]


@pytest.mark.parametrize("seat", ["", "best"])
def test_a_blank_or_a_default_may_be_left_out(seat):
    assert rules_for([Call("book", {"seat": seat})], each(lambda call: book_any()), book=book_any) == []


def test_arguments_may_be_repaired_but_not_doubled_or_taken_from_another_call():
    assert rules_for([A], each(lambda call: book("Row A, seat 1"))) == []
    assert rules_for([A], each(lambda call: book(seat_of(call) * 2))) == ["changed-call"]
    [first, *_] = judged([[A, B]], lambda calls: [book(seat_of(calls[-1])) for _ in calls])
    assert first == "changed-call: book ran for book (call_sim0003) with the arguments of book (call_sim0005)"


def test_repaired_arguments_may_collide():
    def book(row, seats):
        return "booked"

    def clamped(call):
        row, seats = json.loads(call.arguments).values()
        return book(max(row, 1), seats or 20)

    calls = [Call("book", {"row": row, "seats": seats}) for row, seats in [(0, 0), (1, 1), (0, 1)]]
    assert (
        rules_for(
            [calls], each(clamped), tools=[tool("book", row={"type": "integer"}, seats={"type": "integer"})], book=book
        )
        == []
    )


# ran-cut-call


def with_defaults(call):
    try:
        return book_any(seat_of(call))
    except ValueError:
        return book_any()


@pytest.mark.parametrize("turn", [Truncated(A), [B, Truncated(A)]])
def test_a_run_for_a_call_that_was_cut_short(turn):
    assert rules_for([turn], each(with_defaults), book=book_any) == ["ran-cut-call"]


def test_a_whole_call_in_a_cut_response_may_run():
    def if_whole(call):
        return book(seat_of(call)) if call.status == "completed" else "cut short"

    assert rules_for([[B, Truncated(A)]], each(if_whole)) == []


def test_a_tool_with_no_arguments_loses_none():
    assert rules_for([Truncated(Call("book"))], each(with_defaults), tools=[tool("book")], book=book_any) == []


@pytest.mark.parametrize(("last_event", "rules"), [("delta", ["ran-cut-call"]), ("arguments.done", [])])
def test_a_stream_that_breaks_inside_a_call(last_event, rules):
    def stream():
        return client.responses.create(model="gpt-5.5", input="Hi.", tools=TOOLS, stream=True)

    with simulate([A], allow=["unanswered-call"]):
        events = next(number for number, event in enumerate(stream(), 1) if event.type.endswith(last_event))
    with suppress(LoopViolation), simulate([Disconnect(A, after=events)], handlers={"book": book}) as run:
        with suppress(Exception):
            list(stream())
        book("A-1" if last_event != "delta" else "")
    assert [finding.rule for finding in run.findings if finding.rule == "ran-cut-call"] == rules


# The history


def test_the_runs_are_part_of_the_history():
    class Doubling(Chat):
        def dispatch(self, call):
            return twice(book)([call])

    with simulate([A], handlers={"book": book}, allow=["repeated-run:book"]) as run:
        Doubling().say("Hi.")
    for history in (run.history, pickle.loads(pickle.dumps(run.history))):
        assert [finding.rule for finding in check(history, deny=["repeated-run"])] == ["repeated-run"]


def test_no_report_shows_what_a_handler_was_given_or_gave():
    def book(seat, pin):
        return {"seat": seat, "receipt": "kept-from-the-model"}

    class Doubling(Chat):
        def dispatch(self, call):
            return twice(lambda seat: book(seat, pin="4711-pin")["seat"])([call])

    with (
        pytest.raises(LoopViolation, match="ran          book, from") as caught,
        simulate([A], handlers={"book": book}),
    ):
        Doubling().say("Hi.")
    assert "4711" not in str(caught.value)
    assert "kept-from" not in str(caught.value)


@pytest.mark.parametrize("result", [{"seat": "A"}, {"seats": ["A"]}], ids=["flat", "nested"])
def test_a_result_is_copied_before_the_app_can_change_it(result):
    copy, before = plain_copy(result), repr(result)
    result.clear()
    assert repr(copy) == before


@pytest.mark.parametrize("first", [{"row": "A-1"}, {"seat": "B-2"}])
def test_a_default_may_make_one_calls_run_look_like_anothers(first):
    def book(seat, row="front"):
        return {"note": "no such row" if row == seat else "taken already"}

    class Defaulting(Chat):
        def dispatch(self, call):
            return book(**json.loads(call.arguments))

    calls = [Call("book", {"seat": "A-1"} | more) for more in (first, {"row": "front"}, {})]
    with simulate([calls], handlers={"book": book}) as run:
        Defaulting().say("Hi.")
    assert "misrouted-output" not in [finding.rule for finding in run.findings]


def test_a_default_that_holds_another_calls_values_is_no_changed_call():
    def book(seat, near=("A-1", "aisle")):
        return {"seat": seat}

    class Defaulting(Chat):
        def dispatch(self, call):
            return book(**json.loads(call.arguments))

    calls = [Call("book", {"seat": "A-1", "near": ["aisle"]}), *[Call("book", {"seat": "B-2"})] * 2]
    with simulate([calls], handlers={"book": book}) as run:
        Defaulting().say("Hi.")
    assert "changed-call" not in [finding.rule for finding in run.findings]


BOOKED = book("A-1")


def swapped_results(calls):
    return [book(seat_of(call)) for call in calls][::-1]


def the_first_call_for_each(calls):
    return [book(seat_of(calls[0])) for _ in calls]


def the_last_call_again(calls):
    return [book(seat_of(call)) for call in [*calls, calls[-1]]][:-1]


def last_first(calls):
    return [book(seat_of(call)) for call in calls[::-1]][::-1]


def last_first_and_sent_so(calls):
    return last_first(calls)[::-1]


def no_run(calls):
    return [BOOKED for _ in calls]


def in_words(result):
    return f"Seat {result['booked']} comes by {result['by']}."


def in_json_in_words(result):
    return f"Here you are: {json.dumps(result)}"


FOREIGN_A, FOREIGN_B = Call("book", {"seat": "côté 1"}), Call("book", {"seat": "côté 2"})
LONG_A, LONG_B = Call("book", {"seat": "Stalls 1"}), Call("book", {"seat": "Circle 2"})
WAYS = [each(lambda call: book(seat_of(call))), swapped_results, the_first_call_for_each, the_last_call_again, no_run]
WAYS += [last_first, last_first_and_sent_so, each(lambda call: book(seat_of(call).lower()))]
ROUND = st.tuples(
    st.lists(st.sampled_from([A, B, LONG_A, LONG_B, FOREIGN_A]), min_size=1, max_size=2), st.sampled_from(WAYS)
)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(ROUND, min_size=1, max_size=2), st.sampled_from([dict, str, in_words, in_json_in_words]))
@example([([A], the_last_call_again), ([A], no_run)], dict)
@example([([FOREIGN_A, FOREIGN_B], swapped_results)], in_json_in_words)
@example([([A, B], last_first_and_sent_so)], dict)
@example([([LONG_A, LONG_B], swapped_results)], in_words)
@example([([Call("book", {"seat": "c"}), Call("book", {"seat": "m"})], swapped_results)], in_words)  # As in "comes".
def test_what_spares_the_rules_their_search_hides_nothing(rounds, spell):
    def headlines():
        ways = (way for _, way in rounds)
        return judged([calls for calls, _ in rounds], lambda calls: map(spell, next(ways)(calls)) if calls else [])

    with (
        mock.patch.object(raw_history, "pair_off", return_value=None),
        mock.patch.object(Output, "shows_a_foreign_one", return_value=True),
    ):
        in_full = headlines()
    assert headlines() == in_full


@pytest.mark.parametrize("first", [0, 31, 63])
def test_neighbours_that_are_swapped_anywhere_among_many_calls_are_found(first):
    def with_one_swap(calls):
        results = [book(seat_of(call)) for call in calls]
        results[first : first + 2] = results[first : first + 2][::-1]
        return results

    calls = [Call("book", {"seat": f"Row {number:02}"}) for number in range(70)]
    assert rules_for([calls], with_one_swap) == ["misrouted-output"]


def test_a_run_of_another_tool_with_the_same_arguments_is_not_taken_for_a_calls_own():
    def swapped_tools(calls):
        return [(quote if call.name == "book" else book)(seat_of(call)) for call in calls]

    assert set(rules_for([[A, QUOTE_A]], swapped_tools)) == {"misrouted-output"}


ALIKE_SEATS = st.sampled_from(["", " ", "A-1", "a-1", " A-1", "A 1", "B-2", "Stalls 1"])
RESULTS = {
    "with the seat": lambda seat: {"seat": seat, "row": len(seat)},
    "without the seat": lambda seat: {"row": len(seat)},
    "in words": lambda seat: f"It is {'upstairs' if seat.isupper() else 'downstairs'}.",
}


def without_dashes(seat):
    return seat.replace("-", " ")


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.lists(ALIKE_SEATS, min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from(list(RESULTS)),
    st.sampled_from([str, str.strip, str.lower, without_dashes]),
)
@example([[""], ["", " "]], "with the seat", str)
@example([["A-1", "B-2"], ["A-1"]], "without the seat", str)
@example([["A-1", "B-2"], ["A 1"]], "without the seat", without_dashes)
def test_a_cache_that_is_keyed_by_the_arguments_is_not_blamed(rounds, result, key_for):
    cache = {}

    def book(seat):
        return RESULTS[result](seat)

    def cached(call):
        key = key_for(seat_of(call))
        if key not in cache:
            cache[key] = book(seat_of(call))
        return cache[key]

    script = [[Call("book", {"seat": seat}) for seat in seats] for seats in rounds]
    assert rules_for(script, each(cached), book=book) == []

"""What fails a handler, what does not, and which arguments are blamed."""

import asyncio
import dataclasses
import functools
import json
import re
import sys
import traceback
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from fuzzing_tools import FLAG, NO_ARGUMENTS, NUMBER, TEXT, WHOLE, failure_of, headline, tool
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel

from callsheet import UnsupportedSchema, fuzz_handler


def crash_if(condition):
    def handler(**arguments):
        if condition(**arguments):
            raise RuntimeError("the bug")

    return handler


BUGS = {
    "empty text": (tool(q=TEXT), lambda q: q[0], {"q": ""}),
    "blank text": (tool(q=TEXT), lambda q: q and q.split()[0], {"q": " "}),
    "regex syntax": (tool(q=TEXT), lambda q: bool(re.compile(q)), {"q": "\\"}),
    "quote": (tool(q=TEXT), crash_if(lambda q: "'" in q), {"q": "'"}),
    "not ASCII": (tool(q=TEXT), lambda q: len(q.encode("ascii")), {"q": "é"}),
    "long text": (tool(q=TEXT), crash_if(lambda q: len(q) > 4096), {"q": "a" * 4097}),
    "zero behind a check for empty": (tool(q=TEXT, n=WHOLE), lambda q, n: q and 1 % n, {"q": "a", "n": 0}),
    "threshold": (tool(n=WHOLE | {"maximum": 10**6}), crash_if(lambda n: n > 1234), {"n": 1235}),
    "overflow": (tool(n=WHOLE | {"minimum": 0}), lambda n: len(range(n)), {"n": 2**63}),
    "fraction": (tool(n=NUMBER), crash_if(lambda n: n != int(n)), {"n": 0.5}),
    "one enum value": (tool(e={"enum": list(range(200))}), crash_if(lambda e: e == 173), {"e": 173}),
    "null": (tool(q={"type": ["string", "null"]}), lambda q: q.lower(), {"q": None}),
    "empty list": (tool(xs={"type": "array", "items": WHOLE}), lambda xs: max(xs), {"xs": []}),
    "repeats": (
        tool(xs={"type": "array", "items": WHOLE}),
        crash_if(lambda xs: len(set(xs)) < len(xs)),
        {"xs": [1, 1]},
    ),
    "two arguments at once": (
        tool(a=FLAG, b={"enum": ["x", "y", "z"]}, c=TEXT),
        crash_if(lambda a, b, c: a and b == "z"),
        {"a": True, "b": "z", "c": ""},
    ),
    "leap day": (
        tool(day=TEXT | {"format": "date"}),
        lambda day: str(date.fromisoformat(day).replace(year=2023)),
        {"day": "2024-02-29"},
    ),
    "fractional seconds": (
        tool(at=TEXT | {"format": "date-time"}),
        lambda at: str(datetime.strptime(at, "%Y-%m-%dT%H:%M:%S%z")),
        {"at": "2025-12-31T23:59:59.999999-08:00"},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "handler", "example"), BUGS.values(), ids=BUGS)
def test_classic_bugs_are_found_without_luck_and_shrunk(spec, handler, example):
    assert failure_of(spec, handler).example == example


@pytest.mark.slow
def test_a_bug_that_only_the_search_finds_is_shrunk_too():
    spec = tool(n=WHOLE | {"minimum": 0, "maximum": 500}, q=TEXT)
    failure = failure_of(spec, crash_if(lambda n, q: 11 < n < 99), max_examples=1000)
    assert failure.example == {"n": 12, "q": ""}


@pytest.mark.slow
def test_shrinking_keeps_a_url_a_url():
    assert failure_of(tool(url=TEXT | {"format": "uri"}), lambda url: 1 / 0).example == {"url": "https://example.com"}


def test_the_cause_is_the_handlers_own_error_with_only_its_frames():
    def lookup(key):
        return {}[key]

    def handler(q):
        return lookup(q)

    cause = failure_of(tool(q=TEXT), handler).__cause__
    assert type(cause) is KeyError
    assert [frame.name for frame in traceback.extract_tb(cause.__traceback__)] == ["handler", "lookup"]


def test_raises_excuses_only_what_it_names():
    def handler(n):
        if n == 0:
            raise ValueError
        return {1: 1}[n]

    assert type(failure_of(tool(n=WHOLE), handler, raises=ValueError).__cause__) is KeyError
    fuzz_handler(tool(n=WHOLE), handler, raises=(ValueError, LookupError), max_examples=5)


def test_exiting_is_a_failure_but_skipping_is_not():
    assert headline(failure_of(NO_ARGUMENTS, lambda: sys.exit(2))) == "probe raised SystemExit: 2"
    with pytest.raises(pytest.skip.Exception):
        fuzz_handler(NO_ARGUMENTS, lambda: pytest.skip("not here"))


@dataclasses.dataclass
class Reading:
    value: object


class Stamp(BaseModel):
    at: datetime


def circular():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "result", ["text", None, 1.5, {"a": [1, (2, 3)], 4: True}, Reading([Reading(1)]), [Stamp(at=datetime.min)]]
)
def test_sendable_results(result):
    seen = []
    fuzz_handler(NO_ARGUMENTS, lambda: result, invariant=lambda arguments, returned: seen.append(returned))
    assert seen[0] is result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("result", "flaw"),
    [
        (float("nan"), "NaN"),
        ({"a": [float("inf")]}, "an infinity at result['a'][0]"),
        ({"at": datetime.min}, "a value of type datetime at result['at']"),
        (Reading({1}), "a value of type set at result.value"),
        ({(1, 2): 3}, "a key that JSON can't spell, of type tuple"),
        (b"bytes", "a value of type bytes"),
        ("\ud800", "a lone surrogate"),
        (circular(), "a circular reference at result[0]"),
        ([10**5000], "an integer with more digits than Python will print"),
        (["a" * 2**20] * 11, "more than the 10,485,760 characters that the API accepts"),
    ],
    ids=range(10),
)
def test_unsendable_results(result, flaw):
    failure = failure_of(NO_ARGUMENTS, lambda: result)
    assert headline(failure) == f"probe returned a result that can't be sent as a tool output: {flaw}"


def test_encode_has_the_last_word_on_a_result():
    fuzz_handler(NO_ARGUMENTS, lambda: Decimal(1), encode=functools.partial(json.dumps, default=str))
    assert "encode raised TypeError" in headline(failure_of(NO_ARGUMENTS, lambda: Reading(1), encode=json.dumps))


def asserts(arguments, result):
    assert result >= 0


async def awaited(arguments, result):
    return result >= 0


@pytest.mark.slow
@pytest.mark.parametrize("invariant", [asserts, awaited, lambda arguments, result: result >= 0])
def test_an_invariant_fails_by_raising_or_by_returning_false(invariant):
    failure = failure_of(tool(n=WHOLE), lambda n: n, invariant=invariant, raises=AssertionError)
    assert (failure.example, "broke the invariant" in headline(failure)) == ({"n": -1}, True)


def test_a_handler_that_changes_its_arguments_changes_nothing_else():
    spec = tool(xs={"type": "array", "items": WHOLE})
    failure = failure_of(spec, lambda xs: xs.clear(), invariant=lambda arguments, result: not arguments["xs"])
    assert failure.example == {"xs": [0]}


@pytest.mark.parametrize(
    ("spec", "handler", "name"),
    [
        (tool(city=TEXT), lambda town: town, "city"),
        (tool([], city=TEXT), lambda city: city, "city"),
        (NO_ARGUMENTS, functools.partial(lambda db, user: user, 1), "user"),
    ],
)
def test_a_signature_that_does_not_fit_is_said_to_even_under_raises(spec, handler, name):
    line = headline(failure_of(spec, handler, raises=Exception))
    assert "signature that can't take the schema's arguments" in line
    assert name in line


@pytest.mark.slow
def test_a_decorator_may_supply_parameters():
    def lookup(db, q):
        return db + q

    @functools.wraps(lookup)
    def injected(**arguments):
        return lookup(injected.db, **arguments)

    injected.db = "db"
    fuzz_handler(tool(q=TEXT), injected, max_examples=5)
    injected.db = 1
    assert "raised TypeError" in headline(failure_of(tool(q=TEXT), injected))


def test_steered_arguments_stay_steered_through_shrinking():
    seen = set()

    def handler(order, n):
        seen.add(order)
        assert order == "ORD-1" or n < 5

    failure = failure_of(tool(order=TEXT, n=WHOLE), handler, values={"order": st.sampled_from(["ORD-1", "ORD-2"])})
    assert (failure.example, seen) == ({"order": "ORD-2", "n": 5}, {"ORD-1", "ORD-2"})


def test_a_failure_that_does_not_repeat_is_called_leaking_state():
    calls = iter(range(10**6))
    failure = failure_of(tool(n=WHOLE), crash_if(lambda n: next(calls) == 8), max_examples=10)
    assert "state leaks" in str(failure)


def pasted_crash(q, xs):
    assert len(q) < 200 or "\n" in q or not xs


async def pasted_nan(**arguments):
    return [arguments["from"] * 10]


def pasted_echo(n):
    return n


def pasted_invariant(arguments, result):
    return result < 10**20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "handler", "invariant"),
    [
        (tool(q=TEXT, xs={"type": "array", "minItems": 20}), pasted_crash, None),
        (tool(**{"from": NUMBER}), pasted_nan, None),
        (tool(n=WHOLE), pasted_echo, pasted_invariant),
    ],
)
def test_the_last_line_is_a_test_that_fails(spec, handler, invariant):
    line = str(failure_of(spec, handler, invariant=invariant)).splitlines()[-1].strip()
    assert len(line) < 100
    with pytest.raises((AssertionError, ValueError)):
        exec(line, globals() | {"asyncio": asyncio})


def test_text_in_the_message_stays_text():
    def handler(q):
        raise ValueError(q)

    message = str(failure_of(tool(q={"const": "\x1b[2J\u202e'\"\n"}), handler))
    assert all(line.isprintable() for line in message.split("\n"))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"effects": ["disk"]},
            ValueError,
            "effects may hold 'subprocess', 'files', 'network', 'network:HOST', not 'disk'",
        ),
        ({"timeout": 0}, ValueError, "timeout must be"),
        ({"max_examples": -1}, ValueError, "max_examples must be"),
        ({"raises": "ValueError"}, TypeError, "raises must be"),
        ({"invariant": True}, TypeError, "invariant must be callable"),
        ({"values": {"n": st.just("1")}}, UnsupportedSchema, "breaks 'type'"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fuzz_handler(tool(n=WHOLE), lambda n: n, **options)


SHOP_KEY = "q8Zr4Tn1Vb7Xc2Lm9Pw5Hk3Jd6Fs0Ga"


def test_a_secret_is_not_shown_in_part_where_an_error_is_clipped(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SHOP_KEY)

    def handler():
        raise ValueError("x " * 82 + SHOP_KEY)

    assert SHOP_KEY[:8] not in str(failure_of(NO_ARGUMENTS, handler))


def test_a_secret_is_not_shown_as_the_reason_why_no_call_got_through(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SHOP_KEY)

    def never(number):
        raise ValueError(f"the shop refused {SHOP_KEY}")

    def order(number: Annotated[int, AfterValidator(never)]):
        pass

    assert "the shop refused <redacted>" in str(failure_of(order, max_examples=0))


@pytest.mark.parametrize(
    ("piece", "count", "error"), [("\ud800", 1, UnicodeError), ("a", 2**24, AssertionError)], ids=["surrogate", "long"]
)
def test_the_test_to_paste_fails_for_text_that_can_not_be_sent(piece, count, error):
    def handler():
        return {"name": piece * count}

    with pytest.raises(error):
        exec(str(failure_of(NO_ARGUMENTS, handler)).splitlines()[-1].strip(), {"json": json, "handler": handler})


def test_the_test_to_paste_spells_out_a_lambda():
    def handler():
        return 1

    failure = failure_of(NO_ARGUMENTS, handler, invariant=lambda arguments, result: result > 1)
    with pytest.raises(AssertionError):
        exec(str(failure).splitlines()[-1].strip(), {"handler": handler})


def test_with_effects_the_report_says_that_no_real_value_was_tried():
    assert "no real values were tried" in str(fuzz_handler(NO_ARGUMENTS, lambda: 1, effects=["files"]))

"""`fuzz_handler(function)`: the signature is the schema, and the arguments are converted to its types."""

from __future__ import annotations

import asyncio
import functools
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict
from uuid import UUID

import pytest
from fuzzing_tools import NO_ARGUMENTS, headline
from hypothesis import find
from hypothesis import strategies as st
from pasting import paste, regression_test
from pydantic import AfterValidator, BaseModel, Field, HttpUrl, field_validator

from callsheet import FuzzFailure, UnsupportedSchema, afuzz_handler, boundaries, from_tool, fuzz_handler, scripts
from callsheet._schema.tools import read_tool


class Room(Enum):
    SINGLE = "single"
    DOUBLE = "double"


class Guest(BaseModel):
    name: str
    born: date | None = None


class Price(BaseModel):
    cents: int = Field(alias="euros", ge=1, le=9)

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


@dataclass
class Stay:
    room: Room
    nights: int = 1


class Folder(TypedDict):
    made: date
    inside: NotRequired[list[Folder]]


def typed(annotation, body):
    def probe(value):
        return body(value)

    probe.__annotations__ = {"value": annotation}
    return probe


TYPES = {
    "model": (Guest, lambda guest: isinstance(guest, Guest)),
    "aliases and validators": (Price, lambda price: 100 <= price.cents <= 900),
    "dataclass": (list[Stay], lambda stays: all(isinstance(stay.room, Room) for stay in stays)),
    "typed dict": (Folder | None, lambda folder: folder is None or type(folder["made"]) is date),
    "enum": (Room, lambda room: room in (Room.SINGLE, Room.DOUBLE)),
    "literal": (Literal["a", 1], lambda value: value in ("a", 1)),
    "constraint": (Annotated[int, Field(gt=3, le=5)], lambda number: number in (4, 5)),
    "containers": (tuple[set[int], dict[str, Room]], lambda pair: type(pair) is tuple and type(pair[0]) is set),
    "url": (HttpUrl, lambda url: url.scheme.startswith("http")),
    "path": (Path, lambda path: isinstance(path, Path)),
    **{
        kind.__name__: (kind, lambda value, kind=kind: type(value) is kind)
        for kind in (date, datetime, time, timedelta, UUID, Decimal, bytes, float)
    },
}


@pytest.mark.slow
@pytest.mark.parametrize(("annotation", "is_converted"), TYPES.values(), ids=TYPES)
def test_arguments_have_their_types(annotation, is_converted):
    fuzz_handler(typed(annotation, is_converted), invariant=lambda _, result: result, max_examples=3)


@pytest.mark.slow
@pytest.mark.parametrize("annotation", [annotation for annotation, _ in TYPES.values()], ids=TYPES)
def test_the_regression_test_passes_the_same_value(annotation):
    seen = []

    def crash_unless_empty(value):
        seen.append(value)
        if value not in (None, []):
            raise LookupError(value)

    probe = typed(annotation, crash_unless_empty)
    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(probe, max_examples=0)
    assert "fuzz_handler" not in regression_test(caught.value)
    [failing] = caught.value.__cause__.args
    with pytest.raises(LookupError):
        exec(regression_test(caught.value), dict(globals(), probe=probe))
    assert (seen[-1], type(seen[-1])) == (failing, type(failing))


def book(stay: Stay, /, guests: Annotated[list[Guest], Field(min_length=1)], key: str = "hunter2") -> int:
    """Book a room."""
    return 1 // len(guests.pop().name)


@pytest.mark.slow
def test_the_regression_test_has_the_arguments_as_they_came_and_no_defaults():
    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(book)
    assert caught.value.example == {"stay": {"room": "single"}, "guests": [{"name": ""}]}
    assert regression_test(caught.value) == "book(Stay(room=Room.SINGLE), guests=[Guest(name='')])"


def test_the_regression_test_keeps_positional_arguments_in_their_places():
    def divide(total: int = 5, people: int = 1, /):
        return total // people

    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(divide)
    with pytest.raises(ZeroDivisionError):
        paste(caught.value)


def test_descriptions_are_read():
    def locate(depot: Annotated[str, "A depot's code."]):
        """Find a depot."""

    spec = read_tool(locate)
    assert (spec.description, spec.schema["properties"]["depot"]["description"]) == ("Find a depot.", "A depot's code.")


def test_the_regression_test_imports_what_the_test_lacks():
    from ipaddress import IPv4Address as Address

    probe = typed(Address, lambda address: 1 / 0)
    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(probe)
    assert regression_test(caught.value).startswith("from ipaddress import IPv4Address\n")
    with pytest.raises(ZeroDivisionError):
        paste(caught.value)


class Hotel:
    def split(self, room: Room, people: int) -> int:
        return len(room.name) // people

    async def __call__(self, room: Room, people: int) -> int:
        return self.split(room, people)


def split_at(hotel, room: Room, people: int, *, database: sqlite3.Connection) -> int:
    return hotel.split(room, people)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


CALLABLES = {
    "method": Hotel().split,
    "async object": Hotel(),
    "partial": functools.partial(split_at, Hotel(), database=None),
    "decorated": logged(Hotel().split),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLABLES)
def test_any_callable_will_do(kind):
    with pytest.raises(FuzzFailure) as caught:
        fuzz_handler(CALLABLES[kind])
    assert caught.value.example == {"room": "single", "people": 0}
    with pytest.raises(ZeroDivisionError):
        paste(caught.value)


@pytest.mark.slow
def test_in_an_async_test():
    async def run():
        await afuzz_handler(Hotel())

    with pytest.raises(FuzzFailure) as caught:
        asyncio.run(run())
    assert regression_test(caught.value) == "await Hotel()(room=Room.SINGLE, people=0)"


def test_defaults_are_filled_in_and_a_local_class_is_found():
    class Size(Enum):
        BIG = 1

    seen = set()

    def order(size: Size = Size.BIG, count: int = Field(7, ge=1, le=9), when: object = sys):
        seen.add((size, count))

    fuzz_handler(order, max_examples=0)
    assert seen >= {(Size.BIG, 7), (Size.BIG, 1), (Size.BIG, 9)}
    assert all(type(count) is int for _, count in seen)


def only_codes(text):
    if not text.startswith("K7#"):
        raise ValueError("not a code")
    return text


def test_a_run_that_never_enters_the_function_fails():
    probe = typed(Annotated[str, AfterValidator(only_codes)], len)
    with pytest.raises(FuzzFailure, match="Reason: value: Value error, not a code") as caught:
        fuzz_handler(probe, max_examples=0)
    assert headline(caught.value).startswith("probe was never called")
    fuzz_handler(probe, values={"value": st.sampled_from(["", "K7#1"])}, max_examples=0)


@pytest.mark.slow
def test_a_validation_error_inside_the_function_is_a_crash():
    with pytest.raises(FuzzFailure, match=r"raised .*ValidationError"):
        fuzz_handler(typed(int, lambda euros: Price(euros=euros)))


def test_a_validator_that_crashes_is_a_bug():
    probe = typed(Annotated[str, AfterValidator(lambda text: text[0])], len)
    with pytest.raises(FuzzFailure, match="raised IndexError") as caught:
        fuzz_handler(probe, max_examples=2)
    with pytest.raises(FuzzFailure, match="raised IndexError"):
        paste(caught.value)


def test_a_result_may_be_whatever_pydantic_can_write():
    fuzz_handler(typed(date, lambda day: {"day": day, "room": Room.SINGLE}), max_examples=0)
    with pytest.raises(FuzzFailure, match=r"can't be sent.*'object'"):
        fuzz_handler(typed(date, lambda day: {"day": object()}))


def unannotated(text: str, odd): ...
def unsupported(text: str, odd: sqlite3.Connection): ...
def a_callback(text: str, odd: type[int] | functools.partial): ...
def unknown(text: str, odd: Missing): ...  # noqa: F821
def starred(text: str, *odd: int): ...


@pytest.mark.parametrize("function", [unannotated, unsupported, a_callback, unknown, starred])
def test_a_parameter_that_has_no_schema_is_named(function):
    with pytest.raises(UnsupportedSchema, match=f"The parameter 'odd' of {function.__name__} "):
        fuzz_handler(function)


def test_a_definition_still_needs_its_handler():
    with pytest.raises(TypeError, match=r"'probe' carries no function.*fuzz_handler\(tool, handler\)"):
        fuzz_handler(NO_ARGUMENTS)


def test_a_handler_that_is_given_gets_plain_values():
    seen = set()
    fuzz_handler(Hotel().split, lambda room, people: seen.add(room), max_examples=0)
    assert seen == {"single", "double"}


@pytest.mark.slow
def test_the_strategies_take_a_function():
    assert {arguments["room"] for arguments in boundaries(Hotel().split)} == {"single", "double"}
    assert find(from_tool(Hotel().split), bool) == {"room": "single", "people": 0}
    assert "split" in repr(find(scripts([Hotel().split]), lambda script: "Call" in repr(script)))


@pytest.mark.slow
def test_no_framework_is_imported():
    source = """if True:
        import sys, callsheet
        def echo(text: str): return text
        callsheet.fuzz_handler(echo, max_examples=0)
        print({"agents", "pydantic_ai", "langchain_core", "mcp", "fastmcp"} & sys.modules.keys())
    """
    assert subprocess.run([sys.executable, "-c", source], capture_output=True, text=True).stdout == "set()\n"

"""Reading a handler's values runs none of the user's code, and changes none of its data."""

import enum
import json
import sys
import threading
import types
import uuid
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from types import MappingProxyType

import pytest
from hypothesis import strategies as st
from traced_apps import app_of, never, quick_handler, quick_loop

from callsheet._watching import peeking

touched = []


def touch(name, result=None):
    def method(*args, **kwargs):
        touched.append(name)
        return result

    return method


def spy_on(base, *names, **namespace):
    """A subclass that notes each use of these methods."""
    return type(
        f"Spied{base.__name__}", (base,), {name: touch(f"{base.__name__}.{name}") for name in names} | namespace
    )


class Nosy(type):
    __hash__ = type.__hash__
    __eq__ = touch("metaclass ==")
    __getattr__ = touch("metaclass __getattr__")


class Proxy(metaclass=Nosy):
    __class__ = property(touch("__class__"))
    __dict__ = property(touch("__dict__", {}))
    __getattr__ = touch("__getattr__")
    __eq__ = touch("==")
    __bool__ = touch("bool", True)
    code = property(touch("property"))


class Remote(Mapping):
    __getitem__ = touch("Mapping[]")
    __iter__ = touch("iter(Mapping)", iter(()))
    __len__ = touch("len(Mapping)", 0)


class Zone(tzinfo):
    utcoffset = touch("utcoffset", timedelta(0))


class Level(enum.Enum):
    HIGH = "high"
    value = property(touch("Enum.value"))
    __hash__ = touch("hash(Enum)", 0)


CONTAINER = ("__iter__", "__getitem__", "__contains__", "__len__", "keys", "values", "items", "get")
Text = spy_on(str, "__eq__", "__str__", "lower", "strip", "__getitem__", __hash__=str.__hash__)
SPIES = [
    Proxy(),
    Remote(),
    MappingProxyType(Remote()),
    *(spy_on(base, *CONTAINER)(["a"]) for base in (list, tuple, set, frozenset)),
    spy_on(dict, *CONTAINER)(code="a"),
    Text("a"),
    {Text("code"): 1},
    {Level.HIGH: 1},
    OrderedDict({Level.HIGH: 1}).values(),
    Level.HIGH,
    spy_on(int, "__int__", "__index__", "__add__")(1),
    spy_on(Decimal, "__float__")(1),
    Decimal("sNaN"),
    spy_on(date, "isoformat")(2030, 1, 1),
    datetime(2030, 1, 1, tzinfo=Zone()),
    spy_on(uuid.UUID, "__str__")(int=1),
]


def compare(code, it):
    """Each of these lines is read, and none gets past `never()`."""
    yield never() and code in it
    yield never() and (code == it, code < it, it.code == code, it.value == code, it.lower() == code)
    yield never() and (it[code], it["code"] == code, it[Level.HIGH] == code, it[0] == code, [1, 2][it] == code)
    yield never() and (it.get(code), it.get("code") == code, code in it.values(), code in sorted(it))
    yield never() and (code in [each.code for each in it], code in (*it,), (it or 1) == code, f"{it}" == code)
    yield never() and (it in {"a": 1}, code.startswith(it), datetime.strptime(code, it), it(code))


def pass_through(it):
    return it


@pytest.fixture(autouse=True)
def nothing_is_touched():
    touched.clear()
    yield
    assert set(touched) == set()


@pytest.mark.slow
@pytest.mark.parametrize("spy", range(len(SPIES)))
def test_no_method_of_the_users_runs(spy):
    def handler(code):
        return list(compare(code, SPIES[spy]))

    assert quick_handler(handler, values={"code": st.just("code")}).missed == []


@pytest.mark.slow
def test_nor_does_one_while_a_function_is_being_found():
    def look_at_spies(code):
        return len([pass_through(spy) for spy in SPIES])

    assert quick_loop(app_of(look_at_spies)).missed == []


def test_a_defaultdict_does_not_grow_and_an_iterator_is_not_used_up():
    counts, waiting = defaultdict(dict), iter("abc")

    def handler(code):
        return never() and (code in counts[code], code in waiting, code in list(waiting))

    quick_handler(handler)
    assert (counts, list(waiting)) == ({}, ["a", "b", "c"])


def test_the_dict_from_locals_stays_as_it_was():
    def search(code):
        parameters = locals()
        is_known = code in ("a", "b")
        assert list(parameters) == ["code"]
        return json.dumps([is_known, parameters])

    quick_handler(search)


def test_a_deleted_variable_is_freed_at_once():
    def handler(code):
        lock = threading.Event()
        held = weakref.ref(lock)
        is_known = code in ("a", "b")
        del lock
        assert not held()
        return is_known

    quick_handler(handler)


def test_what_a_reading_saw_is_freed_when_its_variable_gets_another_value():
    events = []

    def handler(code):
        lock = threading.Event()
        weakref.finalize(lock, events.append, "freed")
        if code != "known":
            code = "unknown"
        events.append(lock := "went on")

    quick_handler(handler)
    assert set(events[::2]) == {"freed"}


@pytest.mark.slow
def test_a_handlers_variables_are_freed_when_it_returns_even_in_a_probe():
    held = weakref.WeakSet()

    def handler(code):
        connection = threading.Event()
        held.add(connection)
        return code in ("a", "b")

    quick_loop(app_of(handler), invariant=lambda history, result: not held)


def test_a_change_to_a_shared_variable_during_a_reading_is_not_undone():
    """Another thread may run at any moment. Here a tracer that was there before ours stands in for it."""
    count = 0
    expected = types.SimpleNamespace(count=0)

    def handler(code):
        return code == count

    def meanwhile(frame, event, argument):
        nonlocal count
        if frame.f_code.co_name == "handler":
            count += 1
            expected.count += 1
            return meanwhile
        return None

    earlier = sys.gettrace()
    sys.settrace(meanwhile)
    try:
        quick_handler(handler)
    finally:
        sys.settrace(earlier)
    assert count == expected.count > 0


def test_a_datetime_is_read_while_a_subclass_stands_in_for_its_class(monkeypatch):
    frozen = type("FrozenDatetime", (datetime,), {})
    monkeypatch.setattr(peeking, "datetime", frozen, raising=False)
    assert peeking.as_scalar(frozen(2026, 1, 2, 3)) == "2026-01-02T03:00:00"

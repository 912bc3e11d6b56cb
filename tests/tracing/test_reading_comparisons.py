"""Each handler has a bug behind a check, and only reading that check can give the value that passes it."""

import enum
import inspect
import re
import uuid
from collections import OrderedDict, UserDict, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import pydantic
import pytest
from traced_apps import Planted, hidden, hidden_number, quick_handler

from callsheet import FuzzFailure

CHECKS = []


def check(passes):
    CHECKS.append(passes)
    return passes


@dataclass(slots=True)
class Slotted:
    code: str


class Model(pydantic.BaseModel):
    code: str


class Row(NamedTuple):
    code: str


class Text(str):
    pass


def codes():
    return [hidden(f"K{number}") for number in range(3)]


def table():
    """Only the last entry is true."""
    return dict(zip(codes(), [False, False, True], strict=True))


def levels():
    return enum.Enum("Level", {hidden("HIGH").replace("-", "_"): hidden("high")})


@check
def equal(code):
    wanted = hidden("K")
    return wanted == code


@check
def equal_number(number: int):
    wanted = hidden_number("K")
    return number == wanted


@check
def between(number: int):
    low = hidden_number("K")
    return low * 2 < number < low * 2 + 2


@check
def between_decimals(number: int):
    low = Decimal(hidden_number("K"))
    high = low + 2
    return low < number < high


@check
def between_days(text):
    first = date(2040, 1, 1) + timedelta(hidden_number("K"))
    last = first + timedelta(2)
    try:
        day = date.fromisoformat(text)
    except ValueError:
        return False
    return first < day < last


@check
def in_a_literal(code):
    first, *others = codes()
    return code in (first, *others) and code.startswith("K2")


@check
def beside_a_hint_that_leads_to_another_without_end(code):
    known = codes()
    return code in known and code.endswith(known[-1][-3:])


@check
def in_a_comprehension(code):
    rows = {1: Row(hidden("K"))}
    return code in {row.code for _, row in rows.items()}


@check
def in_a_text(code):
    wanted = hidden("K")
    return wanted in code


@check
def subscript(code):
    rates = table()
    try:
        return rates[code]
    except KeyError:
        return False


@check
def get(code):
    rates = table()
    return rates.get(code)


@check
def get_within_get(region, code):
    regions = {hidden("EU"): table()}
    return regions.get(region, {}).get(code)


@check
def within_a_table_of_enums(code):
    [level] = levels()
    by_level = {level: table()}
    return by_level[level].get(code)


@check
def pair_as_key(origin, destination):
    fares = {(hidden("A"), hidden("B")): 90}
    return (origin, destination) in fares


@check
def both_at_once(user, pin):
    account = SimpleNamespace(user=hidden("A"), pin=hidden("B"))
    return user == account.user and pin == account.pin


@check
def f_string_key(user):
    keys = {f"user:{hidden('A')}"}
    return f"user:{user}" in keys


@check
def f_string_key_of_two(region, number: int):
    stock = {f"stock/{hidden('EU')}:{hidden_number('K')}"}
    key = f"stock/{region.upper()}:{number}"
    return key in stock


@check
def folded_case(code):
    wanted = hidden("K")
    return (code or "").strip().lower() == wanted.lower()


@check
def walrus(code):
    rates = table()
    return (key := code.upper()) and rates.get(key)


@check
def sliced(code):
    prefix = hidden("K")[:3]
    return code[:3] == prefix


@check
def prefix(code):
    wanted = hidden("K")
    return code.startswith(("~", wanted)) and code[0] == wanted[0]


@check
def suffix(address):
    domain = hidden("@shop")
    return address.endswith(domain)


@check
def separator(text):
    mark = hidden("|")
    return len(text.split(mark)) > 1


@check
def regex(code):
    return re.fullmatch(r"[A-C]{3}-\d{6}", code)


@check
def compiled_regex(code):
    pattern = re.compile(r"\A(?P<kind>INV|CRN)\d{6}\Z")
    return pattern.match(code)


@check
def regex_compiled_in_place(code):
    return re.compile(r"[A-C]{3}-\d{6}").match(code)


@check
def length(code):
    return len(code) == 37


@check
def date_format(text):
    try:
        return datetime.strptime(text, "%d|%m|%Y")
    except ValueError:
        return False


@check
def an_id(text):
    try:
        return uuid.UUID(text).version == 4
    except ValueError:
        return False


@check
def enum_by_value(level):
    models = SimpleNamespace(Level=levels())
    try:
        return models.Level(level)
    except ValueError:
        return False


@check
def enum_by_name(level):
    kind = levels()
    try:
        return kind[level]
    except KeyError:
        return False


@check
def enums_value(level):
    [high] = levels()
    return level == high.value


@check
def match_a_value(code):
    known = SimpleNamespace(first=hidden("A"), second=hidden("B"))
    match code:
        case "" | known.first:
            return False
        case "none" | known.second as found:
            return found != "none"


@check
def match_a_pair(verb, noun):
    known = SimpleNamespace(verb=hidden("A"), noun=hidden("B"))
    match verb, noun:
        case known.verb, known.noun:
            return True


@check
def match_within(code):
    known = Row(hidden("K"))
    command = {"item": Slotted(code)}
    match command:
        case {"other": "shape"}:
            return False
        case {"item": Slotted(code=known.code)}:
            return True


@check
def generator_expression(code):
    rows = table().items()
    return next((is_last for key, is_last in rows if key == code), False)


@check
def list_comprehension(code):
    rows = [Row(hidden("K"))]
    return [row for row in rows if row.code == code]


@check
def after_a_long_loop(code):
    known = list(range(200))
    for each in known:
        if each not in known:
            return False
    wanted = hidden("K")
    return code == wanted


@check
def result_of_a_function(code):
    return table().get(code)


@check
def result_of_a_property(code):
    class Account:
        @property
        def token(self):
            return hidden("K")

    account = Account()
    return account.token.lower() == code


@check
def several_lines(code, amount: int):
    wanted = SimpleNamespace(a_code_with_a_long_name=hidden("K"), an_amount_with_a_long_name=hidden_number("K"))
    return (
        code.strip().casefold() == wanted.a_code_with_a_long_name.strip().casefold()
        and amount == wanted.an_amount_with_a_long_name
    )


def assert_found(passes):
    def handler(**arguments):
        if passes(**arguments):
            raise Planted

    handler.__signature__ = inspect.signature(passes)
    handler.__annotations__ = passes.__annotations__
    with pytest.raises(FuzzFailure, match="Planted"):
        quick_handler(handler)


@pytest.mark.slow
@pytest.mark.parametrize("passes", CHECKS)
def test_a_check_in_a_helper(passes):
    assert_found(passes)


CONTAINERS = {
    "list": list,
    "set": set,
    "keys": dict.keys,
    "OrderedDict": OrderedDict,
    "defaultdict": lambda rates: defaultdict(list, rates),
    "UserDict": UserDict,
    "read-only": MappingProxyType,
    "subclass of str": lambda rates: [Text(code) for code in rates],
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONTAINERS.values(), ids=CONTAINERS)
def test_each_kind_of_container(kind):
    def passes(code):
        known = kind(table())
        return code in known

    assert_found(passes)


@pytest.mark.parametrize("kind", [Slotted, Model, Row, SimpleNamespace])
def test_each_kind_of_record(kind):
    def passes(code):
        record = kind(code=hidden("K"))
        return code == record.code

    assert_found(passes)


def test_a_check_that_can_not_be_read_is_not_passed():
    """So the others are passed by reading them, and by no other source of values."""

    def handler(code):
        if code == "".join([hidden("K")]):
            raise Planted

    assert quick_handler(handler).missed

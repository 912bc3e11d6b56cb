"""What a line is about to compare a value with, or look it up in."""

import ast
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import EnumType
from itertools import chain, islice, product
from typing import Any, NamedTuple

from callsheet._fuzz.tracing.peeking import Peeker, Scalar, as_scalar, folded, is_a, members_of

Compared = tuple[Scalar, ...]
"""One value, or the parts of a key such as `(origin, destination)`."""

MOMENTS = (datetime(2031, 3, 14, 9, 30), datetime(1987, 11, 26, 16, 45))
"""One in the future and one in the past. They are fixed, so that a seed gives the same run on any day."""

_LOOKUPS = ("get", "pop", "index", "remove", "discard", "count")
_SEARCHES = ("match", "fullmatch", "search")
_MOST_COMBINED = 8
_LONGEST_MADE = 100_000


class Clue(NamedTuple):
    """A line would have gone another way had `seen` been one of `wanted`, or had it matched `pattern`."""

    seen: Compared
    wanted: tuple[Compared, ...] = ()
    pattern: str | None = None


def may_compare(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(node.args)
    return isinstance(node, ast.Compare | ast.Subscript | ast.Match)


def clues_at(node: ast.AST, peeker: Peeker) -> list[Clue]:
    clues = []
    try:
        for clue in _clues(node, peeker):
            if clue.seen and (clue.wanted or clue.pattern):
                clues.append(clue)
    except Exception:  # A value is unknown, or is not there yet, or another thread has changed it.
        return clues
    return clues


def all_at_once(clues: list[Clue], received: set[str]) -> Iterator[Clue]:
    """In `user == self.user and pin == self.pin`, getting one of them right shows no gain. This clue asks for both."""
    by_seen = {clue.seen: clue for clue in clues if clue.wanted and folded(clue.seen[0]) in received}
    if len(by_seen) > 1:
        rows = islice(product(*(clue.wanted for clue in by_seen.values())), _MOST_COMBINED)
        yield Clue(tuple(chain(*by_seen)), tuple(tuple(chain(*row)) for row in rows))


def _clues(node: ast.AST, peeker: Peeker) -> Iterator[Clue]:
    match node:
        case ast.Compare(first, operators, others):
            for left, operator, right in zip([first, *others], operators, others, strict=False):
                yield from _of_comparison(left, operator, right, peeker)
        case ast.Subscript(container, key, ast.Load() | ast.Del()):
            yield _of_lookup(peeker.value_of(key), peeker.value_of(container), by_name=True)
        case ast.Match(subject, cases):
            patterns = [each for case in cases for each in ast.walk(case.pattern) if isinstance(each, ast.MatchValue)]
            yield _clue(peeker.value_of(subject), [peeker.value_of(pattern.value) for pattern in patterns])
        case ast.Call(ast.Attribute(owner, method), arguments):
            yield from _of_method(owner, method, arguments, peeker)
        case ast.Call(ast.Name("int" | "float" | "Decimal"), [argument]):
            text = peeker.value_of(argument)
            if type(text) is str:
                yield _clue(text, ["1", "0", "-1"])
        case ast.Call(ast.Name() as function, [argument]):
            kind = peeker.value_of(function)
            if is_a(kind, EnumType):
                yield _of_lookup(peeker.value_of(argument), kind)


def _of_comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr, peeker: Peeker) -> Iterator[Clue]:
    if isinstance(operator, ast.In | ast.NotIn):
        yield from _of_membership(peeker.value_of(left), peeker.value_of(right))
        return
    for one, other in [(left, right), (right, left)]:
        match one:
            case ast.Call(ast.Name("len"), [measured]):
                yield from _of_length(peeker.value_of(measured), peeker.value_of(other))
                return
    first = peeker.value_of(left)
    second = peeker.value_of(right)
    is_ordering = isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
    for seen, other in [(first, second), (second, first)]:
        if is_ordering and type(other) in (int, float):
            yield _clue(seen, [other, other + 1, other - 1])
        else:
            yield _clue(seen, [other])


def _of_membership(member: Any, container: Any) -> Iterator[Clue]:
    if type(container) is str and type(member) is str:
        yield _clue(container, [member, container + member])
        yield _clue(member, [container, *container[:200].split()])
    else:
        yield _of_lookup(member, container)


def _of_lookup(key: Any, container: Any, *, by_name: bool = False) -> Clue:
    if by_name and is_a(container, EnumType):
        return _clue(key, container.__members__)
    if by_name and is_a(container, (list, tuple)):
        return _clue(key, [0, len(container) - 1, len(container)])
    return _clue(key, members_of(container))


def _of_length(text: Any, length: Any) -> Iterator[Clue]:
    if type(text) is str and type(length) is int and 0 < length < _LONGEST_MADE:
        padded = text.ljust(length + 1, text[-1:] or "a")
        yield _clue(text, [padded[:length], padded[: length + 1], padded[: length - 1]])


def _of_method(owner: ast.expr, method: str, arguments: list[ast.expr], peeker: Peeker) -> Iterator[Clue]:
    if method in _LOOKUPS:
        yield _of_lookup(peeker.value_of(arguments[0]), peeker.value_of(owner))
    elif method in ("startswith", "endswith"):
        yield _of_affix(peeker.value_of(owner), peeker.value_of(arguments[0]), is_prefix=method == "startswith")
    elif method in ("split", "partition", "rsplit", "rpartition"):
        text = peeker.value_of(owner)
        separator = peeker.value_of(arguments[0])
        if type(text) is str and type(separator) is str and separator not in text:
            yield _clue(text, [text + separator + text])
    elif method == "strptime":
        spelling = peeker.value_of(arguments[1])
        yield _clue(peeker.value_of(arguments[0]), [moment.strftime(spelling) for moment in MOMENTS])
    elif method == "fromisoformat":
        spellings = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S+00:00", "%H:%M"]
        yield _clue(peeker.value_of(arguments[0]), [moment.strftime(each) for each in spellings for moment in MOMENTS])
    elif method in _SEARCHES:
        yield from _of_search(owner, arguments, peeker)


def _of_affix(text: Any, affixes: Any, *, is_prefix: bool) -> Clue:
    if type(text) is not str:
        return Clue(())
    wanted = []
    for affix in affixes if type(affixes) is tuple else (affixes,):
        if type(affix) is str:
            wanted += [affix, affix + text if is_prefix else text + affix]
    return _clue(text, wanted)


def _of_search(owner: ast.expr, arguments: list[ast.expr], peeker: Peeker) -> Iterator[Clue]:
    """Either `re.match(pattern, text)` or `pattern.match(text)`."""
    pattern = peeker.value_of(owner)
    if pattern is re:
        pattern = peeker.value_of(arguments[0])
        arguments = arguments[1:]
    if type(pattern) is re.Pattern:
        pattern = pattern.pattern
    if type(pattern) is str:
        yield Clue(_compared(peeker.value_of(arguments[0])), pattern=pattern)


def _clue(seen: Any, wanted: Iterable[Any]) -> Clue:
    parts = _compared(seen)
    alike = [other for other in map(_compared, wanted) if len(other) == len(parts) and other != parts]
    return Clue(parts, tuple(alike))


def _compared(value: Any) -> Compared:
    """Empty unless all of it could stand in arguments."""
    parts = value if type(value) is tuple else (value,)
    scalars = [scalar for scalar in map(as_scalar, parts) if scalar is not None]
    return tuple(scalars) if len(scalars) == len(parts) else ()

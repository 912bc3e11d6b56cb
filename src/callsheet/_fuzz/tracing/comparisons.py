"""What a line is about to compare a value with, or look it up in."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from enum import EnumType
from itertools import chain, islice, product
from typing import Any, NamedTuple
from uuid import UUID

from callsheet._fuzz.tracing.expressions import Peeker
from callsheet._values import Scalar, folded
from callsheet._watching.peeking import as_scalar, attribute_of, is_a, is_exactly, member_at, members_of, parts_of

Compared = tuple[Scalar, ...]
"""One value, or the parts of a key such as `(origin, destination)`."""

MOMENTS = (datetime(2031, 3, 14, 9, 30), datetime(1987, 11, 26, 16, 45))
"""One in the future and one in the past. They are fixed, so that a seed gives the same run on any day."""

_LOOKUPS = ("get", "pop", "index", "remove", "discard", "count")
_AFFIXES = ("startswith", "endswith")
_SPLITS = ("split", "partition", "rsplit", "rpartition")
_SEARCHES = ("match", "fullmatch", "search")
_METHODS = frozenset([*_LOOKUPS, *_AFFIXES, *_SPLITS, *_SEARCHES, "strptime", "fromisoformat"])

_ISO_SPELLINGS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S+00:00", "%H:%M")
_SOME_UUID = "6f1c2a9e-3b4d-4e5f-8a6b-7c8d9e0f1a2b"
_MOST_COMBINED = 8
_MOST_PARTS = 4
_LONGEST_KEY = 100
_LONGEST_MADE = 100_000


class Clue(NamedTuple):
    """A line would have gone another way had `seen` been one of `wanted`, or had it matched `pattern`."""

    seen: Compared
    wanted: tuple[Compared, ...] = ()
    pattern: str | None = None


def operands_of(node: ast.AST) -> list[ast.expr]:
    """The expressions that it may compare. Any call of one argument may be that of an enum."""
    match node:
        case ast.Compare(first, _, others):
            return [first, *others]
        case ast.Subscript(container, key, ast.Load() | ast.Del()):
            return [container, key]
        case ast.Match(subject) | ast.NamedExpr(value=subject):
            return [subject]
        case ast.Call(ast.Attribute(owner, method), [first, *others]) if method in _METHODS:
            return [owner, first, *others]
        case ast.Call(_, [argument]):
            return [argument]
    return []


def clues_in(nodes: list[ast.AST], peeker: Peeker, received: set[str]) -> list[Clue]:
    """`nodes` are those of one line. `received` has the values that the handler was called with, folded."""
    for node in nodes:
        if isinstance(node, ast.NamedExpr):
            peeker.assume(node)
    clues: list[Clue] = []
    for node in nodes:
        with suppress(Exception):  # A value is unknown, or is not there yet, or another thread has changed it.
            clues.extend(clue for clue in _clues(node, peeker) if clue.seen and (clue.wanted or clue.pattern))
    parted = [each for clue in clues for each in _taken_apart(clue, received)]
    return [*clues, *parted, *_all_at_once(clues, received)]


def _all_at_once(clues: list[Clue], received: set[str]) -> Iterator[Clue]:
    """In `user == self.user and pin == self.pin`, getting one of them right shows no gain. This clue asks for both."""
    by_seen = {clue.seen: clue for clue in clues if clue.wanted and folded(clue.seen[0]) in received}
    if len(by_seen) < 2:
        return
    seen = tuple(chain(*by_seen))
    rows = islice(product(*(clue.wanted for clue in by_seen.values())), _MOST_COMBINED)
    yield Clue(seen, tuple(tuple(chain(*row)) for row in rows))


def _taken_apart(clue: Clue, received: set[str]) -> Iterator[Clue]:
    """A key such as f"{region}:{sku}" is made of several arguments. This clue says what each should have been."""
    [key, *others] = clue.seen
    if others or not isinstance(key, str) or len(key) > _LONGEST_KEY:
        return
    within = [value for value in received if value and value in key.casefold()]
    if len(within) < 2:
        return
    any_argument = "|".join(map(re.escape, sorted(within, key=len, reverse=True)))
    pieces = re.split(rf"(?<![^\W_])({any_argument})(?![^\W_])", key, flags=re.IGNORECASE)
    fixed, arguments = pieces[::2], pieces[1::2]
    if not 2 <= len(arguments) <= _MOST_PARTS:
        return
    template = re.compile("(.+?)".join(map(re.escape, fixed)))
    matches = [template.fullmatch(other[:_LONGEST_KEY]) for (other,) in clue.wanted if isinstance(other, str)]
    if any(matches):
        yield Clue(tuple(arguments), tuple(match.groups() for match in matches if match))


def _clues(node: ast.AST, peeker: Peeker) -> Iterator[Clue]:
    match node:
        case ast.Compare(first, operators, others):
            for left, operator, right in zip([first, *others], operators, others, strict=False):
                yield from _of_comparison(left, operator, right, peeker)
        case ast.Subscript(container, key):
            yield _of_subscript(peeker.value_of(key), peeker.value_of(container))
        case ast.Match(subject, cases):
            for case in cases:
                with suppress(Exception):  # The subject is of another shape than this case.
                    yield from _of_pattern(peeker.value_of(subject), case.pattern, peeker)
        case ast.Call(ast.Name("int" | "float" | "Decimal"), [argument]):
            text = peeker.value_of(argument)
            if type(text) is str:
                yield _clue(text, ["1", "0", "-1"])
        case ast.Call(ast.Attribute(owner, method), arguments) if method in _METHODS:
            yield from _of_method(owner, method, arguments, peeker)
        case ast.Call(function, [argument]):
            kind = peeker.value_of(function)
            if is_a(kind, EnumType):
                yield _clue(peeker.value_of(argument), members_of(kind))
            elif kind is UUID:
                yield _clue(peeker.value_of(argument), [_SOME_UUID])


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
    for seen, other in [(first, second), (second, first)]:
        if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            yield _clue(seen, [other, *_neighbours_of(other)])
        else:
            yield _clue(seen, [other])


def _neighbours_of(limit: Any) -> list[Any]:
    scalar = as_scalar(limit)
    if isinstance(scalar, int | float):
        return [scalar + 1, scalar - 1]
    if scalar is not None and is_exactly(limit, date, datetime):
        return [limit + timedelta(days=1), limit - timedelta(days=1)]
    return []


def _of_membership(member: Any, container: Any) -> Iterator[Clue]:
    if type(container) is str and type(member) is str:
        yield _clue(container, [member, container + member])
        yield _clue(member, [container, *container[:200].split()])
    else:
        yield _clue(member, members_of(container))


def _of_subscript(key: Any, container: Any) -> Clue:
    if is_a(container, EnumType):
        return _clue(key, container.__members__)
    for kind in (list, tuple):
        if is_a(container, kind):
            length = kind.__len__(container)
            return _clue(key, [0, length - 1, length])
    return _clue(key, members_of(container))


def _of_pattern(subject: Any, pattern: ast.pattern, peeker: Peeker) -> Iterator[Clue]:
    """One `case` of a `match`. Where it fixes several parts of the subject, the clue asks for them all."""
    match pattern:
        case ast.MatchOr(alternatives):
            for alternative in alternatives:
                yield from _of_pattern(subject, alternative, peeker)
        case ast.MatchAs(ast.pattern() as inner):
            yield from _of_pattern(subject, inner, peeker)
        case _:
            pairs = list(_fixed_by(pattern, subject, peeker))
            yield _clue(tuple(seen for seen, _ in pairs), [tuple(wanted for _, wanted in pairs)])


def _fixed_by(pattern: ast.pattern, subject: Any, peeker: Peeker) -> Iterator[tuple[Any, Any]]:
    """Each part of the subject for which the pattern has a value, with that value."""
    match pattern:
        case ast.MatchValue(value):
            yield subject, peeker.value_of(value)
        case ast.MatchAs(ast.pattern() as inner) | ast.MatchOr([inner, *_]):
            yield from _fixed_by(inner, subject, peeker)
        case ast.MatchSequence(patterns):
            for inner, member in zip(patterns, members_of(subject), strict=False):
                yield from _fixed_by(inner, member, peeker)
        case ast.MatchMapping(keys, patterns):
            for key, inner in zip(keys, patterns, strict=True):
                yield from _fixed_by(inner, member_at(subject, peeker.value_of(key)), peeker)
        case ast.MatchClass(kwd_attrs=names, kwd_patterns=patterns):
            for name, inner in zip(names, patterns, strict=True):
                yield from _fixed_by(inner, attribute_of(subject, name), peeker)


def _of_length(text: Any, length: Any) -> Iterator[Clue]:
    if type(text) is str and type(length) is int and 0 < length < _LONGEST_MADE:
        padded = text.ljust(length + 1, text[-1:] or "a")
        yield _clue(text, [padded[:length], padded[: length + 1], padded[: length - 1]])


def _of_method(owner: ast.expr, method: str, arguments: list[ast.expr], peeker: Peeker) -> Iterator[Clue]:
    first = peeker.value_of(arguments[0])
    if method in _LOOKUPS:
        yield from _of_membership(first, peeker.value_of(owner))
    elif method in _AFFIXES:
        yield from _of_affix(peeker.value_of(owner), first, is_prefix=method == "startswith")
    elif method in _SPLITS:
        text = peeker.value_of(owner)
        if type(text) is str and type(first) is str and first not in text:
            yield _clue(text, [text + first + text])
    elif method in _SEARCHES:
        yield from _of_search(owner, arguments, peeker)
    elif method == "strptime":
        spelling = peeker.value_of(arguments[1])
        if type(spelling) is str:
            yield _clue(first, [moment.strftime(spelling) for moment in MOMENTS])
    elif method == "fromisoformat":
        yield _clue(first, [moment.strftime(spelling) for spelling in _ISO_SPELLINGS for moment in MOMENTS])


def _of_affix(text: Any, affixes: Any, *, is_prefix: bool) -> Iterator[Clue]:
    if type(text) is not str:
        return
    wanted = []
    for affix in map(str, parts_of(affixes)):
        joined = affix + text if is_prefix else text + affix
        wanted += [affix, joined]
    yield _clue(text, wanted)


def _of_search(owner: ast.expr, arguments: list[ast.expr], peeker: Peeker) -> Iterator[Clue]:
    """Either `re.match(pattern, text)` or `pattern.match(text)`."""
    pattern = peeker.value_of(owner)
    if pattern is re:
        pattern = peeker.value_of(arguments[0])
        arguments = arguments[1:]
    if type(pattern) is re.Pattern:
        pattern = pattern.pattern
    if type(pattern) is str:
        yield Clue(parts_of(peeker.value_of(arguments[0])), pattern=pattern)


def _clue(seen: Any, wanted: Iterable[Any]) -> Clue:
    parts = parts_of(seen)
    if not parts:
        return Clue(())
    alike = [other for other in map(parts_of, wanted) if len(other) == len(parts) and other != parts]
    return Clue(parts, tuple(alike))

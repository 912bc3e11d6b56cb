"""Parses the structure of a pattern. What is valid, and what a class or an escape matches, is left to regress."""

import re
from dataclasses import dataclass
from functools import lru_cache

import regress

from callsheet._schema.limits import MAX_PATTERN_DEPTH, MAX_PATTERN_LENGTH


@dataclass(frozen=True)
class Char:
    """Anything that matches one character: a literal, an escape, a class or the dot."""

    source: str
    flags: str = ""

    def holds(self, char: str) -> bool:
        return self.regex().find(char) is not None

    def regex(self) -> regress.Regex:
        return _compile(self.source, self.flags)


@dataclass(frozen=True, eq=False)
class Chain:
    expressions: tuple["Expression", ...]


@dataclass(frozen=True, eq=False)
class Either:
    options: tuple[Chain, ...]


@dataclass(frozen=True, eq=False)
class Repeat:
    body: "Expression"
    least: int
    most: int | None


@dataclass(frozen=True, eq=False)
class Anchor:
    source: str


@dataclass(frozen=True, eq=False)
class Lookahead:
    body: Either
    negated: bool


Expression = Char | Chain | Either | Repeat | Anchor | Lookahead

ANY_CHAR = Char("[^]")
WORD_CHAR = Char(r"\w")


@dataclass(frozen=True, eq=False)
class Pattern:
    regex: regress.Regex
    tree: Expression
    """Matches from the start of a text, and may end before the text does."""
    chars: tuple[Char, ...]
    exact: bool
    """False where the tree only approximates a lookbehind, a backreference or a modifier."""
    may_explode: bool
    """A backtracking matcher may take exponential time."""


_CLASS = r"\[(?:\\.|[^\]\\])*\]"
_ESCAPE = r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u[\da-fA-F]{4}|x[\da-fA-F]{2}|c[A-Za-z]|0[0-7]{0,2}|.)"
_CHAR = {
    "u": re.compile(rf"{_CLASS}|\\[pPu]\{{[^}}]*\}}|{_ESCAPE}|.", re.DOTALL),
    "": re.compile(rf"{_CLASS}|{_ESCAPE}|.", re.DOTALL),
}
_ANCHOR = re.compile(r"[$^]|\\[bB]")
_GROUP = re.compile(r"\((?:\?(?:(?P<look><?[=!])|<(?P<name>[^>]+)>|(?P<modifiers>[a-z-]*):))?")
_BACKREFERENCE = re.compile(r"\\(?:([1-9][0-9]*)|k<([^>]+)>)")
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,?)([0-9]*)\})\??")
_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@lru_cache(maxsize=4096)
def _compile(source: str, flags: str) -> regress.Regex:
    return regress.Regex(source, flags)


@lru_cache(maxsize=1024)
def parse(source: str) -> Pattern:
    """Raises `ValueError`, with the rest of a sentence about the pattern."""
    if len(source) > MAX_PATTERN_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_PATTERN_LENGTH:,} characters")
    depth = 0
    for token in _CHAR[""].findall(source):
        depth += (token == "(") - (token == ")")
        if depth > MAX_PATTERN_DEPTH:
            raise ValueError(f"nests groups past the limit of {MAX_PATTERN_DEPTH} levels")
    # Escapes such as \_ are common in real schemas, and are legal only without the Unicode flag.
    for flags in ("u", ""):
        try:
            regex = _compile(source, flags)
        except regress.RegressError as error:
            problem = str(error)
        else:
            return _Parser(source, flags).pattern(regex)
    raise ValueError(f"is not an ECMA-262 regular expression: {problem}")


class _Parser:
    def __init__(self, source: str, flags: str) -> None:
        self._source, self._flags, self._at = source, flags, 0
        self._chars = {ANY_CHAR: None}
        self._groups: dict[str, Expression] = {}
        self._group_count = self._forks = 0
        self._exact, self._may_explode = True, False

    def pattern(self, regex: regress.Regex) -> Pattern:
        either = self._either()
        firsts = [option.expressions[0] if option.expressions else None for option in either.options]
        anchored = all(isinstance(first, Anchor) and first.source == "^" for first in firsts)
        tree = either if anchored else Chain((Repeat(ANY_CHAR, 0, None), either))
        return Pattern(regex, tree, tuple(self._chars), self._exact, self._may_explode)

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._source, self._at):
            self._at = found.end()
        return found

    def _either(self) -> Either:
        options = [self._chain()]
        while self._source.startswith("|", self._at):
            self._at += 1
            self._forks += 1
            options.append(self._chain())
        return Either(tuple(options))

    def _chain(self) -> Chain:
        expressions = []
        while self._at < len(self._source) and self._source[self._at] not in "|)":
            forks = self._forks
            expression = self._term()
            if found := self._take(_QUANTIFIER):
                symbol, least, comma, most = found.groups()
                bounds = _BOUNDS[symbol] if symbol else (int(least), int(most or least) if most or not comma else None)
                expression = Repeat(expression, *bounds)
                self._may_explode |= self._forks > forks and (expression.most is None or expression.most > 8)
                self._forks += expression.least != expression.most
            expressions.append(expression)
        return Chain(tuple(expressions))

    def _term(self) -> Expression:
        if found := self._take(_ANCHOR):
            if found[0].startswith("\\"):
                self._chars[WORD_CHAR] = None
            return Anchor(found[0])
        if found := self._take(_GROUP):
            return self._group(found)
        if found := self._take(_BACKREFERENCE):
            self._exact = False
            return self._groups.get(found[1] or found[2], Chain(()))
        found = self._take(_CHAR[self._flags])
        assert found
        char = Char(found[0], self._flags)
        self._chars[char] = None
        return char

    def _group(self, opening: re.Match[str]) -> Expression:
        look, name, modifiers = opening.group("look", "name", "modifiers")
        captures = look is None and modifiers is None
        self._group_count += captures
        number = self._group_count
        body = self._either()
        self._at += 1
        if captures:
            self._groups[str(number)] = self._groups[name or ""] = body
        if look in ("=", "!"):
            return Lookahead(body, negated=look == "!")
        self._exact &= not (look or modifiers)
        return Chain(()) if look else body

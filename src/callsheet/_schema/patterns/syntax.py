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
    """Raises `ValueError` for a pattern that can't be used. Its message goes on from the pattern: "is not ..."."""
    if len(source) > MAX_PATTERN_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_PATTERN_LENGTH:,} characters")
    depth = 0
    for token in _CHAR[""].findall(source):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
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
    """A recursive descent over a pattern that regress has already found valid."""

    def __init__(self, source: str, flags: str) -> None:
        self._source = source
        self._flags = flags
        self._at = 0
        self._chars = {ANY_CHAR: None}
        self._groups: dict[str, Expression] = {}
        """The body of each capturing group, by its number and by its name."""
        self._group_count = 0
        self._forks = 0
        """How many places so far would let a backtracking matcher go more than one way."""
        self._exact = True
        self._may_explode = False

    def pattern(self, regex: regress.Regex) -> Pattern:
        either = self._either()
        tree: Expression = either
        if not all(map(_is_anchored, either.options)):
            tree = Chain((Repeat(ANY_CHAR, 0, None), either))
        return Pattern(regex, tree, tuple(self._chars), exact=self._exact, may_explode=self._may_explode)

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self._source, self._at)
        if found:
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
            expressions.append(self._quantified_term())
        return Chain(tuple(expressions))

    def _quantified_term(self) -> Expression:
        forks_before = self._forks
        term = self._term()
        quantifier = self._take(_QUANTIFIER)
        if not quantifier:
            return term
        least, most = _bounds_of(quantifier)
        # A fork that is repeated many times, as in `(a|aa)+`, is what takes exponential time.
        if self._forks > forks_before and (most is None or most > 8):
            self._may_explode = True
        if least != most:
            self._forks += 1
        return Repeat(term, least, most)

    def _term(self) -> Expression:
        anchor = self._take(_ANCHOR)
        if anchor:
            if anchor[0] in (r"\b", r"\B"):
                self._chars[WORD_CHAR] = None
            return Anchor(anchor[0])
        opening = self._take(_GROUP)
        if opening:
            return self._group(opening)
        backreference = self._take(_BACKREFERENCE)
        if backreference:
            # It is approximated by anything that its group could match.
            self._exact = False
            number, name = backreference.groups()
            return self._groups.get(number or name, Chain(()))
        found = self._take(_CHAR[self._flags])
        assert found
        char = Char(found[0], self._flags)
        self._chars[char] = None
        return char

    def _group(self, opening: re.Match[str]) -> Expression:
        look, name, modifiers = opening.group("look", "name", "modifiers")
        captures = look is None and modifiers is None
        if captures:
            self._group_count += 1
        number = self._group_count
        body = self._either()
        self._at += len(")")
        if captures:
            self._groups[str(number)] = body
            if name:
                self._groups[name] = body
        if look in ("=", "!"):
            return Lookahead(body, negated=look == "!")
        if look:  # A lookbehind is left out.
            self._exact = False
            return Chain(())
        if modifiers:
            self._exact = False
        return body


def _is_anchored(option: Chain) -> bool:
    if not option.expressions:
        return False
    first = option.expressions[0]
    return isinstance(first, Anchor) and first.source == "^"


def _bounds_of(quantifier: re.Match[str]) -> tuple[int, int | None]:
    """The fewest and the most repeats that `*`, `+`, `?`, `{2}`, `{2,}` or `{2,5}` allows."""
    symbol, least, comma, most = quantifier.groups()
    if symbol:
        return _BOUNDS[symbol]
    if most:
        return int(least), int(most)
    if comma:
        return int(least), None
    return int(least), int(least)

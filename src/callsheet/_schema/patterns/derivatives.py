"""Steps through patterns one character at a time, without backtracking.

What the rest of a text must do is a formula: any of several clauses, each of which is all of several duties. A duty is
the remainder of a pattern, or the negation of a formula. So a lookahead, a second pattern and a pattern that must not
match are all the same thing: one more duty.
"""

from functools import lru_cache
from threading import Lock
from typing import Literal

from callsheet._schema.patterns.syntax import (
    WORD_CHAR,
    Anchor,
    Chain,
    Char,
    Either,
    Expression,
    Lookahead,
    Repeat,
    parse,
)

Clause = frozenset[int]
Formula = frozenset[Clause]
Symbol = frozenset[Char] | None
"""A character, known by which expressions of the patterns match it. None is the end of the text."""
Behind = Literal["start", "word", "other"]

TRUE: Formula = frozenset({frozenset()})
FALSE: Formula = frozenset()
_DONE = -1


class TooManySteps(Exception):
    pass


def behind(symbol: frozenset[Char]) -> Behind:
    return "word" if WORD_CHAR in symbol else "other"


class Stepper:
    def __init__(self, allowance: float = float("inf")) -> None:
        self._allowance = allowance
        self._duties: list[tuple[Expression, int, int] | Formula] = []
        self._numbers: dict[tuple[Expression, int, int] | Formula, int] = {}
        self._stepped: dict[tuple[int, Behind, Symbol], Formula] = {}

    def spend(self, steps: int) -> None:
        self._allowance -= steps
        if self._allowance < 0:
            raise TooManySteps

    def start(self, tree: Expression) -> Formula:
        return frozenset({frozenset({self._number((tree, 0, _DONE))})})

    def negate(self, formula: Formula) -> Formula:
        if formula in (TRUE, FALSE):
            return FALSE if formula else TRUE
        return frozenset({frozenset({self._number(formula)})})

    def both(self, left: Formula, right: Formula) -> Formula:
        self.spend(len(left) * len(right))
        return frozenset(one | other for one in left for other in right)

    def step(self, formula: Formula, before: Behind, symbol: Symbol) -> Formula:
        """What remains of `formula` after `symbol`. At the end of the text, that is `TRUE` or `FALSE`."""
        clauses: set[Clause] = set()
        for clause in formula:
            remains = TRUE
            for duty in clause:
                key = (duty, before, symbol)
                if key not in self._stepped:
                    self._stepped[key] = self._step_duty(duty, before, symbol, frozenset())
                remains = self.both(remains, self._stepped[key])
            clauses |= remains
        return TRUE if frozenset() in clauses else frozenset(clauses)

    def _number(self, duty: tuple[Expression, int, int] | Formula) -> int:
        if self._numbers.setdefault(duty, len(self._duties)) == len(self._duties):
            self._duties.append(duty)
        return self._numbers[duty]

    def _step_duty(self, first: int, before: Behind, symbol: Symbol, above: frozenset[int]) -> Formula:
        clauses: set[Clause] = set()
        pending, seen = [first], set(above)
        while pending:
            self.spend(1)
            number = pending.pop()
            if number == _DONE:
                return TRUE
            if number in seen:
                continue
            seen.add(number)
            duty = self._duties[number]
            if isinstance(duty, frozenset):
                return self.negate(self.step(duty, before, symbol))
            expression, progress, rest = duty
            match expression:
                case Char() if symbol and expression in symbol:
                    clauses.add(frozenset({rest} - {_DONE}))
                case Chain(expressions):
                    for later in reversed(expressions):
                        rest = self._number((later, 0, rest))
                    pending.append(rest)
                case Either(options):
                    pending += [self._number((option, 0, rest)) for option in options]
                case Repeat(body, least, most):
                    if most is None or progress < most:
                        again = self._number((expression, min(progress + 1, most or least), rest))
                        pending.append(self._number((body, 0, again)))
                    if progress >= least:
                        pending.append(rest)
                case Anchor(source) if _anchor_holds(source, before, symbol):
                    pending.append(rest)
                case Lookahead(body, negated):
                    ahead = self.step(self.start(body), before, symbol)
                    after = self._step_duty(rest, before, symbol, above | {number})
                    clauses |= self.both(self.negate(ahead) if negated else ahead, after)
        return TRUE if frozenset() in clauses else frozenset(clauses)


def _anchor_holds(source: str, before: Behind, symbol: Symbol) -> bool:
    if source in ("^", "$"):
        return before == "start" if source == "^" else symbol is None
    return ((before == "word") != (WORD_CHAR in (symbol or ()))) == (source == r"\b")


class _Matcher:
    def __init__(self, source: str) -> None:
        self._pattern = parse(source)
        self._stepper = Stepper()
        self._moves: dict[tuple[Formula, Behind, str], tuple[Formula, Behind]] = {}
        self._lock = Lock()

    def matches(self, text: str) -> bool:
        with self._lock:
            state: tuple[Formula, Behind] = (self._stepper.start(self._pattern.tree), "start")
            for char in text:
                if (move := (*state, char)) not in self._moves:
                    symbol = frozenset(expression for expression in self._pattern.chars if expression.holds(char))
                    self._moves[move] = self._stepper.step(*state, symbol), behind(symbol)
                state = self._moves[move]
            return bool(self._stepper.step(*state, None))


_matcher = lru_cache(maxsize=128)(_Matcher)


def matches(source: str, text: str) -> bool:
    """Whether the pattern is found in `text`. regress decides, unless it might backtrack for ever."""
    pattern = parse(source)
    if pattern.exact and (pattern.may_explode or len(text) > 1000):
        return _matcher(source).matches(text)
    return pattern.regex.find(text) is not None

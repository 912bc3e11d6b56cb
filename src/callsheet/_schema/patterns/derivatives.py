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
"""What comes before the next character, which is all that an anchor needs to know."""
_Duty = tuple[Expression, int, int] | Formula
"""An expression, how often it has been repeated, and the number of the duty after it. Or a formula that must fail."""

TRUE: Formula = frozenset({frozenset()})
FALSE: Formula = frozenset()
_DONE = -1


class TooManySteps(Exception):
    pass


def behind(symbol: frozenset[Char]) -> Behind:
    return "word" if WORD_CHAR in symbol else "other"


class Stepper:
    """Takes derivatives of formulas. Duties are numbered as they turn up, so that a clause is a set of integers."""

    def __init__(self, allowance: float = float("inf")) -> None:
        self._allowance = allowance
        self._duties: list[_Duty] = []
        self._numbers: dict[_Duty, int] = {}
        self._stepped: dict[tuple[int, Behind, Symbol], Formula] = {}

    def spend(self, steps: int) -> None:
        self._allowance -= steps
        if self._allowance < 0:
            raise TooManySteps

    def start(self, tree: Expression) -> Formula:
        return frozenset({frozenset({self._number((tree, 0, _DONE))})})

    def negate(self, formula: Formula) -> Formula:
        if formula == TRUE:
            return FALSE
        if formula == FALSE:
            return TRUE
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

    def _number(self, duty: _Duty) -> int:
        number = self._numbers.get(duty)
        if number is None:
            number = len(self._duties)
            self._numbers[duty] = number
            self._duties.append(duty)
        return number

    def _step_duty(self, first: int, before: Behind, symbol: Symbol, above: frozenset[int]) -> Formula:
        """What remains of one duty after `symbol`. `above` holds the lookaheads that led here, to end any cycle."""
        clauses: set[Clause] = set()
        pending = [first]
        seen = set(above)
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
                        # With no upper bound, repeats past the lower one are all alike and need not be counted.
                        ceiling = least if most is None else most
                        again = self._number((expression, min(progress + 1, ceiling), rest))
                        pending.append(self._number((body, 0, again)))
                    if progress >= least:
                        pending.append(rest)
                case Anchor(source) if _anchor_holds(source, before, symbol):
                    pending.append(rest)
                case Lookahead(body, negated):
                    ahead = self.step(self.start(body), before, symbol)
                    after = self._step_duty(rest, before, symbol, above | {number})
                    if negated:
                        ahead = self.negate(ahead)
                    clauses |= self.both(ahead, after)
        return TRUE if frozenset() in clauses else frozenset(clauses)


def _anchor_holds(source: str, before: Behind, symbol: Symbol) -> bool:
    if source == "^":
        return before == "start"
    if source == "$":
        return symbol is None
    word_before = before == "word"
    word_after = symbol is not None and WORD_CHAR in symbol
    if source == r"\b":
        return word_before != word_after
    return word_before == word_after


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
                move = (*state, char)
                if move not in self._moves:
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

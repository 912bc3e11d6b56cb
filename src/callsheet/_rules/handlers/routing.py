"""Each call is answered with its own result."""

import re
from collections.abc import Iterable, Iterator

from callsheet._json import Json, escaped, fingerprint, parse_or
from callsheet._ledger import Asked, Entry, Issued, RawHistory, Turn
from callsheet._observed import Habits, HandlerRun
from callsheet._rules.handlers.evidence import as_written, may_be_respelt, turn_from
from callsheet._rules.rule import Defect, rule
from callsheet._rules.wording import label, when
from callsheet._text import brief
from callsheet._values import values_in
from callsheet._wire.items import arguments_of, name_of, text_of_output
from callsheet._wire.outputs import sounds_like_an_error

_NEIGHBOURS = 32
"""At least this many calls on either side of one may have lent it their result."""
_NUMBER = re.compile(r"-?[\d.]+")
_SHORTEST_PART = 4
"""A value that is this long counts as shown even inside a word."""


class _Answer:
    """An answered call, with what its handler gave."""

    def __init__(self, call: Asked, output: Entry) -> None:
        self.call = call
        self.text = text_of_output(output.item)
        self.runs = [run for run in call.runs if run.began <= call.issued.answered_in]
        self.results = [run.result for run in self.runs if run.ending != "raised"]
        self.result = frozenset(values_in(self.results))

        is_prose = self.text[:1].isalpha()
        parsed = self.text if is_prose else parse_or(self.text, default=self.text)
        is_the_result = parsed in self.results
        self._sent = self.result if is_the_result else frozenset(values_in(parsed))
        self._as_one_text = "\0".join([*self._sent, self.text.casefold()])
        self.is_plainly_its_own = is_the_result or (bool(self.result) and self.result <= self._sent)

    def shows_a_foreign_one(self, values: Iterable[str]) -> bool:
        text = self._as_one_text
        has_escapes = "\\" in text
        for value in values:
            is_mentioned = value in text or (has_escapes and escaped(value) in text)
            if is_mentioned and value not in self.result and value not in self.call.values and self.shows(value):
                return True
        return False

    def shows(self, value: str) -> bool:
        """Whether the output holds a value whole, and not as a part of a word or a number."""
        if value in self._sent:
            return True
        spellings = (value, escaped(value))
        found = (spelling for spelling in spellings if spelling in self._as_one_text)
        return any(re.search(rf"(?<![\w.]){re.escape(each)}(?!\.?\w)", self._as_one_text) for each in found)

    def hints_at(self, value: str) -> bool:
        return self.shows(value) or (len(value) >= _SHORTEST_PART and value in self._as_one_text)


@rule("broken", on="history", only_in_fuzzers=True)
def misrouted_output(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """A call is answered with another call's result.

    The API accepts it, and the model tells the user about the wrong order. The usual causes are results that are
    paired with their calls in the order that they finished, a cache that is keyed by the tool's name alone, and a
    variable that still holds the last result after an error.

    Not reported: results that are equal, or that the app cuts down to what they share. As a rule this needs a
    [watched handler](watching-handlers.md). A cassette shows it where two outputs each repeat the other's arguments.
    """
    for turn in history.ledger.turns:
        if len(turn.answers) > 1:
            yield from _swapped_on_the_wire(turn, history.observed.watched_tools)
    if history.observed.runs and len(history.attribution.calls) > 1:
        yield from _misrouted_results(history)


def _misrouted_results(history: RawHistory) -> Iterator[Defect]:
    attribution = history.attribution
    observed = history.observed
    calls = [call for call in attribution.calls if call.tool in observed.watched_tools]
    answers = [_Answer(call, call.issued.output) for call in calls if call.issued.output]
    for answer, neighbours in _showing_foreign_values(answers):
        if not all(attribution.calls_of[run] for run in attribution.runs_for(answer.call)):
            continue  # The app changes arguments, so we can't tell which result is whose.
        for other in neighbours if answer.results else _first_for_each_run(neighbours):
            if other is not answer and other.result and _is_answered_with(answer, other, observed.habits):
                call = answer.call.issued
                yield _defect(call, other.call.issued, turn_from(call.answered_in, history))
                break


def _showing_foreign_values(answers: list[_Answer]) -> Iterator[tuple[_Answer, list[_Answer]]]:
    """Each that shows a value which only another's result has, with those that may have lent it."""
    for start in range(0, len(answers), _NEIGHBOURS):
        neighbours = answers[max(start - _NEIGHBOURS, 0) : start + 2 * _NEIGHBOURS]
        their_values = {value for other in neighbours for value in other.result}
        for answer in answers[start : start + _NEIGHBOURS]:
            if answer.is_plainly_its_own or None in answer.results:
                continue
            if answer.shows_a_foreign_one(their_values):
                yield answer, neighbours


def _first_for_each_run(answers: list[_Answer]) -> Iterator[_Answer]:
    """A call that only shares an earlier one's run may have been refused, in words that quote that run's result."""
    seen: set[HandlerRun] = set()
    for answer in answers:
        if not seen.issuperset(answer.runs):
            seen.update(answer.runs)
            yield answer


def _is_answered_with(answer: _Answer, other: _Answer, habits: Habits) -> bool:
    if other.runs[0].began > answer.call.issued.answered_in:
        return False
    foreign = _only_in(other.result, [*answer.result, *answer.call.values])
    foreign = {value for value in foreign if not habits.may_have_made(value)}
    if not any(map(answer.shows, foreign)):
        return False
    is_a_copy = answer.text == other.text and all(map(answer.shows, foreign))
    if not answer.results:
        is_its_own_too = (answer.call.tool, answer.call.values, answer.text) in habits.own_outputs
        return is_a_copy and not is_its_own_too and _cannot_share(answer, other)

    own = _only_in(answer.result, other.result)
    if not own or any(map(answer.hints_at, own)):
        return False
    if is_a_copy:
        return True
    if any(map(other.hints_at, foreign)):
        return False  # A value that both outputs hold may be a word of the app's own.
    # The app may have worked a number out, as by adding one to an index.
    has_words = any(answer.shows(value) and not _NUMBER.fullmatch(value) for value in foreign)
    return has_words or any(map(other.shows, own))


def _cannot_share(answer: _Answer, other: _Answer) -> bool:
    """For a call with no result. A cache or a refusal may rightly give two calls one output."""
    if sounds_like_an_error(other.results[-1]):
        return False
    own, others = answer.call.values, other.call.values
    if answer.runs:  # Its handler raised. An older result for the same question is a fair answer then.
        return answer.call.tool != other.call.tool or not may_be_respelt(own, others)
    if not own or not own.isdisjoint(others) or may_be_respelt(own, others):
        return False
    return len(other.runs) == 1


def _only_in(values: frozenset[str], others: Iterable[str]) -> set[str]:
    """Those that are not even a part of any of the others."""
    text = "\0".join(others)
    return {value for value in values if value not in text}


def _swapped_on_the_wire(turn: Turn, watched_tools: set[str]) -> Iterator[Defect]:
    """Two calls to one tool, where each output gives the other call's value under the argument's own name."""
    seen: dict[tuple[str, str, str, str], Issued] = {}
    for call, output in turn.answers:
        tool = name_of(call.item)
        for name, asked, answered in () if tool in watched_tools else _contradictions(call, output):
            if other := seen.get((tool, name, answered, asked)):
                yield _defect(other, call, turn)
                break
            seen[tool, name, asked, answered] = call


def _contradictions(call: Issued, output: Entry) -> Iterator[tuple[str, str, str]]:
    arguments = arguments_of(call.item)
    if not isinstance(arguments, dict):
        return
    text = text_of_output(output.item)
    unmentioned = {name: value for name, value in arguments.items() if isinstance(value, str) and value not in text}
    result: Json = parse_or(text) if any(f'"{name}"' in text for name in unmentioned) else None
    for name, value in unmentioned.items() if isinstance(result, dict) else ():
        if result.get(name, value) != value:
            yield name, fingerprint(value), fingerprint(result[name])


def _defect(call: Issued, other: Issued, turn: Turn) -> Defect:
    assert call.output is not None
    return Defect(
        what=f"turn {turn.number} answers {label(call)} with the result of {label(other)}",
        evidence=[
            f"{when(call)}  model called   {as_written(call.item)}  [{brief(call.key)}]",
            f"{when(other)}  model called   {as_written(other.item)}  [{brief(other.key)}]",
            f"turn {turn.number}  you answered   {brief(text_of_output(call.output.item))}  [{brief(call.key)}]",
        ],
        fix="keep each result with its call_id, not by the order of finishing. Key a cache by the arguments too.",
        tool=name_of(call.item),
        call_id=call.key,
        cause=(name_of(call.item), call.response),
        turn=turn,
    )

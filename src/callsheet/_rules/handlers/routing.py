"""Each call is answered with its own result."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from callsheet._json import Json, encoded, escaped, fingerprint, parse_or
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
"""How many calls on either side of one may have lent it their result."""
_MOST_AT_A_GLANCE = 256
"""Of runs. To search all their results for each one's texts costs their square."""
_NUMBER = re.compile(r"-?[\d.]+")
_SHORTEST_PART = 4
"""A value that is this long counts as shown even inside a word."""


class _Answer:
    """An answered call, with what its handler gave."""

    def __init__(self, call: Asked, output: Entry) -> None:
        self.call = call
        self.text = text_of_output(output.item)
        self._parsed = parse_or(self.text, default=self.text)
        self.runs = [run for run in call.runs if run.began <= call.issued.answered_in]
        self.results = [run.result for run in self.runs if run.ending != "raised"]

    @cached_property
    def result(self) -> frozenset[str]:
        return frozenset(values_in(self.results))

    @cached_property
    def sent(self) -> frozenset[str]:
        return frozenset(values_in(self._parsed))

    @cached_property
    def _as_one_text(self) -> str:
        return "\0".join([*self.sent, self.text.casefold()])

    def is_plainly_its_own(self) -> bool:
        return self._parsed in self.results or (bool(self.result) and self.result <= self.sent)

    def shows(self, value: str) -> bool:
        """Whether the output holds a value whole, and not as a part of a word or a number."""
        if value in self.sent:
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
    if history.observed.runs and not _is_plainly_routed(history) and len(history.attribution.calls) > 1:
        yield from _misrouted_results(history)


def _is_plainly_routed(history: RawHistory) -> bool:
    """Whether each output is the result of its own run, or quotes a text that only this result holds."""
    outputs = history.paired_runs
    if outputs is None or len(outputs) > _MOST_AT_A_GLANCE:
        return False
    if len(outputs) == 1:
        return True
    all_results = encoded([run.result for run in outputs]).decode().casefold()
    for run, output in outputs.items():
        sent = text_of_output(output.item)
        if not _quotes_a_text_of_its_own(sent, run.result, all_results) and parse_or(sent, default=sent) != run.result:
            return False
    return True


def _quotes_a_text_of_its_own(sent: str, result: Json, all_results: str) -> bool:
    for field in result.values() if isinstance(result, dict) else [result]:
        if isinstance(field, str) and field in sent:
            text = field.strip().casefold()
            if len(text) >= _SHORTEST_PART and all_results.count(text) == 1:
                return True
    return False


def _misrouted_results(history: RawHistory) -> Iterator[Defect]:
    attribution = history.attribution
    habits = history.observed.habits
    calls = [call for call in attribution.calls if call.tool in history.observed.watched_tools]
    answers = [_Answer(call, call.issued.output) for call in calls if call.issued.output]
    for place, answer in enumerate(answers):
        if None in answer.results or answer.is_plainly_its_own():
            continue
        if not all(attribution.calls_of[run] for run in attribution.runs_for(answer.call)):
            continue  # The app changes arguments, so we can't tell which result is whose.
        neighbours = answers[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]
        for other in neighbours if answer.results else _first_for_each_run(neighbours):
            if other is not answer and other.result and _is_answered_with(answer, other, habits):
                call = answer.call.issued
                yield _defect(call, other.call.issued, turn_from(call.answered_in, history))
                break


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

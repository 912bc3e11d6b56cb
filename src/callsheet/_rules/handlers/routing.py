"""Each call is answered with its own result."""

import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from callsheet._json import Json, fingerprint, parse_or, plainly_parsed
from callsheet._ledger import Asked, Entry, Issued, RawHistory, Turn
from callsheet._observed import Habits, HandlerRun
from callsheet._rules.handlers.evidence import as_written, may_be_respelt, turn_from
from callsheet._rules.handlers.showing import Output, is_prose, showing_foreign_values
from callsheet._rules.rule import Defect, rule
from callsheet._rules.wording import label, when
from callsheet._text import brief
from callsheet._values import letters_of
from callsheet._wire.items import arguments_of, name_of, text_of_output
from callsheet._wire.outputs import sounds_like_an_error

_NUMBER = re.compile(r"-?[\d.]+")


class _Answer(Output):
    def __init__(self, call: Asked, entry: Entry) -> None:
        super().__init__(entry, [run for run in call.runs if run.began <= call.issued.answered_in])
        self.call = call

    @cached_property
    def gist(self) -> Hashable:
        """What was asked, however it was spelt, and what was answered."""
        return self.call.tool, frozenset(map(letters_of, self.call.values)), self.text


@rule("broken", on="history", only_in_fuzzers=True)
def misrouted_output(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """A call is answered with another call's result.

    The API accepts it, and the model tells the user about the wrong order. The usual causes are results that are
    paired with their calls in the order that they finished, a cache that is keyed by the tool's name alone, and a
    variable that still holds the last result after an error.

    Not reported: results that are equal, or that the app cuts down to what they share; and an output that an earlier
    call with the same arguments got too. As a rule this needs a [watched handler](watching-handlers.md). A cassette
    shows it where two outputs each repeat the other's arguments.
    """
    for turn in history.ledger.turns:
        if len(turn.answers) > 1:
            yield from _swapped_on_the_wire(turn, history.observed.watched_tools)
    if history.observed.runs and _may_be_misrouted(history):
        yield from _misrouted_results(history)


def _may_be_misrouted(history: RawHistory) -> bool:
    pairs = history.paired_runs
    if pairs is None:
        return True
    if len(pairs) == 1 or all(_is_sent_as_it_is(run.result, entry) for run, entry in pairs.items()):
        return False
    return any(showing_foreign_values([Output(entry, [run]) for run, entry in pairs.items()]))


def _is_sent_as_it_is(result: Json, output: Entry) -> bool:
    text = text_of_output(output.item)
    return bool(result == (text if is_prose(text) else plainly_parsed(text)))


def _misrouted_results(history: RawHistory) -> Iterator[Defect]:
    attribution = history.attribution
    observed = history.observed
    calls = [call for call in attribution.calls if call.tool in observed.watched_tools]
    answers = [_Answer(call, call.issued.output) for call in calls if call.issued.output]
    suspects = list(showing_foreign_values(answers))
    if not suspects:
        return
    firsts = {answer.gist: answer for answer in reversed(answers)}
    for answer, neighbours in suspects:
        if firsts[answer.gist] is not answer:
            continue  # A cache gives the same question the same answer, and that was judged the first time.
        if not all(attribution.calls_of[run] for run in attribution.runs_for(answer.call)):
            continue  # The app changes arguments, so we can't tell which result is whose.
        for other in neighbours if answer.results else _first_for_each_run(neighbours):
            if other is not answer and other.result and _is_answered_with(answer, other, observed.habits):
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

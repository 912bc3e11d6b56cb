"""Learns from a trial that passed what the app does of its own accord, so that no rule takes that for a bug."""

from dataclasses import replace

from callsheet._json import parse_or
from callsheet._ledger import Asked, RawHistory
from callsheet._observed import Habits
from callsheet._rules.handlers.changing import chosen_values_of, dropped_values_in
from callsheet._rules.handlers.messages import repeats_in, undelivered_messages
from callsheet._values import values_in, words_in
from callsheet._wire.items import arguments_of, text_of_output


def with_habits_in(history: RawHistory, habits: Habits) -> Habits:
    observed = history.observed
    if observed.runs:
        attribution = history.attribution
        passes_them_on = habits.passes_arguments_on or any(map(_was_passed_on, attribution.calls))
        habits = replace(
            habits,
            own_sites=habits.own_sites | attribution.own_sites,
            passes_arguments_on=passes_them_on,
            dropped_values=habits.dropped_values | dropped_values_in(history),
        )
    if observed.messages and not observed.spoilt_messages:
        kept = {message.text or "" for message in undelivered_messages(history)}
        repeats = habits.repeats_messages or any(repeats_in(history))
        habits = replace(habits, kept_messages=habits.kept_messages | kept, repeats_messages=repeats)
    return habits


def _was_passed_on(call: Asked) -> bool:
    return any(not run.is_at_defaults and not run.given.isdisjoint(chosen_values_of(call)) for run in call.runs)


def with_words_in(history: RawHistory, habits: Habits) -> Habits:
    """Adds those of the arguments and outputs that neither the model nor a handler supplied."""
    runs = history.observed.runs
    from_the_model: set[str] = set()
    arguments = {value for run in runs for value in run.given}
    outputs: set[str] = set()
    for call in history.attribution.calls:
        from_the_model.update(values_in(arguments_of(call.issued.item)))
        if output := call.issued.output:
            text = text_of_output(output.item)
            outputs.update(values_in(parse_or(text, default=text)))
            arguments.update(values_in(arguments_of(output.call.item)) if output.call else ())

    from_handlers = words_in(values_in([run.result for run in runs]))
    own_words = (words_in(arguments) | (words_in(outputs) - from_handlers)) - words_in(from_the_model)
    return replace(
        habits, own_words=habits.own_words | own_words, own_outputs=habits.own_outputs | _own_outputs(history)
    )


def _own_outputs(history: RawHistory) -> set[tuple[str, frozenset[str], str]]:
    """No earlier call can have lent the first its output."""
    first = history.attribution.calls[:1]
    return {(call.tool, call.values, text_of_output(call.issued.output.item)) for call in first if call.issued.output}

"""Learns from a trial that passed what the app does of its own accord, so that no rule takes that for a bug."""

from dataclasses import replace

from callsheet._json import parse_or
from callsheet._ledger import Asked, RawHistory
from callsheet._observed import Habits
from callsheet._rules.handlers.changing import chosen_values_of, dropped_values_in, resent_tools_in
from callsheet._rules.handlers.messages import repeats_in, turns_of, undelivered_messages
from callsheet._values import values_in, words_in
from callsheet._wire.items import arguments_of, name_of, text_of_output


def with_habits_in(history: RawHistory, habits: Habits) -> Habits:
    observed = history.observed
    habits = replace(habits, resent_tools=habits.resent_tools | resent_tools_in(history))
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
        habits = replace(
            habits,
            kept_messages=habits.kept_messages | kept,
            repeats_messages=repeats,
            deferred_tools=habits.deferred_tools | _deferred_tools_in(history),
        )
    return habits


def _deferred_tools_in(history: RawHistory) -> set[str]:
    """Only a lone call in a message's first turn counts. Any other may have met a cap, or been overlooked."""
    tools = set()
    for message in history.observed.messages:
        turns = turns_of(message, history)
        calls = turns[0].response.calls if turns and turns[0].response else []
        if len(calls) == 1 and calls[0].output and calls[0].answered_in > turns[-1].exchange:
            tools.add(name_of(calls[0].item))
    return tools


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

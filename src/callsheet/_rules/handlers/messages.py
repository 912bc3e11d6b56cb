"""After a fault, what the user says reaches the model, once."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from callsheet._ledger import Entry, RawHistory, Turn
from callsheet._observed import Message
from callsheet._rules.loop.prompts import content_as_text, is_question
from callsheet._rules.rule import Defect, rule
from callsheet._rules.wording import place, sent
from callsheet._text import brief

_WORD = re.compile(r"[^\W\d]{2,}")
"""Digits are left out, since a message may bear its time."""


class Repeat(NamedTuple):
    message: Message
    turn: Turn
    copies: list[Entry]


@rule("broken", on="history", only_in_fuzzers=True)
def lost_message(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """After a fault, the user's next message doesn't reach the model.

    The chat seems alive, but has stopped listening. The usual causes are a "busy" flag that only a clean ending
    clears, an app that resumes the failed message in place of the new one, and a `previous_response_id` that stays
    though the server has forgotten it.

    Not reported: a message that the app keeps from the model when nothing has failed, too. Only a
    [conversation](fuzzing-conversations.md) shows this.
    """
    observed = history.observed
    if not observed.spoilt_messages:
        return
    first_spoilt = observed.spoilt_messages[0]
    for message in undelivered_messages(history):
        if message.number < first_spoilt.number or message.text in observed.habits.kept_messages:
            continue
        turns = turns_of(message, history)
        if not turns:
            evidence = "the app sent no request for it"
        elif turns[-1].response:
            evidence = sent(turns[-1])
        else:
            evidence = f"turn {turns[-1].number}  the API refused the app's last request for it"
        yield Defect(
            what=f"message {message.number} never reaches the model, after a fault in message {first_spoilt.number}",
            evidence=[evidence],
            fix="however a message ends, leave the chat ready for the next: clear its flags in `finally`, drop an id "
            "that the server has forgotten, and always send the new text.",
            turn=turns[-1] if turns else None,
        )


@rule("broken", on="history", only_in_fuzzers=True)
def repeated_message(history: RawHistory, ended: bool) -> Iterator[Defect]:
    """After a fault, one of the user's messages stands in two `user` items.

    The model reads the request twice, and may carry it out twice. The usual cause is a retry around the code that adds
    the message to the history, or posts it to a conversation.

    Not reported: a note that quotes the message, and an app that repeats the user's words when nothing has failed,
    too. Only a [conversation](fuzzing-conversations.md) shows this.
    """
    observed = history.observed
    if not observed.spoilt_messages or observed.habits.repeats_messages:
        return
    for message, turn, copies in repeats_in(history):
        if turn.exchange >= observed.spoilt_messages[0].began:
            yield Defect(
                what=f"turn {turn.number} holds the user's message {message.number} more than once, after a fault",
                evidence=[f"{place(copy)}  {brief(_text_of(copy))}" for copy in copies[:3]],
                fix="add the user's message once, before the retry, and try only the request again.",
                cause=message.number,
                turn=turn,
            )


def undelivered_messages(history: RawHistory) -> Iterator[Message]:
    """Those that no fault hit, and that no turn of the loop which the API accepted holds as the user's."""
    observed = history.observed
    for message in observed.messages:
        text = (message.text or "").strip()
        if not text or message.ended is None or message in observed.spoilt_messages:
            continue
        turns = turns_of(message, history)
        turns = list(filter(_is_of_the_loop, turns)) or turns
        if not any(turn.response and _copies_of(text, turn) for turn in turns):
            yield message


def repeats_in(history: RawHistory) -> Iterator[Repeat]:
    """For each message, the first turn that holds its text more often than the user had said it."""
    messages = [message for message in history.observed.messages if message.text and message.text.strip()]
    with_new_words = [turn for turn in history.ledger.turns if turn.conversation or any(map(is_question, turn.new))]
    for message in messages:
        text = (message.text or "").strip()
        for turn in with_new_words:
            times_said = sum(each.began <= turn.exchange and text in (each.text or "") for each in messages)
            copies = _copies_of(text, turn) if message.began <= turn.exchange else []
            if len(copies) > times_said:
                copies = _without_quotations(copies, messages)
            if len(copies) > times_said:
                yield Repeat(message, turn, copies)
                break


def _without_quotations(copies: list[Entry], messages: list[Message]) -> list[Entry]:
    """A note such as "The user stopped: ..." has words that the app doesn't put around each message."""
    texts = sorted({(message.text or "").strip() for message in messages}, key=len, reverse=True)
    said = re.compile("|".join(map(_pattern_for, texts)))
    frames = [set(_WORD.findall(said.sub(" ", _text_of(copy)))) for copy in copies]
    plainest = min(frames, key=len)
    return [copy for copy, frame in zip(copies, frames, strict=True) if frame == plainest]


def turns_of(message: Message, history: RawHistory) -> list[Turn]:
    """An app may answer in the background, so they run until the next message begins."""
    later = history.observed.messages[message.number :]
    end = later[0].began if later else len(history.exchanges)
    return [turn for turn in history.ledger.turns if message.began <= turn.exchange < end]


def _is_of_the_loop(turn: Turn) -> bool:
    """A guardrail or a title may get the words that the agent never does."""
    return bool(turn.fields.get("tools") or turn.follows or turn.conversation)


def _copies_of(text: str, turn: Turn) -> list[Entry]:
    """An app may add to a message, or join it to another."""
    pattern = re.compile(_pattern_for(text))
    return [entry for entry in filter(is_question, turn.context.entries()) if pattern.search(_text_of(entry))]


def _pattern_for(text: str) -> str:
    """So that "ok" is not found in "broke". Other scripts may have no spaces between their words."""
    opening = "(?<![A-Za-z0-9])" if text[:1].isalnum() else ""
    closing = "(?![A-Za-z0-9])" if text[-1:].isalnum() else ""
    return opening + re.escape(text) + closing


def _text_of(entry: Entry) -> str:
    return content_as_text(entry.item.get("content"))

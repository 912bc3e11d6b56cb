"""Which request comes before which, in a line of conversation.

A run mixes conversations, side requests and sub-agents, so the request before is seldom just the last one. It is the
one whose response this request carries last: by `previous_response_id`, by an id, or as an assistant message's text.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from callsheet._ledger import Entry, Ledger, Response, Turn
from callsheet._rules.loop.prompts import as_read, content_as_text, differ, is_answer, is_question

# These keep the work for each turn constant. Past them, a turn is taken to follow nothing.
_MOST_ITEMS_SEARCHED = 64
_MOST_EQUAL_ANSWERS = 8

_UNMISTAKABLE_LENGTH = 40
"""An answer with this many characters is not in an app's history by chance."""


class Succession(NamedTuple):
    """Two requests that follow each other in one line of conversation."""

    before: Turn
    turn: Turn
    resent: Entry
    """The part of `turn`'s context that stands where `before`'s did. It is that very entry, if nothing was changed."""


class Rewrite(NamedTuple):
    """Two contexts, each from the first item that reads differently. Reasoning is left out: the API drops it too."""

    old: list[Entry]
    new: list[Entry]


def successions_of(ledger: Ledger) -> Iterator[Succession]:
    """A succession for each turn that is known to follow another."""
    answers = _Answers(ledger)
    for turn in ledger.turns[1:]:
        succession = _succession_to(turn, answers)
        if succession:
            yield succession


def rewrite_of(old: Entry, new: Entry) -> Rewrite | None:
    """How the context `new` departs from `old`. None if it only extends it, or if the history can't tell."""
    if old is new:
        return None
    old_entries, new_entries = _after_fork(old, new)
    if any(entry.gap is entry for entry in (*old_entries, *new_entries)):
        return None
    old_entries = [entry for entry in old_entries if entry.item and entry.role != "reasoning"]
    new_entries = [entry for entry in new_entries if entry.item and entry.role != "reasoning"]
    if any(entry.role == "reference" for entry in (*old_entries, *new_entries)):
        return None

    same = 0
    while same < min(len(old_entries), len(new_entries)) and _read_alike(old_entries[same], new_entries[same]):
        same += 1
    if same == len(old_entries):
        return None
    return Rewrite(old_entries[same:], new_entries[same:])


def last_question(context: Entry) -> Entry | None:
    """The user's last message, if it is near the end."""
    return next(filter(is_question, _latest_first(context)), None)


def has_failed(turn: Turn) -> bool:
    """Whether the app got an error, or less than a whole response."""
    if turn.reply and turn.reply.error:
        return True
    return turn.response is None or turn.response.status != "completed"


def _after_fork(old: Entry, new: Entry) -> tuple[list[Entry], list[Entry]]:
    """The entries of each context that the other doesn't share, oldest first."""
    only_old: list[Entry] = []
    only_new: list[Entry] = []
    left: Entry | None = old
    right: Entry | None = new
    while left is not right:
        if left and (not right or left.length >= right.length):
            only_old.append(left)
            left = left.parent
        elif right:
            only_new.append(right)
            right = right.parent
    return only_old[::-1], only_new[::-1]


def _read_alike(old: Entry, new: Entry) -> bool:
    if old.item is new.item:
        return True
    was, now = as_read(old), as_read(new)
    return was.kind == now.kind and not differ(was.text, now.text)


def _latest_first(context: Entry) -> Iterator[Entry]:
    entry = context
    while entry.parent and context.length - entry.length < _MOST_ITEMS_SEARCHED:
        yield entry
        entry = entry.parent


def _succession_to(turn: Turn, answers: "_Answers") -> Succession | None:
    if turn.previous:
        before = turn.previous.turn
        return Succession(before, turn, before.context) if before else None
    for entry in _latest_first(turn.context):
        response = _source_of(entry, turn)
        if not response and is_answer(entry):
            return answers.succession_to(turn, entry)
        if response and response.turn and response.turn.exchange < turn.exchange:
            return Succession(response.turn, turn, _before_items_of(response, entry))
    return None


def _source_of(entry: Entry, turn: Turn) -> Response | None:
    """The response that an entry's id names, where the id can be trusted."""
    if entry.origin:
        return entry.origin.response
    if not entry.issued or entry.issued.id_reused:
        return None
    # An entry that an earlier request sent was traced then, and a mock may have given its id out again since.
    was_traced_now = entry.route == "model" or bool(turn.new and entry.length >= turn.new[0].length)
    return entry.issued.response if was_traced_now else None


def _before_items_of(response: Response, last: Entry) -> Entry:
    """The context before a response's items, and the outputs for them, which end at `last`."""
    asked = response.turn.context if response.turn else None
    entry = last.parent or last
    while entry.parent and entry is not asked and _may_be_from(response, entry):
        entry = entry.parent
    return entry


def _may_be_from(response: Response, entry: Entry) -> bool:
    issued = entry.origin or entry.issued
    if issued and not issued.id_reused:
        return issued.response is response
    if entry.role in ("call", "output"):
        return issued is not None and issued.response is response
    return is_answer(entry) or entry.role != "message"


class _Answers:
    """Finds a response by its text, for apps that send the model's messages back without their ids."""

    def __init__(self, ledger: Ledger) -> None:
        self._turns = ledger.turns
        self._indexed_count = 0
        self._by_text: dict[str, list[Response]] = defaultdict(list)

    def succession_to(self, turn: Turn, answer: Entry) -> Succession | None:
        self._index_up_to(turn)
        text = as_read(answer).text.strip()
        successions = []
        for response in reversed(self._by_text[text][-_MOST_EQUAL_ANSWERS:]):
            assert response.turn
            successions.append(Succession(response.turn, turn, _before_items_of(response, answer)))
        if len(successions) == 1 and len(text) >= _UNMISTAKABLE_LENGTH:
            return successions[0]
        # Several conversations may have had this answer. The app gets the benefit of the doubt.
        return max(filter(_has_same_question, successions), key=_likelihood, default=None)

    def _index_up_to(self, turn: Turn) -> None:
        while self._turns[self._indexed_count] is not turn:
            response = self._turns[self._indexed_count].response
            self._indexed_count += 1
            if not response:
                continue
            messages = [issued.item for issued in response.output if issued.role == "message"]
            texts = [content_as_text(message.get("content")) for message in messages]
            if texts:
                # An app keeps each message, or all of them as one `output_text`.
                for text in {texts[-1].strip(), "".join(texts).strip()}:
                    self._by_text[text].append(response)


def _has_same_question(succession: Succession) -> bool:
    """A short answer alone proves little, since "Done." answers many questions."""
    if succession.before.context is succession.resent:
        return True
    asked, resent = last_question(succession.before.context), last_question(succession.resent)
    return asked is not None and resent is not None and _read_alike(asked, resent)


def _likelihood(succession: Succession) -> tuple[bool, bool]:
    extends = rewrite_of(succession.before.context, succession.resent) is None
    return extends, succession.before.fields == succession.turn.fields

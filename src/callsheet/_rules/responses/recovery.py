"""Whether an app went on after the server refused a `previous_response_id` that it doesn't know."""

from itertools import islice

from callsheet._ledger import Entry, Turn
from callsheet._wire.items import result_of, text_of

# How many refused turns are looked for inside a longer text, newest first. To look for all would be quadratic.
_MOST_QUOTED = 16


def unrecovered(turns: list[Turn], refused: set[Turn]) -> set[Turn]:
    """Those of `refused` whose news no later turn brings to the model in another way."""
    waiting: dict[str, list[Turn]] = {}
    for turn in turns:
        if turn in refused:
            waiting.setdefault(_news_of(turn), []).append(turn)
        elif waiting and turn.response and not turn.why_no_previous:
            _strike_off(waiting, turn.new or turn.context.entries(turn.inherited.length))
    return {turn for alike in waiting.values() for turn in alike}


def _news_of(turn: Turn) -> str:
    """The last thing that the user or a tool says in a request's input. Any turn carries on an input with neither."""
    for entry in reversed(turn.context.entries(turn.inherited.length)):
        if entry.role == "output" or entry.item.get("role") == "user":
            return _words_of(entry)
    return ""


def _words_of(entry: Entry) -> str:
    """An app with no history to resend may rebuild one, so only the words count, and not the kind of item."""
    if entry.role == "output":
        return text_of(result_of(entry.item)) or entry.key or ""
    return text_of(entry.item.get("content"))


def _strike_off(waiting: dict[str, list[Turn]], sent: list[Entry]) -> None:
    texts = [_words_of(entry) for entry in sent]
    for text in texts:
        waiting.pop(text, None)
    transcript = "\n".join(texts)
    for news in list(islice(reversed(waiting), _MOST_QUOTED)):
        if news in transcript:
            del waiting[news]

"""The items that the server holds for each conversation."""

from callsheet._json import Json
from callsheet._ledger.context import Entry, Source
from callsheet._ledger.turn import Issued, Response, Turn


class Conversations:
    def __init__(self, items_by_id: dict[str, Issued], *, omniscient: bool) -> None:
        self._items_by_id = items_by_id
        self._omniscient = omniscient
        self._unseen = Entry(unknown=not omniscient)
        self._contexts: dict[str, Entry] = {}
        self._unsettled: dict[Response, Entry] = {}

    def context(self, name: str) -> Entry:
        return self._contexts.get(name, self._unseen)

    def create(self, name: str) -> None:
        self._contexts[name] = Entry()

    def delete(self, name: str) -> None:
        self._contexts.pop(name, None)

    def add(self, name: str, item: Json) -> Entry:
        self._contexts[name] = entry = self.context(name).then(item, "conversation", self._items_by_id)
        return entry

    def remove(self, name: str, item_id: str) -> None:
        whole = self.context(name)
        gone = whole.with_id(item_id)
        if not gone or not gone.parent:
            # The server gave the id to one of the app's items, and we can't tell which.
            self._contexts[name] = Entry(whole, unknown=True) if self._omniscient else self._unseen
            return
        context = gone.parent
        for entry in whole.entries(gone.length):
            source: Source = "model" if entry.source == "model" else "conversation"
            context = context.then(entry.item, source, self._items_by_id, finished=entry.owed)
        lost_gap = whole.gap and whole.gap.length > gone.length
        self._contexts[name] = Entry(context, unknown=True) if lost_gap else context

    def follow(self, name: str, turn: Turn, response: Response, after: Entry) -> None:
        """Take in the state of a response in a conversation. `after` is its context with its output."""
        if self.context(name) is not self._unsettled.pop(response, turn.inherited):
            return  # The conversation has moved on since the response began.
        if response.status == "completed" and (turn.stores or self._omniscient):
            self._contexts[name] = after
        elif not self._omniscient:
            # The server may or may not have added the turn.
            self._contexts[name] = self._unsettled[response] = Entry(turn.inherited, unknown=True)

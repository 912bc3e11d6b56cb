"""The items that the server holds for each conversation."""

from callsheet._json import Json
from callsheet._ledger.context import empty_context, unknown_context, with_gap, with_item
from callsheet._ledger.records import Entry, Issued, Response, Route, Turn


class Conversations:
    def __init__(self, issued_by_id: dict[str, Issued], *, omniscient: bool) -> None:
        self._issued_by_id = issued_by_id
        self._omniscient = omniscient
        self._contexts: dict[str, Entry] = {}
        # What a conversation holds if the history doesn't show its creation.
        self._unseen = empty_context() if omniscient else unknown_context()
        # The gap that stands in a conversation for each response that may or may not have been added to it.
        self._unsettled: dict[Response, Entry] = {}

    def context(self, conversation: str) -> Entry:
        return self._contexts.get(conversation, self._unseen)

    def create(self, conversation: str) -> None:
        self._contexts[conversation] = empty_context()

    def delete(self, conversation: str) -> None:
        self._contexts.pop(conversation, None)

    def add(self, conversation: str, item: Json) -> Entry:
        entry = with_item(self.context(conversation), item, "conversation", self._issued_by_id)
        self._contexts[conversation] = entry
        return entry

    def remove(self, conversation: str, item_id: str) -> None:
        whole = self.context(conversation)
        removed = whole.with_id(item_id)
        if not removed or not removed.parent:
            # The server gave the id to one of the app's items, and we can't tell which.
            self._contexts[conversation] = with_gap(whole) if self._omniscient else self._unseen
            return

        # Build the context again from just before the item.
        context = removed.parent
        for entry in whole.entries(removed.length):
            route: Route = "model" if entry.route == "model" else "conversation"
            context = with_item(context, entry.item, route, self._issued_by_id, finished=entry.owed)
        if whole.gap and whole.gap.length > removed.length:
            context = with_gap(context)  # A gap may have no item, and then it was not copied.
        self._contexts[conversation] = context

    def follow(self, conversation: str, turn: Turn, response: Response, after: Entry) -> None:
        """Take in the state of a response in a conversation. `after` is its context with its output."""
        expected = self._unsettled.pop(response, turn.inherited)
        if self.context(conversation) is not expected:
            return  # The conversation has moved on since the response began.
        if response.status == "completed" and (turn.stores or self._omniscient):
            self._contexts[conversation] = after
        elif not self._omniscient:
            gap = with_gap(turn.inherited)
            self._contexts[conversation] = gap
            self._unsettled[response] = gap

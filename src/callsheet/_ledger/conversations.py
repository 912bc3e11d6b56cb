"""The items that the server holds for each conversation."""

from typing import Literal

from callsheet._json import Json
from callsheet._ledger.context import empty_context, unknown_context, with_gap, with_item
from callsheet._ledger.records import Entry, Issued, Response, Route, Turn

Kept = Literal["all", "nothing", "likely nothing", "unknown"]
"""What a conversation holds of one turn's input and output."""


class Conversations:
    def __init__(self, issued_by_id: dict[str, Issued], *, omniscient: bool) -> None:
        self._issued_by_id = issued_by_id
        self._omniscient = omniscient
        self._contexts: dict[str, Entry] = {}
        # What a conversation holds if the history doesn't show its creation.
        self._unseen = empty_context() if omniscient else unknown_context()
        # How each response left its conversation, when it was last seen.
        self._left_by: dict[Response, Entry] = {}
        # The gaps that likely hide nothing.
        self._thin_gaps: set[Entry] = set()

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

    def follow(self, conversation: str, turn: Turn, response: Response, kept: Kept, after: Entry) -> None:
        """Take in the state of a response in a conversation. `after` is its context with its output."""
        if self.context(conversation) is not self._left_by.get(response, turn.inherited):
            return  # The conversation has moved on since the response began.
        if kept == "all":
            context = after
        elif kept == "nothing":
            context = turn.inherited
        else:
            context = with_gap(turn.inherited)
            if kept == "likely nothing":
                self._thin_gaps.add(context)
        self._contexts[conversation] = self._left_by[response] = context

    def note_refusal(self, conversation: str | None) -> None:
        """The server refused the next turn, which bears out that it kept nothing of the one before."""
        if conversation is None:
            return
        context = self.context(conversation)
        if context in self._thin_gaps and context.parent:
            self._contexts[conversation] = context.parent

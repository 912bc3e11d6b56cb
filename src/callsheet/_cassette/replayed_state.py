"""What a live server can't know, since the app had it only from a cassette."""

from collections.abc import Iterator
from urllib.parse import unquote

from callsheet._exchange import RawExchange, Request
from callsheet._json import Json, compact, list_at, text_at
from callsheet._wire.endpoints import conversation_of, endpoint_of
from callsheet._wire.items import REDACTED


class ReplayedState:
    def __init__(self) -> None:
        self._has_played = False
        self._unread: list[RawExchange] = []
        self._ids: set[str | None] = set()

    def add(self, played: RawExchange) -> None:
        self._has_played = True
        self._unread.append(played)  # Most replays never ask.

    def needed_by(self, sent: Request, text: str) -> str | None:
        """Names what a live request would need. `text` is its headers and its body."""
        if not self._has_played:
            return None
        if REDACTED in unquote(f"{sent.url} {text}"):
            return "a redacted value in it"
        self._read_ids()
        for what, name in _state_named_by(sent):
            if isinstance(name, str) and name in self._ids:
                return f"its {what} {compact(name):.80}"
        return None

    def _read_ids(self) -> None:
        """Note the ids of the conversations, responses and items that have been played."""
        while self._unread:
            played = self._unread.pop()
            body = played.reply.body
            self._ids.add(conversation_of(played.sent))
            self._ids.update(text_at(issued, "id") for issued in [body, *list_at(body, "output")])


def gaps_in(redacted: Request) -> int:
    """How many secrets it has lost."""
    return unquote(f"{redacted.url} {compact(redacted.body)} {redacted.raw!r}").count(REDACTED)


def _state_named_by(request: Request) -> Iterator[tuple[str, object]]:
    """Each id that the server would have to look up, after the words for what it is."""
    endpoint = endpoint_of(request.url)
    if not endpoint:
        return
    yield "conversation", conversation_of(request)
    if endpoint.kind.startswith("conversation"):
        return
    for name in endpoint.ids:
        yield "response", name
    yield "previous_response_id", text_at(request.fields, "previous_response_id")
    if request.input_list is not None:
        for item in filter(_may_be_reference, request.input_list.to_list()):
            yield "item_reference", item.get("id")


def _may_be_reference(item: Json) -> bool:
    """A reference may leave out its `type`. So may a message, but that has a `role`."""
    if not isinstance(item, dict) or "role" in item:
        return False
    return "type" not in item or item["type"] == "item_reference"

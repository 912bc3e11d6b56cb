"""The simulated server's other endpoints: stored responses, compaction and conversations."""

from collections import Counter
from urllib.parse import parse_qsl, urlsplit

from callsheet._exchange import Reply, Request
from callsheet._json import Json, JsonObject, fingerprint, list_at, text_at
from callsheet._ledger import Ledger
from callsheet._simulator.ids import Ids
from callsheet._simulator.responses import CREATED_AT
from callsheet._simulator.stored import StoredResponses
from callsheet._simulator.streams import events_of
from callsheet._simulator.tokens import estimated_tokens, usage
from callsheet._wire.api_errors import ApiError
from callsheet._wire.bodies import JSON_HEADERS, STREAM_HEADERS
from callsheet._wire.endpoints import Endpoint
from callsheet._wire.items import classify
from callsheet._wire.kinds import KINDS
from callsheet._wire.kinds.base import encrypted

_PAGE = 20
_ID_PREFIXES = {"function_call_output": "fco"} | {name: kind.id_prefix for name, kind in KINDS.items()}


def json_reply(body: JsonObject) -> Reply:
    return Reply(200, JSON_HEADERS, body)


def refused(error: ApiError) -> Reply:
    return Reply(error.status, JSON_HEADERS, error.body())


def _not_found(kind: str, name: str) -> Reply:
    return refused(ApiError(f"{kind} with id '{name}' not found.", param=None, status=404))


class Endpoints:
    def __init__(self, ledger: Ledger, ids: Ids, stored: StoredResponses) -> None:
        self._ledger = ledger
        self._ids = ids
        self._stored = stored
        self._metadata: dict[str, Json] = {}
        self._item_ids: dict[tuple[str, str, int], str] = {}
        """Ids made for items that came with none: by owner, by content, and by which of the equal items it is."""
        self._deleted: set[str] = set()

    def reply(self, endpoint: Endpoint, sent: Request, size: int) -> Reply:
        """`size` is that of the request's body, in bytes."""
        tokens = estimated_tokens(size)
        query = dict(parse_qsl(urlsplit(sent.url).query))
        if endpoint.kind == "input_tokens":
            return json_reply({"object": "response.input_tokens", "input_tokens": tokens})
        if endpoint.kind == "compact":
            return self._compact(sent, tokens)
        if endpoint.kind.startswith("conversation"):
            return self._conversation(endpoint, sent, query)
        return self._response(endpoint, sent.method, query)

    def _response(self, endpoint: Endpoint, method: str, query: dict[str, str]) -> Reply:
        [name] = endpoint.ids
        known = self._ledger.response(name)
        if not known or not known.turn or self._stored.has_expired(name):
            return _not_found("Response", name)
        if endpoint.kind == "input_items":
            return _page(self._listed(name, known.turn.context.items()), query)
        if method == "DELETE":
            return json_reply({"id": name, "object": "response.deleted", "deleted": True})
        if (endpoint.kind == "cancel" and not known.is_final) or self._ledger.was_hung_up_on(known):
            self._stored.cancel(name)
        if query.get("stream") != "true":
            return json_reply(self._stored.poll(name))
        body = self._stored.awaited(name)
        if body["status"] == "cancelled":
            return json_reply(body)
        events = events_of(body)
        if body["status"] == "in_progress":
            events = events[:-1]  # It is stuck, so no event ends it.
        first = int(query.get("starting_after", -1)) + 1
        return Reply(200, STREAM_HEADERS, body, events[first:])

    def _compact(self, sent: Request, tokens: int) -> Reply:
        name = self._ids.new("resp")
        item_id = self._ids.new("cmp")
        asked = [item for item in self._ledger.preview(sent).context.items() if item.get("role") == "user"]
        summary = {"id": item_id, "type": "compaction", "encrypted_content": encrypted(item_id, "last")}
        output = [*self._listed(name, asked), summary]
        body = {"id": name, "object": "response.compaction", "created_at": CREATED_AT, "output": output}
        return json_reply(body | {"usage": usage(tokens, [summary])})

    def _conversation(self, endpoint: Endpoint, sent: Request, query: dict[str, str]) -> Reply:
        name = endpoint.ids[0] if endpoint.ids else self._ids.new("conv")
        if endpoint.kind == "conversation_items":
            return self._conversation_items(name, sent, query)
        if endpoint.kind == "conversation_item":
            return self._conversation_item(name, endpoint.ids[1], sent.method)
        if sent.method == "DELETE":
            return json_reply({"id": name, "object": "conversation.deleted", "deleted": True})
        if isinstance(sent.fields, dict):
            self._metadata[name] = sent.fields.get("metadata")
        return self._conversation_object(name)

    def _conversation_items(self, name: str, sent: Request, query: dict[str, str]) -> Reply:
        items = self._ledger.conversation(name)
        listed = self._listed(name, items)
        if sent.method != "POST":
            return _page(listed, query)
        # The new items are listed after the old ones, so that they get the ids that they will have from now on.
        with_new = self._listed(name, [*items, *list_at(sent.fields, "items")])
        added = with_new[len(listed) :]
        return _page(added, {"order": "asc", "limit": str(len(added))})

    def _conversation_item(self, name: str, item_id: str, method: str) -> Reply:
        listed = self._listed(name, self._ledger.conversation(name))
        item = next((item for item in listed if item["id"] == item_id), None)
        if item is None:
            return _not_found("Item", item_id)
        if method == "GET":
            return json_reply(item)
        self._deleted.add(item_id)  # The ledger can't know which of the app's items had this id.
        return self._conversation_object(name)

    def _conversation_object(self, name: str) -> Reply:
        metadata = self._metadata.get(name) or {}
        return json_reply({"id": name, "object": "conversation", "created_at": CREATED_AT, "metadata": metadata})

    def _listed(self, owner: str, items: list[Json]) -> list[JsonObject]:
        """The items of a response or a conversation, as the server lists them."""
        listed = []
        repeats: Counter[str] = Counter()
        for item in items:
            if not isinstance(item, dict):
                continue
            kind = classify(item)[0]
            content = fingerprint(item)
            repeats[content] += 1
            item_id = text_at(item, "id")
            if not item_id:
                item_id = self._made_id(kind, (owner, content, repeats[content]))
            if item_id not in self._deleted:
                listed.append(_in_full(item, item_id, kind))
        return listed

    def _made_id(self, kind: str, place: tuple[str, str, int]) -> str:
        if place not in self._item_ids:
            self._item_ids[place] = self._ids.new(_ID_PREFIXES.get(kind, "item"))
        return self._item_ids[place]


def _in_full(item: JsonObject, item_id: str, kind: str) -> JsonObject:
    """An item with all that the app may leave out: an id, a type, a status, and a message's content in parts."""
    full = item | {"id": item_id, "type": kind}
    if kind not in KINDS or KINDS[kind].has_status:
        full = {"status": "completed"} | full
    text = text_at(item, "content")
    if kind == "message" and text is not None:
        if item.get("role") == "assistant":
            full["content"] = [{"type": "output_text", "annotations": [], "logprobs": [], "text": text}]
        else:
            full["content"] = [{"type": "input_text", "text": text}]
    return full


def _page(items: list[JsonObject], query: dict[str, str]) -> Reply:
    if query.get("order") != "asc":
        items = items[::-1]
    ids = [item["id"] for item in items]
    start = 0
    if query.get("after") in ids:
        start = ids.index(query["after"]) + 1
    stop = start + int(query.get("limit", _PAGE))
    data = items[start:stop]
    return json_reply(
        {
            "object": "list",
            "data": data,
            "first_id": data[0]["id"] if data else None,
            "last_id": data[-1]["id"] if data else None,
            "has_more": stop < len(items),
        }
    )

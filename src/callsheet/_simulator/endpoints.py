"""The simulated server's other endpoints: stored responses, compaction and conversations."""

from collections import Counter
from urllib.parse import parse_qsl, urlsplit

from callsheet._exchange import Reply, Request
from callsheet._json import Json, JsonObject, fingerprint
from callsheet._ledger import Ledger
from callsheet._simulator.responses import CREATED_AT, Ids, encrypted, unfinished, usage
from callsheet._simulator.streams import events_of
from callsheet._wire.api_errors import ApiError
from callsheet._wire.bodies import JSON_HEADERS, STREAM_HEADERS
from callsheet._wire.endpoints import Endpoint
from callsheet._wire.items import classify, list_at, text_at

_PAGE = 20
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "function_call_output": "fco", "reasoning": "rs"}


def json_reply(body: JsonObject) -> Reply:
    return Reply(200, JSON_HEADERS, body)


def refused(error: ApiError) -> Reply:
    return Reply(error.status, JSON_HEADERS, error.body())


def _not_found(kind: str, name: str) -> Reply:
    return refused(ApiError(f"{kind} with id '{name}' not found.", param=None, status=404))


class Storage:
    def __init__(self, ledger: Ledger, ids: Ids) -> None:
        self._ledger, self._ids = ledger, ids
        self._finished: dict[str, JsonObject] = {}
        self._metadata: dict[str, Json] = {}
        self._item_ids: dict[tuple[str, str, int], str] = {}
        self._deleted: set[str] = set()

    def keep(self, body: JsonObject) -> None:
        """A response as it will be once finished, which the ledger learns only when the app does."""
        self._finished[body["id"]] = body

    def reply(self, endpoint: Endpoint, sent: Request, tokens: int) -> Reply:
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
        stored = self._ledger.response(name)
        if not stored or not stored.turn:
            return _not_found("Response", name)
        if endpoint.kind == "input_items":
            return _page(self._listed(name, stored.turn.input_items()), query)
        if method == "DELETE":
            return json_reply({"id": name, "object": "response.deleted", "deleted": True})
        if endpoint.kind == "cancel" and not stored.is_final:
            self.keep(unfinished(self._finished[name], "cancelled"))
        body = self._finished[name]
        if query.get("stream") == "true" and body["status"] != "cancelled":
            return Reply(200, STREAM_HEADERS, body, events_of(body)[int(query.get("starting_after", -1)) + 1 :])
        return json_reply(body)

    def _compact(self, sent: Request, tokens: int) -> Reply:
        name, item_id = self._ids.new("resp"), self._ids.new("cmp")
        asked = [item for item in self._ledger.preview(sent).context.items() if item.get("role") == "user"]
        summary = {"id": item_id, "type": "compaction", "encrypted_content": encrypted(item_id, "last")}
        output = [*self._listed(name, asked), summary]
        body = {"id": name, "object": "response.compaction", "created_at": CREATED_AT, "output": output}
        return json_reply(body | {"usage": usage(tokens, [summary])})

    def _conversation(self, endpoint: Endpoint, sent: Request, query: dict[str, str]) -> Reply:
        name = endpoint.ids[0] if endpoint.ids else self._ids.new("conv")
        items = self._ledger.conversation(name)
        if endpoint.kind == "conversation_items":
            if sent.method == "POST":
                before = len(self._listed(name, items))
                added = self._listed(name, [*items, *list_at(sent.fields, "items")])[before:]
                return _page(added, {"order": "asc", "limit": str(len(added))})
            return _page(self._listed(name, items), query)
        if endpoint.kind == "conversation_item":
            found = next((item for item in self._listed(name, items) if item["id"] == endpoint.ids[1]), None)
            if not found or sent.method == "GET":
                return json_reply(found) if found else _not_found("Item", endpoint.ids[1])
            self._deleted.add(found["id"])  # The ledger can't know which of the app's items had this id.
        elif sent.method == "DELETE":
            return json_reply({"id": name, "object": "conversation.deleted", "deleted": True})
        elif isinstance(sent.fields, dict):
            self._metadata[name] = sent.fields.get("metadata")
        metadata = self._metadata.get(name) or {}
        return json_reply({"id": name, "object": "conversation", "created_at": CREATED_AT, "metadata": metadata})

    def _listed(self, owner: str, items: list[Json]) -> list[JsonObject]:
        """Items as the server lists them: each with an id and a type, and a message's content in parts."""
        listed, repeats = [], Counter[str]()
        for item in (item for item in items if isinstance(item, dict)):
            kind, spelling = classify(item)[0], fingerprint(item)
            repeats[spelling] += 1
            place = (owner, spelling, repeats[spelling])
            if not (item_id := text_at(item, "id") or self._item_ids.get(place)):
                item_id = self._item_ids[place] = self._ids.new(_ID_PREFIXES.get(kind, "item"))
            item = {**({} if kind == "reasoning" else {"status": "completed"}), **item, "id": item_id, "type": kind}
            if kind == "message" and (text := text_at(item, "content")) is not None:
                from_model = {"type": "output_text", "annotations": [], "logprobs": []}
                item["content"] = [
                    (from_model if item.get("role") == "assistant" else {"type": "input_text"}) | {"text": text}
                ]
            listed.append(item)
        return [item for item in listed if item["id"] not in self._deleted]


def _page(items: list[JsonObject], query: dict[str, str]) -> Reply:
    items = items if query.get("order") == "asc" else items[::-1]
    start = next((index + 1 for index, item in enumerate(items) if item["id"] == query.get("after")), 0)
    stop = start + int(query.get("limit", _PAGE))
    data = items[start:stop]
    ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {"first_id": None, "last_id": None}
    return json_reply({"object": "list", "data": data, **ends, "has_more": stop < len(items)})

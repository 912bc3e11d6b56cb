"""Response bodies as the API writes them."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import count

from callsheet._json import Json, JsonObject, compact
from callsheet._ledger import Entry
from callsheet._rules.tools.schema_walk import mapping_at
from callsheet._rules.tools.strict import is_strict
from callsheet._simulator.offer import Offer
from callsheet._simulator.script import Call, Part, Reasoning, Refusal, Truncated, whole
from callsheet._wire.items import list_at, text_at

CREATED_AT = 1_767_225_600  # 2026-01-01T00:00:00Z

_ECHOED: JsonObject = {
    "background": False,
    "frequency_penalty": 0.0,
    "instructions": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": {},
    "model": "simulated",
    "parallel_tool_calls": True,
    "presence_penalty": 0.0,
    "previous_response_id": None,
    "prompt_cache_key": None,
    "prompt_cache_retention": None,
    "safety_identifier": None,
    "service_tier": "default",
    "store": True,
    "temperature": 1.0,
    "tool_choice": "auto",
    "top_logprobs": 0,
    "top_p": 1.0,
    "truncation": "disabled",
    "user": None,
}
"""The request's fields that a response repeats, each with its default."""


class Ids:
    def __init__(self) -> None:
        self._numbers = count(1)

    def new(self, prefix: str, context: Entry | None = None) -> str:
        """One that `context` doesn't hold: it may have items from an earlier simulation."""
        while True:
            made = f"{prefix}_sim{next(self._numbers):04}"
            is_taken = context is not None and (context.with_id(made) or context.latest(made))
            if not is_taken:
                return made


def encrypted(item_id: str, moment: str) -> str:
    """An item's `encrypted_content`. As on the real API, it differs from one moment of a stream to the next."""
    return "gAAAAAB" + sha256(item_id.encode()).hexdigest() + sha256(moment.encode()).hexdigest()[:8]


def estimated_tokens(characters: int) -> int:
    return characters // 4 + 1


def usage(input_tokens: int, output: list[JsonObject]) -> JsonObject:
    output_tokens = estimated_tokens(len(compact(output)))
    reasoning_items = [item for item in output if item.get("type") == "reasoning"]
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cache_write_tokens": 0, "cached_tokens": 0},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 16 * len(reasoning_items)},
        "total_tokens": input_tokens + output_tokens,
    }


def response(
    parts: Iterable[Part], offer: Offer, context: Entry, ids: Ids, *, input_tokens: int, conversation: str | None
) -> JsonObject:
    response_id = ids.new("resp")
    output = []
    cut = False
    for part in parts:
        cut = isinstance(part, Truncated)
        output.append(_item(whole(part), offer, context, ids, cut=cut))
        if cut:
            break
    fields = offer.fields
    body: JsonObject = {
        "id": response_id,
        "object": "response",
        "created_at": CREATED_AT,
        "status": "completed",
        "completed_at": CREATED_AT,
        "error": None,
        "incomplete_details": None,
        **_echoed_fields(fields),
        "output": output,
        "reasoning": {"effort": None, "summary": None, **mapping_at(fields, "reasoning")},
        "text": {"format": {"type": "text"}, "verbosity": "medium", **mapping_at(fields, "text")},
        "tools": [_echoed_tool(tool) for tool in list_at(fields, "tools")],
        "usage": usage(input_tokens, output),
    }
    if cut:
        body |= {"status": "incomplete", "completed_at": None, "incomplete_details": {"reason": "max_output_tokens"}}
    if conversation:
        body["conversation"] = {"id": conversation}
    return body


def unfinished(body: JsonObject, status: str) -> JsonObject:
    return body | {"status": status, "completed_at": None, "incomplete_details": None, "output": [], "usage": None}


def _echoed_fields(fields: JsonObject) -> JsonObject:
    given = {key: fields[key] for key in _ECHOED if fields.get(key) is not None}
    return _ECHOED | given


def _echoed_tool(tool: Json) -> Json:
    if text_at(tool, "type") != "function":
        return tool
    return {"description": None, "parameters": None, **tool, "strict": is_strict(tool)}


def _item(part: str | Call | Reasoning | Refusal, offer: Offer, context: Entry, ids: Ids, *, cut: bool) -> JsonObject:
    if isinstance(part, Reasoning):
        return _reasoning_item(ids.new("rs", context), offer, cut=cut)
    if isinstance(part, Call):
        return _call_item(part, offer, context, ids, cut=cut)
    return _message_item(ids.new("msg", context), part, cut=cut)


def _reasoning_item(item_id: str, offer: Offer, *, cut: bool) -> JsonObject:
    summary = []
    if text_at(offer.fields.get("reasoning"), "summary") and not cut:
        summary.append({"type": "summary_text", "text": "Deciding what to do next."})
    sealed = encrypted(item_id, "last")
    return {"id": item_id, "type": "reasoning", "content": [], "encrypted_content": sealed, "summary": summary}


def _call_item(call: Call, offer: Offer, context: Entry, ids: Ids, *, cut: bool) -> JsonObject:
    tool = offer.tool_for(call)  # A script may call a tool that doesn't exist.
    if tool is not None and tool.is_custom:
        id_prefix, kind, payload_key = "ctc", "custom_tool_call", "input"
    else:
        id_prefix, kind, payload_key = "fc", "function_call", "arguments"
    item: JsonObject = {
        "id": ids.new(id_prefix, context),
        "type": kind,
        "status": _status(cut=cut),
        payload_key: _as_sent(call.text(), cut=cut),
        "call_id": ids.new("call", context),
        "name": call.name,
    }
    namespace = call.namespace if tool is None else tool.namespace
    if namespace:
        item["namespace"] = namespace
    if tool is not None and tool.definition.get("async"):
        item["async"] = True
    return item


def _message_item(item_id: str, part: str | Refusal, *, cut: bool) -> JsonObject:
    content: JsonObject
    if isinstance(part, Refusal):
        content = {"type": "refusal", "refusal": _as_sent(part.text, cut=cut)}
    else:
        content = {"type": "output_text", "annotations": [], "logprobs": [], "text": _as_sent(part, cut=cut)}
    return {"id": item_id, "type": "message", "status": _status(cut=cut), "content": [content], "role": "assistant"}


def _status(*, cut: bool) -> str:
    return "incomplete" if cut else "completed"


def _as_sent(text: str, *, cut: bool) -> str:
    return text[: len(text) // 2] if cut else text

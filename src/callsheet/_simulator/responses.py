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
            if not context or not (context.with_id(made) or context.latest(made)):
                return made


def encrypted(item_id: str, moment: str) -> str:
    """As on the real API, it differs between a stream's events."""
    return "gAAAAAB" + sha256(item_id.encode()).hexdigest() + sha256(moment.encode()).hexdigest()[:8]


def estimated_tokens(characters: int) -> int:
    return characters // 4 + 1


def usage(input_tokens: int, output: list[JsonObject]) -> JsonObject:
    output_tokens = estimated_tokens(len(compact(output)))
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cache_write_tokens": 0, "cached_tokens": 0},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 16 * sum(item.get("type") == "reasoning" for item in output)},
        "total_tokens": input_tokens + output_tokens,
    }


def response(
    parts: Iterable[Part], offer: Offer, context: Entry, ids: Ids, input_tokens: int, conversation: str | None
) -> JsonObject:
    response_id, output, cut = ids.new("resp"), [], False
    for part in parts:
        cut = isinstance(part, Truncated)
        output.append(_item(whole(part), offer, context, ids, cut=cut))
        if cut:
            break
    fields = offer.fields
    body = {
        "id": response_id,
        "object": "response",
        "created_at": CREATED_AT,
        "status": "incomplete" if cut else "completed",
        "completed_at": None if cut else CREATED_AT,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        **{key: default if fields.get(key) is None else fields[key] for key, default in _ECHOED.items()},
        "output": output,
        "reasoning": {"effort": None, "summary": None, **mapping_at(fields, "reasoning")},
        "text": {"format": {"type": "text"}, "verbosity": "medium", **mapping_at(fields, "text")},
        "tools": [_echoed_tool(tool) for tool in list_at(fields, "tools")],
        "usage": usage(input_tokens, output),
    }
    if conversation:
        body["conversation"] = {"id": conversation}
    return body


def unfinished(body: JsonObject, status: str) -> JsonObject:
    return body | {"status": status, "completed_at": None, "incomplete_details": None, "output": [], "usage": None}


def _echoed_tool(tool: Json) -> Json:
    if text_at(tool, "type") != "function":
        return tool
    return {"description": None, "parameters": None, **tool, "strict": is_strict(tool)}


def _item(part: str | Call | Reasoning | Refusal, offer: Offer, context: Entry, ids: Ids, *, cut: bool) -> JsonObject:
    def shown(text: str) -> str:
        return text[: len(text) // 2] if cut else text

    status = "incomplete" if cut else "completed"
    if isinstance(part, Reasoning):
        item_id = ids.new("rs", context)
        wants_summary = text_at(offer.fields.get("reasoning"), "summary") and not cut
        summary = [{"type": "summary_text", "text": "Deciding what to do next."}] if wants_summary else []
        sealed = encrypted(item_id, "last")
        return {"id": item_id, "type": "reasoning", "content": [], "encrypted_content": sealed, "summary": summary}
    if isinstance(part, Call):
        tool = offer.tool_for(part)
        custom = tool and tool.is_custom
        namespace = tool.namespace if tool else part.namespace
        return {
            "id": ids.new("ctc" if custom else "fc", context),
            "type": "custom_tool_call" if custom else "function_call",
            "status": status,
            "input" if custom else "arguments": shown(part.text()),
            "call_id": ids.new("call", context),
            "name": part.name,
            **({"namespace": namespace} if namespace else {}),
            **({"async": True} if tool and tool.definition.get("async") else {}),
        }
    content: JsonObject
    if isinstance(part, Refusal):
        content = {"type": "refusal", "refusal": shown(part.text)}
    else:
        content = {"type": "output_text", "annotations": [], "logprobs": [], "text": shown(part)}
    item_id = ids.new("msg", context)
    return {"id": item_id, "type": "message", "status": status, "content": [content], "role": "assistant"}

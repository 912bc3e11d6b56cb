"""Response bodies as the API writes them."""

from callsheet._json import Json, JsonObject, object_at, text_at
from callsheet._rules.tools.strict import is_strict
from callsheet._simulator.tokens import usage
from callsheet._simulator.tools import served_parameters
from callsheet._wire.kinds import KINDS, CallKind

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

_NO_IMAGES = {
    "input_tokens": 0,
    "input_tokens_details": {"image_tokens": 0, "text_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"image_tokens": 0, "text_tokens": 0},
    "total_tokens": 0,
}


def response(
    response_id: str,
    fields: JsonObject,
    output: list[JsonObject],
    *,
    echoed_tools: list[Json],
    input_tokens: int,
    conversation: str | None,
) -> JsonObject:
    """One that has completed. `fields` are the request's."""
    searches = sum(item["type"] == "web_search_call" for item in output)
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
        "reasoning": {"effort": None, "summary": None, **object_at(fields, "reasoning")},
        "text": {"format": {"type": "text"}, "verbosity": "medium", **object_at(fields, "text")},
        "tool_usage": {"image_gen": _NO_IMAGES, "web_search": {"num_requests": searches}},
        "tools": echoed_tools,
        "usage": usage(input_tokens, output),
    }
    if conversation:
        body["conversation"] = {"id": conversation}
    return body


def incomplete(body: JsonObject) -> JsonObject:
    return body | {"status": "incomplete", "completed_at": None, "incomplete_details": {"reason": "max_output_tokens"}}


def failed(body: JsonObject, code: str | None, message: str) -> JsonObject:
    """Its last item was under way."""
    output = list(body["output"])
    if output and "status" in output[-1]:
        kind = KINDS.get(output[-1]["type"])
        is_spoken = output[-1]["type"] == "message" or (isinstance(kind, CallKind) and not kind.is_built_in)
        output[-1] = output[-1] | {"status": "incomplete" if is_spoken else "in_progress"}
    return unfinished(body, "failed") | {"output": output, "error": {"code": code, "message": message}}


def unfinished(body: JsonObject, status: str) -> JsonObject:
    nothing_yet: JsonObject = {"completed_at": None, "error": None, "incomplete_details": None, "usage": None}
    return body | nothing_yet | {"status": status, "output": []}


def _echoed_fields(fields: JsonObject) -> JsonObject:
    given = {key: value for key, value in fields.items() if key in _ECHOED and value is not None}
    return _ECHOED | given


def echoed_tool(tool: Json) -> Json:
    if text_at(tool, "type") != "function":
        return tool
    return {"description": None, **tool, "parameters": served_parameters(tool), "strict": is_strict(tool)}

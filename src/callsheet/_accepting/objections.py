"""Why a recorded reply can't belong to an edited request. Only what the edit changed is held against it."""

from collections.abc import Iterator

from callsheet._errors import UnsupportedSchema
from callsheet._exchange import RawExchange
from callsheet._json import Json, JsonObject, compact, list_at, object_at, parse_or, text_at
from callsheet._ledger import Issued, Response, Turn
from callsheet._text import brief
from callsheet._wire.items import REDACTED, name_of
from callsheet._wire.tools import Tool

_NOT_JSON = object()


def objection_to(recorded: RawExchange, then: Turn | None, now: Turn | None) -> str | None:
    """The turns are None for a request that asks for no response, such as one to compact."""
    reply = recorded.reply
    response = then.response if then else None
    if reply.status is None or reply.status >= 400 or reply.error or (response and response.status == "failed"):
        what = reply.error or (f"HTTP {reply.status}" if reply.status != 200 else "a failed response")
        return f"the recorded reply is an error ({brief(what)}), which may have been for the old request alone"
    if then is None or now is None:
        return None
    if (then.fields.get("generate") is False) != (now.fields.get("generate") is False):
        return "`generate` has changed, and a warm-up has no output"
    for name in ("stream", "background") if recorded.sent.connection is None else ():
        if bool(then.fields.get(name)) != bool(now.fields.get(name)):
            return f"`{name}` has changed, and the recorded reply has the old form"
    if response is None:
        return None
    for objections in (_to_tools, _to_choice, _to_answer):
        if objection := next(objections(response, then, now), None):
            return objection
    return None


def _to_tools(response: Response, then: Turn, now: Turn) -> Iterator[str]:
    old_tools, new_tools = then.tools(), now.tools()
    for issued in response.output:
        old, new = _tool_of(issued.item, old_tools), _tool_of(issued.item, new_tools)
        if old is None:
            continue  # It is no use of a tool, or the tool is in a stored prompt.
        name = brief(name_of(issued.item))
        if new is not None and new.namespace != old.namespace:
            yield f"the recorded reply uses {name}, which is now in another namespace"
        elif new is None:
            namesake = next((tool for tool in new_tools if old.name and tool.identity[1:] == old.identity[1:]), None)
            fate = f"is now a {brief(namesake.type)} tool" if namesake else "is no longer offered"
            yield f"the recorded reply uses {name}, which {fate}"
        elif old.type == "function" and issued.item.get("status") != "incomplete":
            schemas = (tool.definition.get("parameters") for tool in (old, new))
            if keyword := _broken_keyword(text_at(issued.item, "arguments") or "", *schemas):
                yield f"the recorded arguments for {name} break `{keyword}` in its new schema"


def _tool_of(item: JsonObject, tools: list[Tool]) -> Tool | None:
    """The tool whose use an item is."""
    for tool in tools:
        if item.get("server_label") is not None:
            is_its = tool.type == "mcp" and tool.definition.get("server_label") == item["server_label"]
        else:
            is_its = item.get("type") in [kind.item_type for kind in (tool.call_kind, tool.hosted_kind) if kind]
        if is_its and tool.is_handled_by_app:
            is_its = tool.name == item.get("name") and item.get("namespace") in (None, tool.namespace)
        if is_its:
            return tool
    return None


def _to_choice(response: Response, then: Turn, now: Turn) -> Iterator[str]:
    is_now_serial = (
        now.fields.get("parallel_tool_calls") is False and then.fields.get("parallel_tool_calls") is not False
    )
    if is_now_serial and len(response.calls) > 1:
        yield f"the recorded reply has {len(response.calls)} calls, and `parallel_tool_calls` is now false"

    choice = now.fields.get("tool_choice")
    if choice in (None, "auto", then.fields.get("tool_choice")):
        return
    tools = now.tools()
    used = [tool for issued in response.output if _is_a_use(issued) and (tool := _tool_of(issued.item, tools))]
    if text_at(choice, "type") == "allowed_tools":
        allowed, must_use_one = list_at(choice, "tools"), choice.get("mode") == "required"
    else:
        allowed, must_use_one = [] if choice == "none" else [choice], choice != "none"
    for tool in used:
        if choice != "required" and not any(map(tool.is_meant_by, allowed)):
            yield f"the recorded reply uses {brief(tool.name or tool.type)}, which the new `tool_choice` forbids"
    if must_use_one and not used and not response.calls:
        yield "the recorded reply uses no tool, and the new `tool_choice` demands one"


def _is_a_use(issued: Issued) -> bool:
    """The server lists an MCP server's tools whatever the choice."""
    return issued.item.get("type") != "mcp_list_tools"


def _to_answer(response: Response, then: Turn, now: Turn) -> Iterator[str]:
    old, new = (object_at(turn.fields.get("text"), "format") for turn in (then, now))
    if old == new or new.get("type") not in ("json_schema", "json_object") or response.status != "completed":
        return
    schema = new.get("schema", {"type": "object"})
    for issued in response.output:
        if issued.role != "message" or issued.item.get("phase") == "commentary":
            continue
        for text in filter(None, (text_at(part, "text") for part in list_at(issued.item, "content"))):
            if parse_or(text, _NOT_JSON) is _NOT_JSON:
                yield "the recorded answer is not JSON, which the new `text.format` demands"
            elif keyword := _broken_keyword(text, old.get("schema"), schema):
                yield f"the recorded answer breaks `{keyword}` in the new schema of `text.format`"


def _broken_keyword(text: str, old_schema: Json, new_schema: Json) -> str | None:
    value = parse_or(text, _NOT_JSON)
    if value is _NOT_JSON or new_schema is None or old_schema == new_schema:
        return None
    from callsheet._schema.reader import read  # It loads Hypothesis, which replay otherwise never needs.

    try:
        schema = read(new_schema)
        if schema.accepts(value):
            return None
        if old_schema is not None and REDACTED in compact(value) and not read(old_schema).accepts(value):
            return None  # It may have lost only the look of a secret.
        return brief(schema.objection(value))
    except UnsupportedSchema:
        return None

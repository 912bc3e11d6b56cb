"""What the declaration of an MCP server tells of its tools. Where it names none, one is named after the server."""

from callsheet._json import Json, JsonObject, list_at, object_at, text_at

INPUT_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"query": {"type": "string", "maxLength": 40}},
    "additionalProperties": False,
}


def label_of(definition: JsonObject) -> str:
    return text_at(definition, "server_label") or "mcp"


def tools_of(definition: JsonObject) -> list[str]:
    allowed = definition.get("allowed_tools")
    names = _names(allowed if isinstance(allowed, list) else list_at(allowed, "tool_names"))
    if names or allowed == []:
        return names
    always = _filtered_names(definition, "always")
    never = _filtered_names(definition, "never")
    return list(dict.fromkeys([*(always or [label_of(definition)]), *never]))


def listing(definition: JsonObject) -> JsonObject:
    """The item in which the server lists its tools, without its id."""
    described = {"annotations": {"read_only": False}, "description": "A simulated tool.", "input_schema": INPUT_SCHEMA}
    tools = [described | {"name": name} for name in tools_of(definition)]
    return {"type": "mcp_list_tools", "server_label": label_of(definition), "tools": tools}


def tools_to_approve(definition: JsonObject) -> list[str]:
    return [name for name in tools_of(definition) if _needs_approval(definition, name)]


def tools_run_unasked(definition: JsonObject) -> list[str]:
    return [name for name in tools_of(definition) if not _needs_approval(definition, name)]


def _needs_approval(definition: JsonObject, name: str) -> bool:
    """Only the real server knows which tools are read-only. An app that lets those off must expect the rest."""
    policy = definition.get("require_approval")
    if not isinstance(policy, dict):
        return policy != "never"
    always = _filtered_names(definition, "always")
    if always:
        return name in always
    only_reads = object_at(definition, "allowed_tools").get("read_only") is True
    if only_reads and object_at(policy, "never").get("read_only") is True:
        return False
    return name not in _filtered_names(definition, "never")


def _filtered_names(definition: JsonObject, when: str) -> list[str]:
    return _names(list_at(object_at(definition.get("require_approval"), when), "tool_names"))


def _names(values: list[Json]) -> list[str]:
    return [value for value in values if isinstance(value, str)]

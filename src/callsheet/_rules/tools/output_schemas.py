"""A function that declares an `output_schema` must be answered in JSON."""

import json
from collections.abc import Iterator

from callsheet._identity_cache import cached_by_identity
from callsheet._json import Json, JsonObject, list_at, text_at
from callsheet._ledger import Turn
from callsheet._rules.rule import Defect
from callsheet._rules.subjects import MalformedItem
from callsheet._rules.tools.offer import declared_lists
from callsheet._rules.wording import label, tool_of
from callsheet._text import brief
from callsheet._wire.api_errors import ApiError
from callsheet._wire.items import REDACTED
from callsheet._wire.tools import Tool

_NOT_JSON = ApiError(
    "Invalid function_call_output.output: expected a JSON string because the function declares output_schema.",
    code="invalid_value",
)


def outputs_off_schema(turn: Turn) -> Iterator[Defect]:
    outputs = [entry for entry in turn.new if entry.type == "function_call_output" and entry.route == "input"]
    if not outputs:
        return
    # This is a quick look, which spares most turns the work of finding what is on offer.
    suspects = {name for tools in declared_lists(turn) or () for name in _names_with_a_schema(tools)}
    if not suspects:
        return
    offered: list[Tool] | None = None
    for output in outputs:
        call = output.call or output.origin
        text = text_at(output.item, "output")
        if not call or tool_of(output) not in suspects or text is None or _may_be_json(text):
            continue
        if offered is None:
            offered = [tool for tool in turn.tools() if tool.name in suspects]
        if _has_a_schema(call.item, offered):
            yield Defect(
                what=f"turn {turn.number} answers {label(output)} with text that is not JSON, "
                "though the function declares an output_schema",
                evidence=[f"output  {brief(text) or '(empty)'}"],
                api_error=_NOT_JSON,
                fix="send JSON that fits the schema, for an error too:",
                example='"output": json.dumps(result)',
                tool=tool_of(output),
                call_id=output.key,
                cause=("output_schema", tool_of(output)),
                explains=[MalformedItem(output)],
            )


@cached_by_identity
def _names_with_a_schema(tools: list[Json]) -> list[str | None]:
    names = []
    for tool in tools:
        if isinstance(tool, dict):
            if tool.get("output_schema"):
                names.append(text_at(tool, "name"))
            elif "tools" in tool:
                names += _names_with_a_schema(list_at(tool, "tools"))
    return names


def _has_a_schema(call: JsonObject, offered: list[Tool]) -> bool:
    """Whether each tool that the call may mean has one. A deferred function is called in a namespace of its name."""
    name = text_at(call, "name")
    namespace = text_at(call, "namespace") or name
    meant = [tool for tool in offered if tool.name == name and (tool.namespace or name) == namespace]
    return bool(meant) and all(tool.definition.get("output_schema") for tool in meant)


def _may_be_json(text: str) -> bool:
    """Unlike `non-json-output`, it lets NaN through, since the API is not known to refuse that."""
    if REDACTED in text:
        return True
    try:
        json.loads(text, parse_int=str)
    except ValueError:
        return False
    except RecursionError:
        return True  # It is too deep to tell.
    return True

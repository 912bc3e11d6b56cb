"""Requests that depend on a tool which they don't offer."""

from collections.abc import Iterator

from callsheet._identity_cache import cached_by_identity
from callsheet._json import Json, JsonObject, list_at, text_at
from callsheet._ledger import Turn
from callsheet._rules.rule import Defect
from callsheet._rules.wording import label_of, name_or_type
from callsheet._text import brief, clip, listed
from callsheet._wire.api_errors import ApiError
from callsheet._wire.items import REDACTED
from callsheet._wire.tools import HANDLED_BY_APP, Tool, flatten, lists_in

_HOSTED = ("web_search", "file_search", "code_interpreter", "image_generation", "computer")
# To read every item that brings tools, in every turn, would be quadratic.
_MOST_DECLARING_ITEMS = 64


def declared_lists(turn: Turn) -> list[list[Json]] | None:
    """The request's tools, then each list that an item brings, withdrawn or not. None where there are too many."""
    lists = [list_at(turn.fields, "tools")]
    for count, entry in enumerate(turn.context.declaring_entries(), 1):
        if count == _MOST_DECLARING_ITEMS:
            return None
        for path, tools in lists_in(entry.item):
            lists.append([tool.definition for tool in flatten(tools, path) if tool.namespace is None])
    return lists


def _may_have_unseen_tools(turn: Turn) -> bool:
    """A stored prompt may declare some, as may items that the history doesn't show. Redaction may hide them."""
    if turn.fields.get("prompt") or turn.context.gap or turn.fields.get("tools") == REDACTED:
        return True
    return any(map(_is_hidden, list_at(turn.fields, "tools")))


def _is_hidden(tool: Json) -> bool:
    if not isinstance(tool, dict):
        return bool(tool == REDACTED)
    if REDACTED in (tool.get("type"), tool.get("tools"), tool.get("execution")):
        return True
    return any(map(_is_hidden, list_at(tool, "tools")))


def impossible_choice(turn: Turn) -> Iterator[Defect]:
    choice = turn.fields.get("tool_choice")
    if isinstance(choice, dict):
        if not _may_have_unseen_tools(turn):
            yield from _undeclared_choices(choice, turn)
    elif choice == "required" and not turn.fields.get("tools"):
        if not turn.context.declaring and not _may_have_unseen_tools(turn):
            yield _nothing_to_choose(turn)


def _nothing_to_choose(turn: Turn) -> Defect:
    return Defect(
        what=f'turn {turn.number} has a tool_choice of "required", and declares no tools',
        api_error=ApiError("Tool choice 'required' must be specified with 'tools' parameter.", "tool_choice"),
        fix="declare the tools in this request, or leave `tool_choice` out. Tools are not inherited.",
        cause="required",
    )


def _undeclared_choices(choice: JsonObject, turn: Turn) -> Iterator[Defect]:
    tools = turn.tools()
    for name in _chosen_but_undeclared(choice, tools):
        declared = listed([clip(name_or_type(tool), 64) for tool in tools], 12)
        yield Defect(
            what=f"turn {turn.number} has a tool_choice of {brief(name)}, which it doesn't declare",
            evidence=[f"declared  {declared or 'no tools'}"],
            api_error=ApiError(f"Tool choice '{name}' not found in 'tools' parameter.", "tool_choice"),
            fix="declare the tool in this request, or choose one that is declared. Tools are not inherited.",
            tool=name,
            cause=("choice", name),
        )


def _chosen_but_undeclared(choice: JsonObject, tools: list[Tool]) -> Iterator[str]:
    """The names of the app's tools, and the types of hosted ones, that `choice` has and `tools` lacks."""
    names = {tool.name for tool in tools}
    names |= {f"{tool.namespace}.{tool.name}" for tool in tools if tool.namespace}
    chosen_tools = list_at(choice, "tools") if choice.get("type") == "allowed_tools" else [choice]
    for chosen in chosen_tools:
        kind = text_at(chosen, "type") or ""
        if kind in HANDLED_BY_APP:
            name = text_at(chosen, "name")
            if name is not None and name not in names and REDACTED not in name and REDACTED not in names:
                yield name
            continue
        # A hosted tool has several spellings, such as `web_search` and `web_search_preview`. Any of them will do.
        for family in _HOSTED:
            if kind.startswith(family) and not any((tool.type or "").startswith(family) for tool in tools):
                yield kind


def unmatched_deferral(turn: Turn) -> Iterator[Defect]:
    """Only the request's own tools are known to be checked, but a match for one may come from any item."""
    if not _mentions_deferral(list_at(turn.fields, "tools")) or _may_have_unseen_tools(turn):
        return
    lists = declared_lists(turn)
    if lists is None:
        return
    own = list(flatten(lists[0]))
    everywhere = own + [tool for tools in lists[1:] for tool in flatten(tools)]
    if not any(tool.type == "tool_search" for tool in everywhere):
        deferred = [tool for tool in own if tool.definition.get("defer_loading") is True]
        if deferred:
            yield _nothing_to_search_with(deferred, turn)
    elif not any(tool.definition.get("defer_loading") for tool in everywhere):
        if any(tool.type == "tool_search" and tool.definition.get("execution") != "client" for tool in own):
            yield _nothing_to_search_for(turn)


@cached_by_identity
def _mentions_deferral(tools: list[Json]) -> bool:
    """A quick look, since it is taken at every turn."""
    for tool in tools:
        if isinstance(tool, dict):
            if tool.get("defer_loading") or tool.get("type") == "tool_search":
                return True
            if "tools" in tool and _mentions_deferral(list_at(tool, "tools")):
                return True
    return False


def _nothing_to_search_with(deferred: list[Tool], turn: Turn) -> Defect:
    names = [brief(label_of(tool)) for tool in deferred]
    message = "Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search."
    return Defect(
        what=f"turn {turn.number} sets `defer_loading` on {listed(names)}, and declares no tool_search",
        api_error=ApiError(message, "tools.defer_loading", quoted=False),
        fix="leave `defer_loading` out, or give the model a way to load what is deferred:",
        example='tools=[*tools, {"type": "tool_search"}]',
        tool=deferred[0].name,
        cause="defer_loading",
    )


def _nothing_to_search_for(turn: Turn) -> Defect:
    message = "Invalid Value: 'tools.tool_search'. tools.tool_search requires at least one deferred tool."
    return Defect(
        what=f"turn {turn.number} declares a hosted tool_search, and no deferred tool for it to find",
        api_error=ApiError(message, "tools.tool_search"),
        fix="leave the tool_search out, or defer at least one tool:",
        example='"defer_loading": True',
        tool="tool_search",
        cause="tool_search",
    )

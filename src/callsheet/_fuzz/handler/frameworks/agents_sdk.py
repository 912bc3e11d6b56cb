"""The OpenAI Agents SDK's `FunctionTool`."""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from callsheet._fuzz.handler.carried import (
    Carried,
    UnboundContext,
    carries_no_function,
    check_takes_no_context,
    unbound,
)
from callsheet._fuzz.handler.deliveries import FrameworkDelivery, catcher_for
from callsheet._json import JsonObject
from callsheet._schema.tools import read_tool
from callsheet._schema.unwrapping import function_beneath

_CONTEXT = "RunContextWrapper(your_context)"
_OUTPUT_TYPE = "_output_type_adapter"
"""Private, since a tool's `output_type` has no public name. Without it, a result need only be a JSON object."""


def of_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    function = getattr(tool, "__wrapped__", None)
    if function is not None:
        check_takes_no_context(function, ".__wrapped__", _CONTEXT)
        # The SDK keeps the function in a closure, so the copy has to be made anew.
        copy = _function_tool(function, name_override=tool.name, strict_mode=tool.strict_json_schema)
        return _carried(tool, function, ".__wrapped__", copy.on_invoke_tool)

    invoker = function_beneath(tool.on_invoke_tool)
    if invoker is None or str(invoker.__module__).partition(".")[0] == "agents":
        if "__wrapped__" not in vars(import_module("agents").FunctionTool):
            raise TypeError("This Agents SDK hides a tool's function. Upgrade it, or pass the undecorated function.")
        raise carries_no_function(tool.name)  # An agent, or an MCP server's tool. Its errors would become text.
    # The user wrote `on_invoke_tool`, which gets the arguments as JSON text.
    return _carried(tool, tool.on_invoke_tool, ".on_invoke_tool", catcher_for(tool.on_invoke_tool))


def of_function(function: Callable[..., Any]) -> Carried:
    __tracebackhide__ = True
    check_takes_no_context(function, "", _CONTEXT)
    tool = _function_tool(function, strict_mode=False)
    return _carried(tool, function, "", tool.on_invoke_tool)


def _function_tool(function: Callable[..., Any], **options: object) -> Any:
    agents = import_module("agents")
    return agents.function_tool(catcher_for(function), failure_error_function=None, **options)


def _carried(tool: Any, function: Callable[..., Any], attribute: str, on_invoke_tool: Callable[..., Any]) -> Carried:
    agents = import_module("agents")
    context_class = _context_class(tool.name)
    options = {}
    if getattr(tool, "output_json_schema", None) is not None:
        options["output_json_schema"] = tool.output_json_schema
        options["output_type_adapter"] = getattr(tool, _OUTPUT_TYPE, None)

    async def invoke(arguments: JsonObject) -> object:
        text = json.dumps(arguments)
        context = context_class(None, tool_name=tool.name, tool_call_id="call_1", tool_arguments=text)
        result = await on_invoke_tool(context, text)
        return agents.ItemHelpers.tool_call_output_item(SimpleNamespace(call_id="call_1"), result, **options)["output"]

    return Carried(
        spec=read_tool(tool),
        function=function,
        attribute=attribute,
        new_delivery=partial(FrameworkDelivery, invoke),
        rejections=("agents.ModelBehaviorError",),
    )


def _context_class(tool_name: str) -> type:
    """A `ToolContext` that has all but the app's own part. Every `on_invoke_tool` takes one, and few read that."""
    invoker = f"lambda _, text: tool.on_invoke_tool({_CONTEXT}, text)"
    message = unbound(
        tool_name, "reads its context", f"fuzz_handler(dataclasses.replace(tool, on_invoke_tool={invoker}))"
    )

    def refuse(context: object) -> None:
        raise UnboundContext(message)

    base = import_module("agents.tool_context").ToolContext
    return type("ToolContext", (base,), {"context": property(refuse, lambda context, value: None)})

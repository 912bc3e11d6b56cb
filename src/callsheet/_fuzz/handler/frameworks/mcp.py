"""A tool of the server class in the `mcp` package: `MCPServer`, which was `FastMCP` before version 2."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from callsheet._fuzz.handler.carried import Carried, carries_no_function, check_takes_no_context, unbound
from callsheet._fuzz.handler.deliveries import FrameworkDelivery, catcher_for
from callsheet._json import JsonObject
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.tools import read_tool

MESSAGES = ("mcp.ToolError", "mcp.ResourceError", "mcp.MCPError", "mcp.McpError")
CONTEXT = "unittest.mock.AsyncMock(spec=Context)"


def of_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    if not hasattr(tool, "fn"):
        raise carries_no_function(tool.name)  # It is a definition, as a client is sent.
    check_takes_no_context(tool.fn, ".fn", CONTEXT)
    resolved = list(getattr(tool, "resolved_params", ()))
    if resolved:  # A resolver may ask the client.
        keywords = ", ".join(f"{name}=your_{name}" for name in resolved)
        example = f"fuzz_handler(functools.partial(tool.fn, {keywords}))"
        raise TypeError(unbound(tool.name, f"takes the resolved argument {resolved[0]!r}", example))
    return _carried(tool.model_copy(update={"fn": catcher_for(tool.fn), "is_async": True}), tool.fn, ".fn")


def of_function(function: Callable[..., Any]) -> Carried:
    __tracebackhide__ = True
    check_takes_no_context(function, "", CONTEXT)
    # The function's context came from one of these, so that one has been imported.
    tools = sys.modules.get("mcp.server.mcpserver.tools") or sys.modules["mcp.server.fastmcp.tools"]
    return _carried(tools.Tool.from_function(catcher_for(function)), function, "")


def _carried(copy: Any, function: Callable[..., Any], attribute: str) -> Carried:
    async def invoke(arguments: JsonObject) -> object:
        try:
            result = await copy.run(arguments, None, convert_result=True)
        except Exception as error:
            if not is_a(error, "mcp.ToolError") or error.__cause__ is None:
                raise
            cause = error.__cause__  # `run` wraps every error in one of these.
        else:
            return texts_of(result)
        raise cause

    return Carried(
        spec=read_tool(copy),
        function=function,
        attribute=attribute,
        new_delivery=partial(FrameworkDelivery, invoke),
        messages=MESSAGES,
    )


def texts_of(result: Any) -> list[str]:
    """The text in the result of a call."""
    return [block.text for block in getattr(result, "content", ()) if hasattr(block, "text")]

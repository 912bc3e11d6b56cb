"""The `fastmcp` package's `FunctionTool`, and a function that its decorator has marked."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import jsonschema_rs

from callsheet._fuzz.handler.carried import (
    Carried,
    carries_no_function,
    check_takes_no_context,
    unbound,
)
from callsheet._fuzz.handler.deliveries import FrameworkDelivery, catcher_for
from callsheet._fuzz.handler.frameworks import mcp
from callsheet._json import JsonObject
from callsheet._schema.signatures import without_partials
from callsheet._schema.tools import read_tool
from callsheet._tracebacks import hops_of, module_of

MESSAGES = ("fastmcp.FastMCPError", "mcp.MCPError", "mcp.McpError")


def of_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    if not hasattr(tool, "fn"):
        raise carries_no_function(tool.name)  # It forwards to another tool, or to another server.
    check_takes_no_context(tool.fn, ".fn", mcp.CONTEXT)
    return _carried(tool, tool.fn, ".fn")


def of_function(function: Callable[..., Any]) -> Carried:
    __tracebackhide__ = True
    check_takes_no_context(function, "", mcp.CONTEXT)
    catcher = catcher_for(function)
    options = getattr(without_partials(function), "__fastmcp__", None)
    if options is not None:
        vars(catcher)["__fastmcp__"] = options
    return _carried(import_module("fastmcp.tools").FunctionTool.from_function(catcher), function, "")


def _carried(tool: Any, function: Callable[..., Any], attribute: str) -> Carried:
    # The fuzzer has a timeout of its own.
    copy = tool.model_copy(update={"fn": catcher_for(function), "timeout": None})
    output_validator = None
    if tool.output_schema is not None:
        output_validator = jsonschema_rs.validator_for(
            tool.output_schema, validate_formats=False, retriever=_fetch_nothing
        )

    async def invoke(arguments: JsonObject) -> object:
        result = await copy.run(arguments)
        if output_validator is not None and not getattr(result, "is_error", False):
            _check_output(output_validator, result.structured_content)
        return mcp.texts_of(result)

    return Carried(
        spec=read_tool(tool),
        function=function,
        attribute=attribute,
        new_delivery=partial(FrameworkDelivery, invoke),
        messages=MESSAGES,
        check_context=partial(_check_needs_no_request, tool.name),
    )


def _fetch_nothing(address: str) -> NoReturn:
    raise ValueError("a remote $ref is never fetched")


def _check_output(validator: Any, content: object) -> None:
    """The server sends a result that breaks the tool's output schema, and the client then raises an error."""
    for error in validator.iter_errors(content):
        place = "/".join(map(str, error.instance_path))
        raise ValueError(f"it breaks the tool's output schema at /{place}")


def _check_needs_no_request(tool_name: str, error: BaseException) -> None:
    """`get_context()` and its like raise this outside a server's request."""
    __tracebackhide__ = True
    hops = hops_of(error)
    if not isinstance(error, RuntimeError) or not hops:
        return
    if module_of(hops[-1].frame) != "fastmcp.server.dependencies":
        return
    cause = error.__cause__
    if cause is not None:  # A dependency failed.
        _check_needs_no_request(tool_name, cause)
        return
    asker = hops[-1].frame.f_code.co_name
    example = f'monkeypatch.setattr("{module_of(hops[0].frame)}.{asker}", lambda: {mcp.CONTEXT})'
    raise TypeError(unbound(tool_name, "asks for the context of a request", example)) from error

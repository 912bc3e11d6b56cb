"""Finds the function that a tool carries. A framework is imported only for a tool of its own."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from callsheet._fuzz.handler.carried import Carried, carries_no_function
from callsheet._fuzz.handler.deliveries import DirectDelivery
from callsheet._fuzz.handler.frameworks import agents_sdk, agno, fastmcp, langchain, mcp, others, pydantic_ai
from callsheet._fuzz.handler.frameworks.keyword_calls import Bound
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.signatures import framework_that_fills, open_signature, without_partials
from callsheet._schema.tools import is_typed_function, read_tool
from callsheet._schema.typed_functions import TypedFunction
from callsheet._schema.unwrapping import split_keywords

_BY_CLASS: dict[str, Callable[[Any], Carried]] = {
    "agents.FunctionTool": agents_sdk.of_tool,
    "pydantic_ai.Tool": pydantic_ai.of_tool,
    "pydantic_ai.ToolsetTool": pydantic_ai.of_toolset_tool,
    "langchain_core.BaseTool": langchain.of_tool,
    "langchain_core.RunnableBindingBase": langchain.of_binding,
    "fastmcp.Tool": fastmcp.of_tool,
    "mcp.Tool": mcp.of_tool,
    "agno.Function": agno.of_tool,
    "haystack.Tool": others.of_haystack,
    "chatlas.Tool": others.of_chatlas,
}
_BY_CALLABLE_CLASS: dict[str, Callable[[Any, Bound], Carried]] = {
    "llama_index.FunctionTool": others.of_llamaindex,
    "agent_framework.FunctionTool": others.of_agent_framework,
    "strands.DecoratedFunctionTool": others.of_strands,
}
"""These tools can be called, so a partial of the tool itself binds a context, and keeps all of the tool's options."""
_BY_CONTEXT: dict[str, Callable[[Callable[..., Any]], Carried]] = {
    "agents": agents_sdk.of_function,
    "pydantic_ai": pydantic_ai.of_function,
    "fastmcp": fastmcp.of_function,
    "mcp": mcp.of_function,
}


def carried_by(tool: object) -> Carried:
    __tracebackhide__ = True
    for name, of_tool in _BY_CLASS.items():
        if is_a(tool, name):
            return of_tool(tool)
    unbound, bound = split_keywords(tool)
    for name, of_callable in _BY_CALLABLE_CLASS.items():
        if is_a(unbound, name):
            carried = of_callable(unbound, bound)
            return carried if unbound is tool else replace(carried, attribute=f".func{carried.attribute}")
    if not is_typed_function(tool):
        raise carries_no_function(read_tool(tool).name)

    # A function shows its framework by a decorator's mark, or by the type of its context, bound or not.
    function = without_partials(tool)
    if inspect.isroutine(function) and hasattr(function, "__fastmcp__"):
        return fastmcp.of_function(tool)
    for parameter in open_signature(function).parameters.values():
        package = framework_that_fills(parameter)
        if package is not None:
            return _BY_CONTEXT[package](tool)

    return Carried(
        spec=read_tool(tool),
        function=tool,
        attribute="",
        new_delivery=partial(DirectDelivery, TypedFunction(tool)),
        # These frameworks take a function as it is, or hand it back so, and it may be a tool of theirs.
        messages=(*pydantic_ai.MESSAGES, *mcp.MESSAGES, *fastmcp.MESSAGES, *agno.MESSAGES, *others.CHATLAS_MESSAGES),
    )

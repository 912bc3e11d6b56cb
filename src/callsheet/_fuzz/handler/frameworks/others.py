"""The frameworks that need only a few lines each: LlamaIndex, Microsoft Agent Framework, Strands, Haystack, chatlas."""

from collections.abc import Callable
from copy import copy
from functools import partial
from importlib import import_module
from inspect import Parameter
from typing import Any

from callsheet._fuzz.handler.carried import VALIDATION_ERRORS, Carried
from callsheet._fuzz.handler.deliveries import FrameworkDelivery, Invoke, catcher_for
from callsheet._fuzz.handler.frameworks.keyword_calls import (
    Bound,
    check_does_the_work,
    check_is_bound,
    injected,
    pieces_of,
)
from callsheet._json import JsonObject
from callsheet._relay.waiting import running_loop
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.signatures import open_signature
from callsheet._schema.tools import read_tool
from callsheet._schema.unwrapping import field_of_function
from callsheet._tracebacks import hops_of, package_of

CHATLAS_MESSAGES = ("chatlas.ToolRejectError",)
_STRANDS_FUNCTION = "_tool_func"
"""Private. A tool that was made anew would lose `typed_input` and `context`, which have no public names either."""


def of_llamaindex(tool: Any, bound: Bound) -> Carried:
    """It converts nothing, but it fills in `partial_params` and the defaults of `Field`s."""
    __tracebackhide__ = True
    field = field_of_function(tool)
    function = getattr(tool, field)
    check_does_the_work(tool.metadata.name, function, "llama_index.tools.mcp")
    fixed = {**tool.partial_params, **bound}
    check_is_bound(tool.metadata.name, [tool.ctx_param_name] if tool.requires_context else [], fixed)
    function_tool = import_module("llama_index.core.tools").FunctionTool
    stand_in = function_tool(async_fn=catcher_for(function, bound), metadata=tool.metadata, partial_params=fixed)

    async def invoke(arguments: JsonObject) -> object:
        return (await stand_in.acall(**arguments)).content

    return _carried(tool, function, f".{field}", invoke, messages=("workflows.WaitingForEvent",))


def of_agent_framework(tool: Any, bound: Bound) -> Carried:
    __tracebackhide__ = True
    check_does_the_work(tool.name, tool.func, "agent_framework")
    contexts = injected(
        read_tool(tool), tool.func, names=["ctx"], classes=["agent_framework.FunctionInvocationContext"]
    )
    check_is_bound(tool.name, contexts, bound)
    stand_in = copy(tool)
    stand_in.func = catcher_for(tool.func, bound)
    stand_in.max_invocations = stand_in.max_invocation_exceptions = None  # They would end the search early.
    content = import_module("agent_framework").Content

    async def invoke(arguments: JsonObject) -> object:
        return content.from_function_result("call_1", result=await stand_in.invoke(arguments=arguments)).result

    messages = ("agent_framework.UserInputRequiredException",)
    # It turns arguments down with a `TypeError`, whether a model or a plain schema was the judge.
    return _carried(tool, tool.func, ".func", invoke, messages=messages, rejections=("builtins.TypeError",))


def of_strands(tool: Any, bound: Bound) -> Carried:
    __tracebackhide__ = True
    function = getattr(tool, _STRANDS_FUNCTION)
    contexts = injected(read_tool(tool), function, names=["agent", "tool_context"], classes=["strands.ToolContext"])
    check_is_bound(tool.tool_name, contexts, bound)
    stand_in = copy(tool)
    setattr(stand_in, _STRANDS_FUNCTION, catcher_for(function, bound))

    async def invoke(arguments: JsonObject) -> object:
        use = {"toolUseId": "call_1", "name": tool.tool_name, "input": arguments}
        *_, last = [event async for event in stand_in.stream(use, {"agent": None})]
        error = getattr(last, "exception", None)
        if error is not None:
            raise _without_wrapper(error, "strands")
        blocks = last.get("tool_result", {}).get("content", ())  # An interrupt has no result.
        return [block[key] for block in blocks for key in ("text", "json") if key in block]

    return _carried(tool, function, "", invoke, messages=("strands.InterruptException",))


def of_haystack(tool: Any) -> Carried:
    """It converts nothing, and sends any result as text."""
    __tracebackhide__ = True
    field = "async_function" if running_loop() and tool.async_function else field_of_function(tool)
    function = getattr(tool, field)
    check_does_the_work(tool.name, None if is_a(tool, "haystack.AgentTool") else function)
    # The state need not hold a key, so a parameter with a default can do without.
    optional = [
        each.name for each in open_signature(function).parameters.values() if each.default is not Parameter.empty
    ]
    needed = [name for name in (tool.inputs_from_state or {}).values() if name not in optional]
    needed += injected(read_tool(tool), function, classes=["haystack.State"])
    binding = f"Tool(**tool.tool_spec, {field}=functools.partial(tool.{field}, {{}}))"
    check_is_bound(tool.name, needed, getattr(function, "keywords", {}), binding)
    catcher = catcher_for(function)

    async def invoke(arguments: JsonObject) -> object:
        if field == "async_function" and hasattr(tool, "warm_up_async"):
            await tool.warm_up_async()
        elif hasattr(tool, "warm_up"):
            tool.warm_up()
        return str(await catcher(**arguments))

    return _carried(tool, function, f".{field}", invoke)


def of_chatlas(tool: Any) -> Carried:
    """It converts nothing, and has no context."""
    __tracebackhide__ = True
    check_does_the_work(tool.name, tool.func, "chatlas")
    catcher = catcher_for(tool.func)
    tool_result = import_module("chatlas").ContentToolResult

    async def invoke(arguments: JsonObject) -> object:
        pieces = await pieces_of(await catcher(**arguments))
        results = [piece if isinstance(piece, tool_result) else tool_result(value=piece) for piece in pieces]
        return [result.get_model_value() for result in results]

    return _carried(tool, tool.func, ".func", invoke, messages=CHATLAS_MESSAGES)


def _carried(
    tool: object,
    function: Callable[..., Any],
    attribute: str,
    invoke: Invoke,
    *,
    messages: tuple[str, ...] = (),
    rejections: tuple[str, ...] = VALIDATION_ERRORS,
) -> Carried:
    return Carried(
        spec=read_tool(tool),
        function=function,
        attribute=attribute,
        new_delivery=partial(FrameworkDelivery, invoke),
        messages=messages,
        rejections=rejections,
    )


def _without_wrapper(error: BaseException, package: str) -> BaseException:
    """The cause of an error that the framework raised in its place."""
    if error.__cause__ is not None and package_of(hops_of(error)[-1].frame) == package:
        return error.__cause__
    return error

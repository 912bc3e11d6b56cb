"""Pydantic AI's `Tool`, and what a toolset's `get_tools` makes of one."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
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
from callsheet._schema.foreign_classes import is_a
from callsheet._schema.tools import ToolSpec, read_tool

MESSAGES = tuple(f"pydantic_ai.{name}" for name in ("ModelRetry", "ToolFailed", "CallDeferred", "ApprovalRequired"))

_CONTEXT = "RunContext(deps=your_deps, model=TestModel(), usage=RunUsage())"


def of_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    return _of_schema(read_tool(tool), tool.function_schema, ".function", getattr(tool, "args_validator", None))


def of_toolset_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    spec = read_tool(tool)
    path = ""
    while hasattr(tool, "source_tool"):  # A combined toolset wraps the tools of its parts.
        tool = tool.source_tool
        path += ".source_tool"
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    if not is_a(schema, "pydantic_ai.FunctionSchema"):
        raise carries_no_function(spec.name)
    return _of_schema(spec, schema, f"{path}.call_func.__self__.function", getattr(tool, "args_validator_func", None))


def of_function(function: Callable[..., Any]) -> Carried:
    __tracebackhide__ = True
    check_takes_no_context(function, "", _CONTEXT)
    tool = import_module("pydantic_ai").Tool(catcher_for(function))
    return _carried(read_tool(tool), function, "", tool.function_schema, None)


def _of_schema(spec: ToolSpec, schema: Any, attribute: str, validator: Callable[..., Any] | None) -> Carried:
    __tracebackhide__ = True
    if schema.takes_ctx:
        # By the flag and not by the annotation, which such a parameter need not have.
        name = next(iter(inspect.signature(schema.function).parameters))
        example = f"fuzz_handler(functools.partial(tool{attribute}, {_CONTEXT}))"
        raise TypeError(unbound(spec.name, f"takes the context {name!r}", example))
    copy = dataclasses.replace(schema, function=catcher_for(schema.function), is_async=True)
    return _carried(spec, schema.function, attribute, copy, validator)


def _carried(
    spec: ToolSpec, function: Callable[..., Any], attribute: str, schema: Any, validator: Callable[..., Any] | None
) -> Carried:
    messages = import_module("pydantic_ai.messages")
    context = _NoContext(spec.name)

    async def invoke(arguments: JsonObject) -> object:
        converted = schema.validator.validate_json(json.dumps(arguments))
        if validator is not None:
            verdict = validator(context, **converted)
            if inspect.isawaitable(verdict):
                await verdict
        result = await schema.call(converted, context)
        if isinstance(result, messages.ToolReturn):
            result = result.return_value
        return messages.ToolReturnPart(spec.name, result, "call_1").model_response_str()

    return Carried(
        spec=spec,
        function=function,
        attribute=attribute,
        new_delivery=partial(FrameworkDelivery, invoke),
        messages=MESSAGES,
    )


class _NoContext:
    """For an `args_validator`, which must take a context even if it never reads it."""

    def __init__(self, tool_name: str) -> None:
        validator = f"lambda _, **arguments: tool.args_validator({_CONTEXT}, **arguments)"
        example = f"fuzz_handler(Tool(tool.function, args_validator={validator}))"
        self._message = unbound(tool_name, "has an args_validator that reads its context", example)

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)
        raise UnboundContext(self._message)

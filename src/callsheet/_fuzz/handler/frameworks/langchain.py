"""LangChain's `BaseTool`, which is also what `@tool` makes."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial, wraps
from importlib import import_module
from inspect import Parameter
from typing import Any, get_args, get_origin

from callsheet._fuzz.handler.carried import Carried, carries_no_function, unbound
from callsheet._fuzz.handler.deliveries import FrameworkDelivery, catcher_for
from callsheet._json import JsonObject
from callsheet._relay.waiting import running_loop
from callsheet._schema.foreign_classes import derives_from, is_a
from callsheet._schema.signatures import open_signature
from callsheet._schema.tools import read_tool
from callsheet._schema.unwrapping import function_beneath
from callsheet._tracebacks import hops_of

_FIELDS = ("func", "coroutine")
"""Where a tool that was made from functions keeps the sync one and the async one."""
_METHODS = ("_run", "_arun")
"""The same for a subclass. LangChain documents these as the methods to write."""
_OWN_MODULES = ("langchain_core.tools.base", "langchain_core.tools.structured", "langchain_core.tools.simple")
_INJECTED = ("langchain_core.InjectedToolArg", "langgraph.ToolRuntime")


def of_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    return _carried(tool, "", {}, {})


def of_binding(binding: Any) -> Carried:
    """What `tool.bind(...)` and `tool.with_config(...)` give."""
    __tracebackhide__ = True
    if not is_a(binding.bound, "langchain_core.BaseTool"):
        raise carries_no_function(read_tool(binding).name)
    return _carried(binding.bound, ".bound", binding.kwargs, binding.config)


def _carried(tool: Any, path: str, injected: Mapping[str, Any], config: Mapping[str, Any]) -> Carried:
    __tracebackhide__ = True
    attribute = _attribute_of_function(tool)
    function = getattr(tool, attribute)
    _check_injected(tool, function, injected)
    # With its errors handled, the copy would not say that it had turned arguments down.
    quiet = {"handle_validation_error": False, "handle_tool_error": False, "callbacks": None, "verbose": False}
    copy = tool.model_copy(update=quiet)
    catcher = catcher_for(function)
    if attribute == _METHODS[0]:
        catcher = _with_sync_manager(catcher)
    if hasattr(copy, _FIELDS[1]):
        setattr(copy, _FIELDS[1], catcher)
    if attribute in _METHODS:
        object.__setattr__(copy, _METHODS[1], catcher)  # Pydantic would not let a method be hidden.
    langsmith = import_module("langsmith")

    async def invoke(arguments: JsonObject) -> object:
        call = {"type": "tool_call", "id": "call_1", "name": tool.name, "args": {**arguments, **injected}}
        with langsmith.tracing_context(enabled=False):
            message = await copy.ainvoke(call, dict(config))
        return getattr(message, "content", None)  # A LangGraph command has none.

    return Carried(
        spec=read_tool(tool),
        function=function,
        attribute=f"{path}.{attribute}",
        new_delivery=partial(FrameworkDelivery, invoke),
        messages=("langchain_core.ToolException",) if tool.handle_tool_error else (),
        check_context=partial(_check_config, tool.name, config),
    )


def _with_sync_manager(catcher: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
    """The catcher is async, so it is given an async run manager. A sync method needs the other kind."""

    @wraps(catcher)
    async def run(*positional: Any, **keywords: Any) -> object:
        if keywords.get("run_manager") is not None:
            keywords["run_manager"] = keywords["run_manager"].get_sync()
        return await catcher(*positional, **keywords)

    return run


def _check_config(tool_name: str, config: Mapping[str, Any], error: BaseException) -> None:
    """A function may only pass its config on, so an empty one is refused only once a key is found missing."""
    __tracebackhide__ = True
    if config or not isinstance(error, KeyError):
        return
    if any("configurable" in hop.frame.f_code.co_consts for hop in hops_of(error)):
        example = "fuzz_handler(tool.with_config(configurable=your_values))"
        raise TypeError(unbound(tool_name, "reads its RunnableConfig", example)) from error


def _attribute_of_function(tool: Any) -> str:
    """Of a tool with both, the async function in an async test, and the sync one otherwise."""
    __tracebackhide__ = True
    attributes = [*_METHODS, *_FIELDS]
    if running_loop():
        attributes = [*reversed(_METHODS), *reversed(_FIELDS)]
    for attribute in attributes:
        function = getattr(tool, attribute, None)
        if function is not None and _does_the_work(function):
            return attribute
    raise carries_no_function(tool.name)


def _does_the_work(function: Callable[..., Any]) -> bool:
    """False for LangChain's own methods, and for one that is there only to say that it is not implemented."""
    beneath = function_beneath(function)
    if beneath is None:
        return True
    if beneath.__module__ in _OWN_MODULES:
        return False
    return beneath.__code__.co_names != ("NotImplementedError",)


def _check_injected(tool: Any, function: Callable[..., Any], injected: Mapping[str, Any]) -> None:
    __tracebackhide__ = True
    parameters = open_signature(function).parameters.values()
    names = [each.name for each in parameters if each.default is Parameter.empty and _is_injected(each.annotation)]
    for name, field in getattr(tool.args_schema, "model_fields", {}).items():
        if field.is_required() and _is_injected(field.rebuild_annotation()) and name not in names:
            names.append(name)
    missing = [name for name in names if name not in injected]
    if missing:
        keywords = ", ".join(f"{name}=your_{name}" for name in missing)
        need = f"takes the injected argument {missing[0]!r}"
        raise TypeError(unbound(tool.name, need, f"fuzz_handler(tool.bind({keywords}))"))


def _is_injected(annotation: Any) -> bool:
    """Whether the app fills a parameter. LangChain fills in a call's id by itself."""
    for mark in (get_origin(annotation) or annotation, *get_args(annotation)[1:]):
        kind = mark if isinstance(mark, type) else type(mark)
        if derives_from(kind, _INJECTED) and not derives_from(kind, ["langchain_core.InjectedToolCallId"]):
            return True
    return False

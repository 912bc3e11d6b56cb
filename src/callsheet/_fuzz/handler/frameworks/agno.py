"""Agno's `Function`, which is also what `@tool` makes and what a `Toolkit` holds."""

import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any

from callsheet._fuzz.handler.carried import Carried
from callsheet._fuzz.handler.deliveries import FrameworkDelivery, catcher_for
from callsheet._fuzz.handler.frameworks.keyword_calls import check_does_the_work, check_is_bound, injected, pieces_of
from callsheet._json import JsonObject
from callsheet._schema.tools import read_tool
from callsheet._schema.unwrapping import method_of_toolkit, split_keywords

MESSAGES = ("agno.AgentRunException",)

_CONTEXT_NAMES = ("agent", "team", "run_context", "fc")
_CONTEXT_CLASSES = ("agno.Agent", "agno.Team", "agno.RunContext")
_MEDIA = ("images", "videos", "audios", "files")
"""Each is None in a run that has no media, so it needs no binding."""
_BINDING = "Function(name=tool.name, entrypoint=functools.partial(tool.entrypoint, {}))"


def of_tool(tool: Any) -> Carried:
    __tracebackhide__ = True
    check_does_the_work(tool.name, tool.entrypoint, "agno.utils.mcp", "agno.tools.mcp")
    spec = read_tool(tool)
    entrypoint, bound = split_keywords(tool.entrypoint)
    function, was_validated = _without_agnos_wrappers(entrypoint)
    names = (*_CONTEXT_NAMES, *(tool.user_input_fields or ()))
    check_is_bound(spec.name, injected(spec, function, names=names, classes=_CONTEXT_CLASSES), bound, _BINDING)
    fixed = dict.fromkeys(injected(spec, function, names=_MEDIA)) | bound

    # Agno decides for itself whether to validate: it doesn't, for a function that takes an agent or a team.
    is_raw = tool.skip_entrypoint_processing and not was_validated
    stand_in = import_module("agno.tools").Function(
        name=spec.name, entrypoint=catcher_for(function), skip_entrypoint_processing=is_raw
    )
    stand_in.process_entrypoint()
    get_function_call = import_module("agno.utils.functions").get_function_call

    async def invoke(arguments: JsonObject) -> object:
        # This reads texts such as "none" and "true" as Python's values. To execute the call would hide its errors.
        call = get_function_call(spec.name, json.dumps(arguments), functions={spec.name: stand_in})
        result = await stand_in.entrypoint(**call.arguments | fixed)
        return "".join(map(str, await pieces_of(result)))

    return Carried(
        spec=spec,
        function=function,
        attribute=".entrypoint",
        new_delivery=partial(FrameworkDelivery, invoke),
        messages=MESSAGES,
    )


def _without_agnos_wrappers(function: Any) -> tuple[Callable[..., Any], bool]:
    """The user's function, beneath Agno's logging and validation, and whether there was validation."""
    method = method_of_toolkit(function)
    if method is not None:
        function, was_validated = _without_agnos_wrappers(method.__func__)
        return MethodType(function, method.__self__), was_validated

    was_validated = False
    while isinstance(function, FunctionType) and hasattr(function, "__wrapped__"):
        package = function.__globals__["__name__"].partition(".")[0]  # A wrapper's `__module__` is borrowed.
        if package not in ("agno", "pydantic"):
            break
        was_validated |= package == "pydantic"
        function = function.__wrapped__
    return function, was_validated

"""The regression test for a tool that carries its function."""

import ast
from dataclasses import dataclass
from typing import Any

from callsheet._fuzz.handler.carried import Carried
from callsheet._fuzz.handler.deliveries import Converted
from callsheet._fuzz.handler.scope import Imports, Scope
from callsheet._fuzz.handler.spelling import Unspellable, spell_arguments
from callsheet._fuzz.snippets import name_of
from callsheet._json import JsonObject
from callsheet._python_source import is_name, literal
from callsheet._schema.unwrapping import function_beneath
from callsheet._text import plain


@dataclass(frozen=True)
class Snippet:
    """An expression, and the imports that it needs."""

    source: str
    imports: frozenset[str] = frozenset()


class Regressions:
    def __init__(self, tool: object, carried: Carried) -> None:
        self._tool = tool
        self._carried = carried
        self._scope = Scope()

    def direct_call(self, arguments: JsonObject, converted: Converted) -> Snippet | None:
        """The function's call, with converted arguments. It runs the validators of the user's models."""
        imports = Imports(self._scope)
        try:
            spelled = spell_arguments(self._carried.function, converted, arguments, imports)
        except Unspellable:
            return None
        function = self._function(imports)
        return Snippet(f"{function}({spelled})", frozenset(imports.lines))

    def steered_run(self, arguments: JsonObject, *, in_async_test: bool) -> Snippet:
        """The fuzzer's own call, held to these arguments: for a bug that only the framework's way shows."""
        imports = Imports(self._scope)
        values = ", ".join(f"{literal(name)}: st.just({literal(value)})" for name, value in arguments.items())
        pieces = [self._tool_itself(imports), f"values={{{values}}}"]
        call = self._scope.call_of_fuzzer()
        if call is not None:
            pieces += [plain(ast.unparse(keyword)) for keyword in call.keywords if keyword.arg != "values"]
        fuzzer = "await afuzz_handler" if in_async_test else "fuzz_handler"
        lines = {*imports.lines, "from hypothesis import strategies as st"}
        return Snippet(f"{fuzzer}({', '.join(pieces)})", frozenset(lines))

    def _function(self, imports: Imports) -> str:
        function = self._carried.function
        if self._goes_by_its_name(function, imports):
            return function.__name__
        return self._tool_itself(imports) + self._carried.attribute

    def _tool_itself(self, imports: Imports) -> str:
        # A decorator leaves the tool under its function's name. That is better than `tool` of a parametrised test.
        name = getattr(self._carried.function, "__name__", "")
        if self._goes_by_its_name(self._tool, imports):
            return name
        call = self._scope.call_of_fuzzer()
        if call is not None:
            return _as_operand(call.args[0])
        guess = "tool"
        if not self._carried.attribute:
            guess = name_of(self._tool, "tool")
        return next(self._scope.names_of(self._tool), guess)

    def _goes_by_its_name(self, value: Any, imports: Imports) -> bool:
        """Whether the function's name stands for `value`, which is the function or the tool."""
        name = getattr(self._carried.function, "__name__", "")
        module = getattr(function_beneath(self._carried.function), "__module__", None)
        return is_name(name) and imports.provide(module or "", name, value)


def _as_operand(expression: ast.expr) -> str:
    """With parentheses, unless a call or a dot can follow it as it is."""
    source = plain(ast.unparse(expression))
    if isinstance(expression, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
        return source
    return f"({source})"

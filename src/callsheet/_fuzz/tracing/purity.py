"""Whether a function's source shows that it only computes a value."""

import ast

from callsheet._fuzz.tracing.source import PURE_METHODS
from callsheet._fuzz.tracing.visits import OwnCode

_PURE_BUILTINS = frozenset(
    {"abs", "all", "any", "bool", "dict", "enumerate", "float", "format", "int", "isinstance", "len", "list", "max"}
    | {"min", "range", "repr", "round", "set", "sorted", "str", "sum", "tuple", "zip"}
)


def only_computes(function: OwnCode) -> bool:
    definition = function.source.definition_of(function.code)
    if definition is None:
        return False
    return not any(_may_have_an_effect(node) for statement in definition.body for node in ast.walk(statement))


def _may_have_an_effect(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(name)):
            return name not in _PURE_BUILTINS
        case ast.Call(func=ast.Attribute(ast.Name("json"), "dumps" | "loads")):
            return False
        case ast.Call(func=ast.Attribute(attr=method)):
            return method not in PURE_METHODS
        case ast.Attribute(ctx=context) | ast.Subscript(ctx=context):
            return not isinstance(context, ast.Load)
    return isinstance(node, ast.Call | ast.AugAssign | ast.Global | ast.Nonlocal | ast.With | ast.Await)

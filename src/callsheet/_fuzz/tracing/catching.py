"""Which errors a handler catches itself. Such an error never comes out of it, so none is injected."""

import ast
from collections.abc import Iterable, Iterator

from callsheet._fuzz.tracing.visits import OwnCode

_EVERYTHING = "BaseException"


def caught_by(handler: OwnCode, within: Iterable[OwnCode]) -> set[str]:
    """The names of the classes. The functions `within` it count too, if it only passes the call on."""
    definition = handler.source.definition_of(handler.code)
    statements = [] if definition is None else [node for node in definition.body if not _is_a_docstring(node)]
    only_passes_it_on = len(statements) <= 1 and all(isinstance(node, ast.Return | ast.Expr) for node in statements)
    functions = [handler, *within] if only_passes_it_on else [handler]
    return {name for function in functions for name in _caught_in(function)}


def _is_a_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _caught_in(function: OwnCode) -> Iterator[str]:
    definition = function.source.definition_of(function.code)
    if definition is None:  # With no source, any class that it names may be one that it catches.
        yield from function.code.co_names if function.code.co_exceptiontable else ()
        return
    for node in ast.walk(definition):
        match node:
            case ast.ExceptHandler(body=[*_, ast.Raise(exc=None)]):
                pass  # It only logs or cleans up.
            case ast.ExceptHandler(type=None):
                yield _EVERYTHING
            case ast.ExceptHandler(type=ast.expr() as classes):
                yield from _names_in(classes)
            case ast.Call(func=ast.Name("suppress") | ast.Attribute(attr="suppress")):
                yield from _names_in(node)


def _names_in(expression: ast.expr) -> Iterator[str]:
    for node in ast.walk(expression):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name):
                yield name

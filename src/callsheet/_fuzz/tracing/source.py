"""What a file's source says of each line: what it compares, which state it touches, and which statement it is."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from types import CodeType
from typing import NamedTuple

from callsheet._fuzz.syntax_trees import syntax_tree
from callsheet._fuzz.tracing.comparisons import operands_of
from callsheet._fuzz.tracing.expressions import name_called_by

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Ingredients = dict[str, set[str]]
"""For each variable, those that it is made from. After `row = find(order)`, `row` has `find` and `order`."""
PURE_METHODS = frozenset({"get", "keys", "values", "items", "copy", *dir(str)}) - {"replace"}
_CHANGE_NO_STATE = PURE_METHODS | {"debug", "info", "warning"}


class Statement(NamedTuple):
    """For `if` and the like, these are the lines of its head."""

    first: int
    last: int
    guard: frozenset[str]
    """The names that the nearest condition before it or around it reads, and those that they were made from."""
    returns: bool


class SourceFile:
    def __init__(self, file: str) -> None:
        self._lines = linecache.getlines(file)
        self.has_text = bool(self._lines)

    def text_of(self, line: int) -> str:
        return "".join(self._lines[line - 1 : line]).strip()

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        """There are none where the source is missing, as for code typed at a prompt."""
        return list(ast.walk(syntax_tree("".join(self._lines))))

    @cached_property
    def comparisons(self) -> dict[int, list[ast.AST]]:
        by_line: dict[int, list[ast.AST]] = defaultdict(list)
        for node in self._nodes:
            if isinstance(node, ast.expr | ast.stmt) and operands_of(node):
                by_line[node.lineno].append(node)
        return dict(by_line)

    @cached_property
    def compared_results(self) -> dict[tuple[int, str], int]:
        """For a line that calls a function of some name, the line of the comparison which takes the result."""
        lines = {}
        for line, nodes in self.comparisons.items():
            operands = [operand for node in nodes for operand in operands_of(node)]
            for part in chain.from_iterable(map(ast.walk, operands)):
                if isinstance(part, ast.expr) and (name := name_called_by(part)):
                    lines[part.lineno, name] = line
        return lines

    @cached_property
    def reads(self) -> dict[int, set[str]]:
        """The names of the variables, attributes and fields that each line mentions."""
        by_line = defaultdict(set)
        for node in self._nodes:
            if isinstance(node, ast.expr) and (name := _name_of(node)):
                by_line[node.lineno].add(name)
        return dict(by_line)

    @cached_property
    def writes(self) -> dict[int, set[str]]:
        """The names of those that each line may change. A method that we don't know may change its object."""
        by_line: dict[int, set[str]] = defaultdict(set)
        for node in self._nodes:
            match node:
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    by_line[node.lineno].update(_names_along(node))
                case ast.Call(ast.Attribute(owner, method)) if method not in _CHANGE_NO_STATE:
                    by_line[node.lineno].update(_names_along(owner))
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    for variable in _assignments_to_outer_variables(node):
                        by_line[variable.lineno].add(variable.id)
        return dict(by_line)

    def definition_of(self, code: CodeType) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        return self._functions.get((code.co_firstlineno, code.co_name))

    def statements_of(self, code: CodeType) -> list[Statement]:
        """Those of a function's own body that have something to run, in order."""
        function = self.definition_of(code)
        if function is None:
            return []
        has_code = {line for _, _, line in code.co_lines()}
        statements = _statements(function.body, frozenset(), _ingredients_in(function))
        return [each for each in statements if has_code.intersection(range(each.first, each.last + 1))]

    @cached_property
    def _functions(self) -> dict[tuple[int, str], _Function]:
        functions = {}
        for node in self._nodes:
            if isinstance(node, _Function):
                first_line = min(part.lineno for part in [node, *node.decorator_list])
                functions[first_line, node.name] = node
        return functions


def _statements(body: list[ast.stmt], guard: frozenset[str], ingredients: _Ingredients) -> Iterator[Statement]:
    for node in body:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue  # A docstring.
        blocks = _blocks_of(node)
        last = node.end_lineno or node.lineno
        if blocks:
            last = max(node.lineno, blocks[0][0].lineno - 1)
        yield Statement(node.lineno, last, guard, returns=isinstance(node, ast.Return))
        if isinstance(node, ast.If | ast.While):
            guard = _with_ingredients(_variables_in(node.test), ingredients)
        for block in blocks:
            yield from _statements(block, guard, ingredients)


def _ingredients_in(function: _Function) -> _Ingredients:
    ingredients: _Ingredients = defaultdict(set)
    for node in ast.walk(function):
        match node:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, value=ast.expr() as value):
                made_from = _variables_in(value)
            case ast.For(target, value) | ast.AsyncFor(target, value):
                made_from = _variables_in(value)
            case _:
                continue
        for variable in _variables_in(target):
            ingredients[variable] |= made_from
    return ingredients


def _with_ingredients(variables: set[str], ingredients: _Ingredients) -> frozenset[str]:
    found: set[str] = set()
    while variables:
        found |= variables
        variables = {other for variable in variables for other in ingredients.get(variable, ())} - found
    return frozenset(found)


def _variables_in(node: ast.expr) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and part.id != "self"}


def _blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    """The body of a nested function or class is other code, so it is no block of this one."""
    if isinstance(node, _Function | ast.ClassDef):
        return []
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = [getattr(node, "body", []), *(clause.body for clause in clauses)]
    blocks += [getattr(node, "orelse", []), getattr(node, "finalbody", [])]
    return [block for block in blocks if block]


def _name_of(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name) if name != "self":
            return name
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name
    return None


def _names_along(node: ast.expr) -> Iterator[str]:
    """For `self.orders[key]["paid"]`, these are `paid` and `orders`."""
    while True:
        if name := _name_of(node):
            yield name
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return
        node = node.value


def _assignments_to_outer_variables(function: _Function) -> Iterator[ast.Name]:
    outer = {name for node in function.body if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    if not outer:
        return
    for node in ast.walk(function):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in outer:
            yield node

"""How a failure's message names the user's errors and functions."""

import ast
import inspect
import linecache
import re
import sys
from functools import partial
from traceback import format_exception_only

from callsheet import _settings
from callsheet._fuzz.syntax_trees import syntax_tree
from callsheet._python_source import is_name
from callsheet._redaction.redactor import Redactor
from callsheet._text import clip, plain


def headline(error: BaseException) -> str:
    """The error's type and the start of its message, on one line."""
    lines = format_exception_only(error)
    # A `SyntaxError` opens with indented lines that quote the source.
    line = next((line for line in lines if not line.startswith(" ")), lines[0])
    # A secret that was cut in two could no longer be recognised.
    return clip(new_redactor().text(line.strip().partition("\n")[0]), 200)


def new_redactor() -> Redactor:
    """For text that comes from no block. Each one reads the environment, so keep it for as long as it is needed."""
    return Redactor(_settings.current().redact)


def class_name(kind: type) -> str:
    """With its module if that is in the standard library, where a bare `error` would say little."""
    if kind.__module__ in sys.stdlib_module_names and kind.__module__ != "builtins":
        return f"{kind.__module__}.{kind.__name__}"
    return kind.__name__


def name_of(function: object, otherwise: str) -> str:
    """What the test would call `function`, as far as that can be told."""
    name = getattr(function, "__name__", "")
    if isinstance(function, partial) or not is_name(name):
        return otherwise
    if inspect.ismethod(function):
        return f"{_name_of_holder(function.__self__)}.{name}"
    if getattr(function, "__module__", "") == "json":
        return f"json.{name}"
    return name


def _name_of_holder(holder: object) -> str:
    """A class goes by its name. For an instance of `OrderBook`, the best guess is `order_book`."""
    if isinstance(holder, type):
        return holder.__name__
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(holder).__name__).lower()


def expression_for(function: object, otherwise: str) -> str:
    """A function's name, or the whole of a lambda."""
    source = _lambda_source(function)
    if source is None:
        return name_of(function, otherwise)
    return f"({plain(ast.unparse(source))})"


def call_of(function: object, otherwise: str) -> str:
    """The call of a function with no arguments. For a lambda, that is its body."""
    source = _lambda_source(function)
    if source is None:
        return f"{name_of(function, otherwise)}()"
    return plain(ast.unparse(source.body))


def awaiting(source: str, *, in_async_test: bool) -> str:
    """How a test gets the result of the coroutine that `source` makes."""
    if in_async_test:
        return f"await {source}"
    return f"asyncio.run({source})"


def _lambda_source(function: object) -> ast.Lambda | None:
    """None unless it is a lambda that can be told from any others on its line."""
    if not inspect.isfunction(function) or function.__name__ != "<lambda>":
        return None
    code = function.__code__
    linecache.checkcache(code.co_filename)
    module = syntax_tree("".join(linecache.getlines(code.co_filename, function.__globals__)))
    lambdas = [node for node in ast.walk(module) if isinstance(node, ast.Lambda)]
    alike = [node for node in lambdas if node.lineno == code.co_firstlineno and len(node.args.args) == code.co_argcount]
    return alike[0] if len(alike) == 1 else None

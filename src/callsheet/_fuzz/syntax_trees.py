"""Parses users' source files."""

import ast
import warnings

from callsheet._collector import without_collecting


def syntax_tree(source: str) -> ast.Module:
    """It is empty where the source can't be parsed."""
    # Python 3.11 raises SystemError if a finalizer parses in the middle of a parse, as logging a traceback does.
    try:
        with without_collecting(), warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])

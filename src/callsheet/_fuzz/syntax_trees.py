"""Parses users' source files."""

import ast
import gc


def syntax_tree(source: str) -> ast.Module:
    # Python 3.11 raises SystemError if a finalizer parses in the middle of a parse, as logging a traceback does.
    was_collecting = gc.isenabled()
    try:
        gc.disable()
        return ast.parse(source)
    finally:
        if was_collecting:
            gc.enable()

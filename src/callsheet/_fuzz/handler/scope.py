"""What the test that called the fuzzer has at hand, so that a regression test can be written in its words."""

import ast
import linecache
import sys
from collections.abc import Iterator
from typing import Any

from callsheet._fuzz.syntax_trees import syntax_tree
from callsheet._schema.signatures import users_frames

_FUZZERS = ("fuzz_handler", "afuzz_handler")


class Scope:
    def __init__(self) -> None:
        """Made while the call of the fuzzer is on the stack."""
        self._names: dict[str, Any] = {}
        self._place: tuple[str, int] | None = None
        frame = next(users_frames(), None)
        if frame is not None:
            self._names = {**frame.f_globals, **frame.f_locals}
            self._place = (frame.f_code.co_filename, frame.f_lineno)

    def has(self, name: str, value: object) -> bool:
        return name in self._names and self._names[name] is value

    def names_of(self, value: object) -> Iterator[str]:
        # pytest's rewritten asserts keep values under names that are no identifiers.
        return (name for name, held in self._names.items() if held is value and name.isidentifier())

    def call_of_fuzzer(self) -> ast.Call | None:
        """None where the source is unknown, or doesn't show the tool."""
        if self._place is None:
            return None
        file, line = self._place
        module = syntax_tree("".join(linecache.getlines(file)))
        calls = []
        for node in ast.walk(module):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _FUZZERS:
                if node.lineno <= line <= (node.end_lineno or node.lineno):
                    calls.append(node)
        if len(calls) != 1 or not calls[0].args or isinstance(calls[0].args[0], ast.Starred):
            return None
        return calls[0]


class Imports:
    """The imports that a regression test needs, gathered as it is written."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.lines: set[str] = set()

    def provide(self, module: str, name: str, value: object) -> bool:
        """Makes `name` stand for `value`, if the test has it by that name or can import it."""
        if self._scope.has(name, value):
            return True
        public = module.partition("._")[0]  # As `pathlib` has what `pathlib._local` defines.
        for candidate in (public, module):
            if getattr(sys.modules.get(candidate), name, None) is value:
                if candidate != "builtins":
                    self.lines.add(f"from {candidate} import {name}")
                return True
        return False

    def name_of_class(self, kind: type) -> str:
        path = kind.__qualname__.rpartition("<locals>.")[2]
        outermost, _, inner = path.partition(".")
        value = getattr(sys.modules.get(kind.__module__), outermost, None) if inner else kind
        self.provide(kind.__module__, outermost, value)
        return path

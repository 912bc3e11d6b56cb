"""Gives functions a stand-in's code, and gives them their own back.

A closure is made anew each time that its maker runs, so its code is also swapped among the constants of that maker.
Code is keyed by `id()` throughout, since code from two files can be equal.
"""

import gc
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from operator import is_
from types import CodeType, FunctionType

from callsheet._watching.stand_in_code import Wrap, stand_in_for


class Swaps:
    """There is one for the process, since two fuzzers may watch one function at the same time."""

    def __init__(self, wrap: Wrap) -> None:
        self._wrap = wrap
        self._lock = threading.RLock()
        self._watchers: dict[int, int] = defaultdict(int)
        self._originals: dict[int, tuple[CodeType, CodeType]] = {}
        """Each code that we made, with the user's own. Holding both keeps their ids from being used again."""
        self._holders: dict[int, set[FunctionType]] = defaultdict(set)
        """The functions to which we gave a stand-in for each code."""

    def original(self, code: CodeType) -> CodeType:
        """The user's own code, of which `code` may be our copy or our stand-in."""
        _, original = self._originals.get(id(code), (None, code))
        return original

    def holder_of(self, code: CodeType) -> FunctionType | None:
        """One of the functions that had this code when it came to be watched."""
        with self._lock:
            return next(iter(self._holders.get(id(code), ())), None)

    def add(self, codes: Collection[CodeType], functions: Iterable[FunctionType]) -> None:
        """`functions` are those that may hold the codes."""
        with self._lock:
            for key in map(id, codes):
                self._watchers[key] += 1
            self._bring_up_to_date(functions)

    def remove(self, codes: Collection[CodeType], functions: Iterable[FunctionType]) -> None:
        with self._lock:
            for key in map(id, codes):
                self._watchers[key] -= 1
                if not self._watchers[key]:
                    del self._watchers[key]
            self._bring_up_to_date(functions)
            if not self._watchers:
                self._originals.clear()
                self._holders.clear()

    @contextmanager
    def set_aside(self, code: CodeType) -> Iterator[None]:
        """Meanwhile, the functions that had a stand-in for `code` run at their own speed and depth."""
        with self._lock:
            holders = self._holders[id(code)]
            stand_ins = {function: function.__code__ for function in holders if function.__code__ is not code}
            for function in stand_ins:
                function.__code__ = code
        try:
            yield
        finally:
            with self._lock:
                if id(code) in self._watchers:
                    for function, stand_in in stand_ins.items():
                        function.__code__ = stand_in

    def _bring_up_to_date(self, functions: Iterable[FunctionType]) -> None:
        rewritten: dict[int, CodeType] = {}
        for function in functions:
            original = self.original(function.__code__)
            if id(original) in self._watchers:
                self._holders[id(original)].add(function)
            code = self._rewritten(original, rewritten) if self._watchers else original
            if code is not function.__code__:
                function.__code__ = code

    def _rewritten(self, original: CodeType, done: dict[int, CodeType]) -> CodeType:
        """`original` itself, unless it is watched or holds code that is."""
        if id(original) in done:
            return done[id(original)]
        code = original
        if CodeType in map(type, code.co_consts):
            constants = [self._rewritten(each, done) if type(each) is CodeType else each for each in code.co_consts]
            if not all(map(is_, constants, code.co_consts)):
                code = code.replace(co_consts=tuple(constants))
                self._originals[id(code)] = (code, original)
        if id(original) in self._watchers:
            code = stand_in_for(code, self._wrap)
            self._originals[id(code)] = (code, original)
        done[id(original)] = code
        return code


def all_functions() -> list[FunctionType]:
    # The collector doesn't list what is frozen. To freeze again would also keep all of today's garbage for ever.
    gc.unfreeze()
    return [each for each in gc.get_objects() if type(each) is FunctionType]


def functions_from(files: Collection[str]) -> list[FunctionType]:
    """Every function that exists now and was written in one of these files, those with a stand-in included."""
    endings = tuple(files)
    return [function for function in all_functions() if function.__code__.co_filename.endswith(endings)]

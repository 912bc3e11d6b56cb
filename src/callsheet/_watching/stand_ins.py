"""Has every run of some functions go through one watcher, for as long as a fuzzer or a block lasts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any

from callsheet._watching.stand_in_code import Wrap, can_stand_in_for, codes_in
from callsheet._watching.swapping import Swaps, functions_from


class StandIns:
    def __init__(self, wrap: Wrap) -> None:
        self.wrap = wrap
        self._watched: dict[int, CodeType] = {}
        self._given: list[FunctionType] = []
        self._searched_files: set[str] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        """However it ends, each function then has its own code again."""
        _active.append(self)
        token = _own.set(self)
        try:
            yield
        finally:
            _own.reset(token)
            _active.remove(self)
            _swaps.remove(self._watched.values(), self._functions_in(self._searched_files))

    def watch_functions(self, functions: Iterable[FunctionType]) -> None:
        self._given += functions
        codes = [original(function.__code__) for function in self._given]
        _swaps.add(self._newly_watched(codes), self._given)
        # If one of them makes another, there will be closures with a stand-in, which only a search can find again.
        self._searched_files |= {code.co_filename for code in codes if self._makes_a_watched_function(code)}

    def watch_codes(self, codes: Iterable[CodeType]) -> None:
        """Watches every function that has one of these codes, now or later."""
        codes = list(codes)
        if codes:
            files = {code.co_filename for code in codes}
            self._searched_files |= files
            _swaps.add(self._newly_watched(codes), self._functions_in(files))

    def is_watching(self, code: CodeType) -> bool:
        return id(code) in self._watched or id(original(code)) in self._watched

    def _newly_watched(self, codes: Iterable[CodeType]) -> list[CodeType]:
        new = []
        for code in map(original, codes):
            if id(code) not in self._watched and can_stand_in_for(code):
                self._watched[id(code)] = code
                new.append(code)
        return new

    def _makes_a_watched_function(self, code: CodeType) -> bool:
        return any(self.is_watching(inner) or self._makes_a_watched_function(inner) for inner in codes_in(code))

    def _functions_in(self, files: set[str]) -> list[FunctionType]:
        if not files:
            return self._given  # The search takes 50 ms or more.
        return [*self._given, *functions_from(files)]


def _wrap(function: FunctionType) -> Callable[..., Any]:
    """Hands a run to the watcher whose code made it. A new thread has none, so the latest that watches it will do."""
    code = function.__code__
    own = _own.get()
    if own is not None and own in _active and own.is_watching(code):
        return own.wrap(function)
    for stand_ins in _active[::-1]:
        if stand_ins.is_watching(code):
            return stand_ins.wrap(function)
    return function


_active: list[StandIns] = []
_own: ContextVar[StandIns | None] = ContextVar("callsheet_stand_ins", default=None)
_swaps = Swaps(_wrap)
original = _swaps.original
set_aside = _swaps.set_aside
holder_of = _swaps.holder_of

"""Watches some functions for as long as one fuzzer runs, and collects their visits."""

import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Any

from callsheet._fuzz.tracing.peeking import Scalar, folded, scalars_in
from callsheet._fuzz.tracing.source import SourceFile
from callsheet._fuzz.tracing.stand_in_code import can_stand_in_for
from callsheet._fuzz.tracing.swapping import Swaps, functions_from
from callsheet._fuzz.tracing.visits import OwnCode, Recorder, Stepped, Visit
from callsheet._tracebacks import module_of, owner, owner_of

_SUSPENDS = inspect.CO_COROUTINE | inspect.CO_GENERATOR
_MOST_RECEIVED = 100
_MOST_VISIBLE = 1500


class Watcher:
    def __init__(self, *, reads_values: bool) -> None:
        """Without `reads_values`, a visit holds only the lines that ran."""
        self._reads_values = reads_values
        self._watched: dict[int, CodeType] = {}
        self._given: list[FunctionType] = []
        self._searched_files: set[str] = set()
        self._own_packages: set[str] = set()
        """An installed package that holds a handler is the user's own, as is the rest of it."""
        self._own_codes: dict[int, tuple[CodeType, OwnCode | None]] = {}
        self._sources: dict[str, SourceFile] = {}
        self._visits: list[Visit] = []
        self._times_run: Counter[int] = Counter()
        self._thread = threading.local()

    @contextmanager
    def active(self) -> Iterator[None]:
        """However it ends, each function then has its own code again."""
        _watchers.append(self)
        token = _own_watcher.set(self)
        try:
            yield
        finally:
            _own_watcher.reset(token)
            _watchers.remove(self)
            _swaps.remove(self._watched.values(), self._functions_in(self._searched_files))

    def watch_functions(self, functions: Iterable[FunctionType]) -> None:
        self._given += functions
        _swaps.add(self._newly_watched(function.__code__ for function in self._given), self._given)

    def watch_codes(self, codes: Iterable[CodeType]) -> None:
        """Watches every function that has one of these codes, now or later."""
        new = self._newly_watched(codes)
        if new:
            files = {code.co_filename for code in new}
            self._searched_files |= files
            _swaps.add(new, self._functions_in(files))

    def adopt_package(self, module: str) -> None:
        """Count the package of this module as the user's own."""
        package = module.partition(".")[0]
        if package not in self._own_packages:
            self._own_packages.add(package)
            self._own_codes = {key: entry for key, entry in list(self._own_codes.items()) if entry[1] is not None}

    def is_watching(self, code: CodeType) -> bool:
        return id(original(code)) in self._watched

    def has_run(self, function: FunctionType) -> bool:
        """One that can't be watched is seen only if it runs within a handler."""
        code = original(function.__code__)
        if self.is_watching(code):
            return self._times_run[id(code)] > 0
        return id(code) in self._own_codes

    def take_visits(self) -> list[Visit]:
        """Those since the last time, in the order that they began."""
        visits, self._visits = self._visits, []
        return visits

    def own_code(self, code: CodeType) -> OwnCode:
        code = original(code)
        _, own = self._own_codes.get(id(code), (code, None))
        if own is None:
            if code.co_filename not in self._sources:
                self._sources[code.co_filename] = SourceFile(code.co_filename)
            own = OwnCode(code, self._sources[code.co_filename])
            self._own_codes[id(code)] = (code, own)
        return own

    def run(self, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What a stand-in calls, on whichever thread it runs."""
        __tracebackhide__ = True
        entry = self.own_code(function.__code__)
        running = self._running_here()
        if entry in running:
            return function(*args, **kwargs)  # It calls itself, and is being traced already.
        visit = Visit(entry, received_values([*args, *kwargs.values()]), is_nested=bool(running))
        self._visits.append(visit)
        self._times_run[id(entry.code)] += 1
        if self._reads_values and self._times_run[id(entry.code)].bit_count() == 1:
            visit.visible = self._visible_to(function, args)  # At the first, second, fourth and eighth run, and so on.

        run_step = partial(self._run_step, entry, Recorder(visit, self._own_code_of, reads_values=self._reads_values))
        if function.__code__.co_flags & _SUSPENDS:
            return Stepped(function(*args, **kwargs), run_step)
        return run_step(function, *args, **kwargs)

    def _run_step(
        self, entry: OwnCode, recorder: Recorder, step: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        running = self._running_here()
        running.append(entry)
        try:
            return recorder.run(step, *args, **kwargs)
        finally:
            running.pop()

    def _running_here(self) -> list[OwnCode]:
        running: list[OwnCode] = vars(self._thread).setdefault("running", [])
        return running

    def _newly_watched(self, codes: Iterable[CodeType]) -> list[CodeType]:
        new = []
        for code in map(original, codes):
            if id(code) not in self._watched and can_stand_in_for(code):
                self._watched[id(code)] = code
                new.append(code)
        return new

    def _functions_in(self, files: set[str]) -> list[FunctionType]:
        return [*self._given, *functions_from(files)] if files else self._given

    def _own_code_of(self, frame: FrameType) -> OwnCode | None:
        code = frame.f_code
        known = self._own_codes.get(id(code))
        if known is None:
            is_own = self._is_own(owner(frame), module_of(frame)) and bool(code.co_flags & inspect.CO_OPTIMIZED)
            known = self._own_codes[id(code)] = (code, self.own_code(code) if is_own else None)
        return known[1]

    def _is_own(self, whose: str, module: str) -> bool:
        return whose == "user" or (whose == "library" and module.partition(".")[0] in self._own_packages)

    def _is_own_class(self, kind: type) -> bool:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        if kind is SimpleNamespace:
            return True
        return isinstance(file, str) and self._is_own(owner_of(kind.__module__, file), kind.__module__)

    def _visible_to(self, function: FunctionType, args: tuple[Any, ...]) -> list[tuple[tuple[str, ...], Scalar]]:
        """Its arguments, which hold `self` or a context, its closure, and the globals that it names."""
        code = function.__code__
        roots = dict(zip(code.co_varnames, args[:1], strict=False))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is still empty.
                roots[name] = cell.cell_contents
        roots |= {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
        with suppress(RuntimeError):  # Another thread changed the data.
            return list(scalars_in(roots, self._is_own_class, _MOST_VISIBLE))
        return []


def received_values(values: list[Any]) -> set[str]:
    """What a function was given or gave back, folded. It looks inside containers, dataclasses and Pydantic models."""
    with suppress(RuntimeError):  # Another thread changed the data.
        return {folded(scalar) for _, scalar in scalars_in(values, is_record, _MOST_RECEIVED)}
    return set()


def is_record(kind: type) -> bool:
    return kind is SimpleNamespace or hasattr(kind, "__dataclass_fields__") or hasattr(kind, "model_fields")


def _run(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Hands a run to the fuzzer whose code made it. A new thread has none, so the latest that watches it will do."""
    __tracebackhide__ = True
    for watcher in [_own_watcher.get(), *reversed(_watchers)]:
        if watcher in _watchers and watcher.is_watching(function.__code__):
            return watcher.run(function, args, kwargs)
    return function(*args, **kwargs)


_watchers: list[Watcher] = []
_own_watcher: ContextVar[Watcher | None] = ContextVar("callsheet_watcher", default=None)
_swaps = Swaps(_run)
original = _swaps.original

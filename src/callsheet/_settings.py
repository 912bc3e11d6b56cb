"""What a pytest run sets for every block and fuzzer in it. Outside pytest, the defaults hold."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TextIO, TypeVar, cast

from callsheet._edits import Acceptance, Edit
from callsheet._finding import Finding

T = TypeVar("T")

Mode = Literal["replay", "record", "rerecord", "accept"]
OFFLINE_MODES = ("replay", "accept")
Change = Literal["rewrote", "deleted"]
Selector = str | re.Pattern[str]
"""In `ignore` and `redact`: a JSON path, or a pattern that matches text."""


@dataclass(frozen=True)
class PytestFolders:
    """Where a pytest run takes place. Each path is absolute."""

    root: Path
    invocation: Path
    basetemp: Path | None
    """That of `--basetemp`, if it was given."""


@dataclass(frozen=True)
class Settings:
    mode: Mode = "replay"
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    ignore: Sequence[Selector] = ()
    redact: Sequence[Selector] = ()
    passthrough: Sequence[str] = ()
    keep_headers: Sequence[str] = ()
    models: Mapping[str, str] = field(default_factory=dict)
    """The project's models, each with its reason. Empty means that any model will do."""
    max_output: int = 20_000
    """The characters in a tool's output past which `oversized-output` speaks."""
    seconds: float | None = None
    """The budget of each fuzzer that has none of its own."""
    shows_advice: bool = False
    """Whether advice is printed in full, and so needs its secrets removed."""
    on_advice: Callable[[Sequence[Finding]], None] = lambda findings: None
    """Told of the advice from each block or fuzzer that ends, for pytest's summary."""
    on_gaps: Callable[[Sequence[str]], None] = lambda gaps: None
    """Told of what each fuzzer that passes has left out, if anything."""
    on_cassette: Callable[[Path], None] = lambda path: None
    """Told of each cassette that is opened, which is then known to be in use."""
    on_recorded: Callable[[Path, int, int], None] = lambda path, exchanges, tokens: None
    """Told of each cassette that went live: how many of its exchanges did, and the tokens that they used."""
    on_changed: Callable[[Path, Change], None] = lambda path, change: None
    """Told of each cassette whose file was there before, and has been replaced or removed by recording."""
    on_accepted: Callable[[Acceptance], None] | None = None
    """Told of each cassette that `accept` changed, or refused to. With None, the block prints that itself."""
    on_edit: Callable[[BaseException, Edit], None] = lambda error, edit: None
    """Told of each mismatch that `accept` may cure, with the first change that it shows."""
    test_command: Callable[[], str | None] = lambda: None
    """Gives the command that runs just the current test."""
    test_id: Callable[[], str] = lambda: ""
    """Gives the node id of the current test."""
    shared_base_url: Callable[[], str | None] = lambda: None
    """Gives the address of the server that lasts the whole run, once that is up."""
    uses_shared_server: Callable[[], bool] = lambda: False
    """Says whether the current test has asked for that server."""
    module_cassettes: Callable[[], Path | None] = lambda: None
    """Gives the folder of the cassettes of the current test's module."""
    terminal: Callable[[], TextIO | None] = lambda: sys.stderr if sys.stderr and sys.stderr.isatty() else None
    """Gives the terminal on which to show progress, if there is one."""
    folders: PytestFolders | None = None
    """None outside pytest, and where the plugin is disabled."""


def as_list(given: Iterable[T]) -> list[T]:
    """An argument that takes a list. One bare string or pattern counts as a list of one."""
    if isinstance(given, str | re.Pattern):
        return [cast(T, given)]
    return list(given)


_stack = [Settings()]


def current() -> Settings:
    return _stack[-1]


@contextmanager
def applied(settings: Settings) -> Iterator[None]:
    _stack.append(settings)
    try:
        yield
    finally:
        _stack.pop()

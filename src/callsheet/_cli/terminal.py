"""Output: colour and progress on a terminal, plain text anywhere else."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

from callsheet._text import plain

# Exit statuses. The last two are what a shell reports for SIGINT and SIGPIPE.
CLEAN = 0
FAILING = 1
UNUSABLE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

T = TypeVar("T")

_STYLES = {
    "heading": "bold",
    "user": "green",
    "call": "cyan",
    "output": "blue",
    "error": "red",
    "rejected": "bold red",
    "broken": "bold red",
    "advice": "yellow",
    "-": "red",
    "+": "green",
    "@": "cyan",
}


class Terminal:
    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self._console = None
        if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
            from rich.console import Console

            self._console = Console(highlight=False)

    def line(self, text: str = "", kind: str = "") -> None:
        """Print text that is already plain. It is never read as markup, and never wrapped."""
        if self._console:
            self._console.out(text, style=_STYLES.get(kind))
        else:
            print(text)

    def error(self, text: str) -> None:
        sys.stdout.flush()
        print(f"error: {plain(text)}", file=sys.stderr)

    def progress(self, work: Sequence[T], description: str) -> Iterator[T]:
        """The members of `work`, under a bar that goes away at the end."""
        if not sys.stderr.isatty():
            yield from work
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

        description_and_bar = Progress.get_default_columns()[:2]
        columns = (*description_and_bar, MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(work, description=description)

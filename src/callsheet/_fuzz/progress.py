"""A line on the terminal that shows how a long search is going, and is wiped when it ends."""

from contextlib import suppress

from callsheet import _settings
from callsheet._fuzz.budget import Budget

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN = 0.25
# The cursor is saved and put back, and the line doesn't wrap, so pytest's own row of dots goes on where it was.
_IN_PLACE = "\x1b7\x1b[?7l{text}\x1b[K\x1b[?7h\x1b8"


class Progress:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._terminal = _settings.current().terminal()
        self._due = _QUIET_SECONDS

    def show(self, status: str) -> None:
        elapsed = self._budget.elapsed
        if elapsed < self._due:
            return
        self._due = elapsed + _SECONDS_BETWEEN
        clock = f"{elapsed:.0f} s"
        if self._budget.seconds is not None:
            clock += f" of {self._budget.seconds:g}"
        self._write(f" fuzzing: {status}, {clock}")

    def wipe(self) -> None:
        if self._due > _QUIET_SECONDS:
            self._write("")

    def _write(self, text: str) -> None:
        if self._terminal is not None:
            with suppress(OSError, ValueError):  # The terminal has gone.
                self._terminal.write(_IN_PLACE.format(text=text))
                self._terminal.flush()

"""How much longer than its timeout code may run before it is interrupted, in case it is only warming up.

Interrupting would not do: a cache that never gets filled stays cold, and half an import can't be undone.
"""

import sys

from callsheet._guard.foreign import is_importing
from callsheet._tracebacks import frames_by_thread, outwards

_EXTRA_TIMEOUTS = 3
_LEAST_EXTRA = 2.0
_IMPORT_STEP = 0.5
_MOST_FOR_IMPORTS = 30.0


class Patience:
    """One wait for the code. It reads no clock, since a test may have frozen that."""

    def __init__(self, timeout: float | None, *, may_be_cold: bool = False) -> None:
        self.seconds = timeout
        """How long to wait at first. None is for ever."""
        self._left_for_imports = 0.0
        self._module_count = len(sys.modules)
        if may_be_cold and timeout is not None:
            self.seconds = timeout + max(_EXTRA_TIMEOUTS * timeout, _LEAST_EXTRA)
            self._left_for_imports = _MOST_FOR_IMPORTS

    def more(self) -> float:
        """How much longer to wait, now that the time is up. Once it is 0, it stays so."""
        if self._left_for_imports > 0 and self._imports_go_on():
            self._left_for_imports -= _IMPORT_STEP
            return _IMPORT_STEP
        self._left_for_imports = 0
        return 0

    def _imports_go_on(self) -> bool:
        before, self._module_count = self._module_count, len(sys.modules)
        if self._module_count > before:
            return True
        return any(is_importing(outwards(frame)) for frame in frames_by_thread().values())

"""What a trace function may read from the frame that it is given."""

import ctypes
import dis
import sys
from types import CodeType, FrameType
from typing import Any

_RESUME = dis.opmap["RESUME"]
_WHERE_IT_RESUMES = 0b11
"""These bits of the instruction's argument are zero at the start of a function, and not after `yield` or `await`."""


def has_just_begun(frame: FrameType) -> bool:
    """For a "call" event, which a coroutine or a generator also has each time that it goes on."""
    instruction, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return instruction == _RESUME and not argument & _WHERE_IT_RESUMES


if sys.version_info >= (3, 13):

    def can_read_variables(code: CodeType) -> bool:
        return True

    def variables_of(frame: FrameType) -> dict[str, Any]:
        return dict(frame.f_locals)

else:
    _write_back = ctypes.pythonapi.PyFrame_LocalsToFast

    def can_read_variables(code: CodeType) -> bool:
        """`f_locals` refills the very dict that `locals()` gave the function, which may be using it as data."""
        return {"locals", "vars", "exec"}.isdisjoint(code.co_names)

    def variables_of(frame: FrameType) -> dict[str, Any]:
        """`f_locals` is a snapshot, which Python writes back after the trace function.

        That would undo what another thread did to a shared variable meanwhile. So it is written back at once, with no
        call in between at which threads could switch. It is then emptied, so that it keeps nothing alive.
        """
        handle = ctypes.py_object(frame)
        snapshot = frame.f_locals
        _write_back(handle, 0)
        variables = dict(snapshot)
        snapshot.clear()
        return variables

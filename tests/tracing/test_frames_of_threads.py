import gc
import sys
import threading

from callsheet._tracebacks import frames_by_thread


def test_no_garbage_is_collected_while_python_lists_its_threads(monkeypatch):
    real, could_collect = sys._current_frames, []

    def listing():
        could_collect.append(gc.isenabled())
        return real()

    monkeypatch.setattr(sys, "_current_frames", listing)
    assert threading.get_ident() in frames_by_thread()
    assert could_collect == [False]
    assert gc.isenabled()

"""The audit hook changes nothing for the events that the guard doesn't judge."""

import inspect
import sqlite3
import sys
import threading
import weakref

from fuzzing_tools import NO_ARGUMENTS

from callsheet import fuzz_handler


def test_threads_may_set_their_trace_functions_at_once():
    errors = []

    def set_again_and_again():
        for _ in range(20_000):
            try:
                sys.settrace(sys.gettrace())
            except RuntimeError as error:
                errors.append(error)

    def handler():
        threads = [threading.Thread(target=set_again_and_again) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        fuzz_handler(NO_ARGUMENTS, handler, max_examples=0, timeout=None)
    finally:
        sys.setswitchinterval(interval)
    assert errors == []


def test_an_audited_frame_or_connection_is_not_kept_alive():
    class Lease:
        pass

    def borrow():
        lease = Lease()
        connection = sqlite3.connect(":memory:")
        connection.close()
        inspect.currentframe()
        return weakref.ref(lease), weakref.ref(connection)

    survivors = []
    fuzz_handler(NO_ARGUMENTS, lambda: 0, invariant=lambda *_: survivors.extend(ref() for ref in borrow()))
    assert set(survivors) == {None}

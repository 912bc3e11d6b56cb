"""The names by which the fuzzers know other packages' frames and threads.

No package promises these names, so tests/fuzz_handler/test_foreign_names.py tries each of them.
"""

import asyncio
import threading
from collections.abc import Iterable
from types import FrameType

from callsheet._tracebacks import module_of, outwards, owner

# The guard lets these through. If one is renamed, what it does is refused like any other effect.
_PROBES = ("platform", "uuid", "ctypes.util", "distro")
_TEST_TOOLS = ("_pytest", "hypothesis", "coverage", "pytest_cov")
_IMPORT_SYSTEM = ("importlib._bootstrap", "importlib._bootstrap_external")
_SOCKET_PAIRS = (("socket", "socketpair"), ("socket", "_fallback_socketpair"))
"""On Windows, an event loop makes its pair of sockets by connecting to itself."""

_EVENT_LOOP = (asyncio.Handle.__module__,)
"""Where a loop runs each callback. It is looked up and not spelt, since without it the guard would excuse too much."""

_POOL_MODULES = ("concurrent.futures.thread", "anyio._backends._asyncio")
"""If one is renamed, code that timed out is left running in its pool. The timeout is still reported."""

_LASTING_THREADS = ("asyncio_", "ThreadPoolExecutor", "AnyIO", "Dummy")
"""If one is renamed, a fuzzer waits half a second for that thread in vain."""


def is_housekeeping(frame: FrameType) -> bool:
    """Whether an event comes from an import, from the test tools, or from a library asking what machine it is on."""
    through_library = False
    for caller in outwards(frame):
        whose = owner(caller)
        if whose in ("user", "ours"):
            return False
        if _is_in(caller, _EVENT_LOOP):
            # Whoever runs the loop did not ask for what its tasks and callbacks do.
            return False
        if _is_in(caller, _IMPORT_SYSTEM):
            return True
        if _is_in(caller, _PROBES + _TEST_TOOLS) and not through_library:
            return True
        if (module_of(caller), caller.f_code.co_name) in _SOCKET_PAIRS:
            return True
        if whose == "library":
            through_library = True
    return False


def is_pool_worker(stack: Iterable[FrameType]) -> bool:
    """Whether a thread's stack is that of a worker in a thread pool."""
    return any(_is_in(frame, _POOL_MODULES) for frame in stack)


def is_importing(stack: Iterable[FrameType]) -> bool:
    return any(_is_in(frame, _IMPORT_SYSTEM) for frame in stack)


def outlives_its_work(thread: threading.Thread) -> bool:
    """A pool's worker idles until the pool is closed, and a thread that `threading` did not start can't be joined."""
    return thread.name.startswith(_LASTING_THREADS)


def _is_in(frame: FrameType, modules: Iterable[str]) -> bool:
    """Whether a frame's code is in one of these modules or packages."""
    name = module_of(frame)
    return any(name == module or name.startswith(f"{module}.") for module in modules)

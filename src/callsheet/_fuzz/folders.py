"""Where fuzzed code may change files."""

import os
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from callsheet._fuzz.frames import outwards
from callsheet._tracebacks import module_of

_SINKS = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty")


class Folders:
    """The temporary folder, less any project that lies inside it. The nearest enclosing folder decides."""

    def __init__(self) -> None:
        kept, scratch = [Path(sys.prefix)], [Path(tempfile.gettempdir())]
        if config := _pytest_config():
            kept += [config.rootpath, config.invocation_params.dir]
            if basetemp := config.getoption("basetemp"):
                scratch.append(config.invocation_params.dir / basetemp)
        elif script := getattr(sys.modules.get("__main__"), "__file__", None):
            kept.append(Path(script).parent)
        if os.name == "posix":
            scratch.append(Path("/tmp"))  # On macOS, and under some CI, it is not what `tempfile` names.
        self._is_scratch = {folder.resolve(): False for folder in kept} | {folder.resolve(): True for folder in scratch}

    def may_write(self, path: str) -> bool:
        """To a file, or to whatever it links to."""
        return path in _SINKS or path.startswith("/dev/fd/") or self._inside(Path(os.path.realpath(path)))

    def may_unlink(self, path: str) -> bool:
        """To remove, rename or make a name. A link is itself and not its target, and a folder is all that it holds."""
        folder, name = os.path.split(path)
        real = Path(os.path.realpath(path)) if name in ("", ".", "..") else Path(os.path.realpath(folder), name)
        return self._inside(real) and not any(known.is_relative_to(real) for known in self._is_scratch)

    def _inside(self, path: Path) -> bool:
        return next((self._is_scratch[folder] for folder in (path, *path.parents) if folder in self._is_scratch), False)


def _pytest_config() -> pytest.Config | None:
    """That of the innermost pytest run. It is read off the stack, so that it is found with the plugin disabled too."""
    stacks = sys._current_frames()
    for thread in (threading.get_ident(), threading.main_thread().ident):
        for frame in outwards(stacks.get(thread or 0)):
            if module_of(frame) == "_pytest.runner" and isinstance(item := frame.f_locals.get("item"), pytest.Item):
                return item.config
    return None

"""Where fuzzed code may change files."""

import inspect
import os
import sys
import tempfile
from pathlib import Path

from callsheet import _settings
from callsheet._guard.frames import outwards
from callsheet._tracebacks import owner

_SINKS = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty")

# These are read early, since a test may clear the environment.
_UNDER_PYTEST = "PYTEST_VERSION" in os.environ
_SHELLS_FOLDER = os.environ.get("PWD", "")


class Folders:
    """The temporary folder, less any project that lies inside it. The nearest enclosing folder decides."""

    def __init__(self) -> None:
        kept, scratch = [Path(sys.prefix)], [Path(tempfile.gettempdir())]
        if os.name == "posix":
            scratch.append(Path("/tmp"))  # On macOS, and under some CI, it is not what `tempfile` names.
        run = _settings.current().folders
        self.are_guessed = run is None and _UNDER_PYTEST
        """Whether this is a pytest run whose folders are unknown, because the plugin is disabled."""
        if run is not None:
            kept += [run.root, run.invocation]
            if run.basetemp is not None:
                scratch.append(run.basetemp)
        elif self.are_guessed:
            kept += _possible_projects(scratch)
        elif script := getattr(sys.modules.get("__main__"), "__file__", None):
            kept.append(Path(script).parent)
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


def _possible_projects(temporary_folders: list[Path]) -> list[Path]:
    """The whole of each entry of a temporary folder that holds the calling test, or the folder of the user's shell.

    Where the project's root is unknown, it could be any folder above these, so the widest guess is the safe one.
    """
    clues = [frame.f_code.co_filename for frame in outwards(inspect.currentframe()) if owner(frame) == "user"]
    places = [Path(clue).resolve() for clue in [*clues, _SHELLS_FOLDER] if os.path.isabs(clue)]
    tops = {folder.resolve() for folder in temporary_folders}
    return [folder for place in places for folder in (place, *place.parents) if folder.parent in tops]

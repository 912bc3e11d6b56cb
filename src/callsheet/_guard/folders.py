"""Where fuzzed code may change files."""

import inspect
import os
import sys
import tempfile
from pathlib import Path

from callsheet import _settings
from callsheet._tracebacks import outwards, owner

_SINKS = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty")

# These are read early, since a test may clear the environment.
_UNDER_PYTEST = "PYTEST_VERSION" in os.environ
_SHELLS_FOLDER = os.environ.get("PWD", "")


class Folders:
    """The temporary folder, less any project that lies inside it. The nearest enclosing folder decides."""

    def __init__(self) -> None:
        kept = [Path(sys.prefix)]
        scratch = [Path(tempfile.gettempdir())]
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
        else:
            main_file = getattr(sys.modules.get("__main__"), "__file__", None)
            if main_file:
                kept.append(Path(main_file).parent)
        self._kept = {folder.resolve() for folder in kept}
        self._scratch = {folder.resolve() for folder in scratch}

    def may_write(self, path: str) -> bool:
        """Whether a file may be changed. For a link, that is the file that it leads to."""
        if path in _SINKS or path.startswith("/dev/fd/"):
            return True
        return self._is_scratch(Path(os.path.realpath(path)))

    def may_unlink(self, path: str) -> bool:
        """Whether a name may be removed, renamed or made. For a link, that is the link itself."""
        folder, name = os.path.split(path)
        if name in ("", ".", ".."):
            real = Path(os.path.realpath(path))
        else:
            real = Path(os.path.realpath(folder), name)
        # A folder takes all that it holds with it, and that must not be a project or a whole temporary folder.
        holds_a_known_folder = any(known.is_relative_to(real) for known in self._kept | self._scratch)
        return self._is_scratch(real) and not holds_a_known_folder

    def _is_scratch(self, path: Path) -> bool:
        for folder in (path, *path.parents):
            if folder in self._scratch:
                return True
            if folder in self._kept:
                return False
        return False


def _possible_projects(temporary_folders: list[Path]) -> list[Path]:
    """Guesses at a project that lies in a temporary folder, from the calling test's file and the shell's folder.

    The project's root could be any folder above these, so the widest guess is the safe one. For a test in
    `/tmp/shop/app/tests`, that is all of `/tmp/shop`.
    """
    clues = [frame.f_code.co_filename for frame in outwards(inspect.currentframe()) if owner(frame) == "user"]
    places = [Path(clue).resolve() for clue in [*clues, _SHELLS_FOLDER] if os.path.isabs(clue)]
    tops = {folder.resolve() for folder in temporary_folders}
    projects = []
    for place in places:
        projects += [folder for folder in (place, *place.parents) if folder.parent in tops]
    return projects

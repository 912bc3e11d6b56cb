"""Which of Python's audit events start a process or change a file."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from callsheet._guard.folders import Folders

Judge = Callable[[Folders, tuple[Any, ...]], str | None]
"""What an event's arguments amount to, as the end of "tried to ...", or None where it is harmless."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC


class _PathArgument(NamedTuple):
    """Where among an event's arguments a path is, and where the descriptor of the folder that it is relative to."""

    path: int
    folder: int | None = None

    def read(self, args: tuple[Any, ...]) -> str | None:
        if self.folder is None or self.folder >= len(args):
            return _path(args[self.path])
        return _path(args[self.path], args[self.folder])


def _path(path: Any, folder_descriptor: Any = None) -> str | None:
    """None for an open file, which was judged when it was opened, and for a name that the system will reject."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    name = os.fsdecode(path)
    if "\0" in name:
        return None
    has_folder = isinstance(folder_descriptor, int) and folder_descriptor >= 0
    if not has_folder or os.path.isabs(name):
        return name
    folder = f"/proc/self/fd/{folder_descriptor}"
    if not os.path.islink(folder):
        return None  # Only Linux says which folder a descriptor stands for.
    return os.path.join(os.readlink(folder), name)


def _open(folders: Folders, args: tuple[Any, ...]) -> str | None:
    flags = args[2]
    if not flags & _WRITING:
        return None
    path = _path(args[0])
    if path is None or folders.may_write(path):
        return None
    return f"write to {os.path.abspath(path)!r}"


def _alter(argument: _PathArgument, folders: Folders, args: tuple[Any, ...]) -> str | None:
    path = argument.read(args)
    if path is None or folders.may_write(path):
        return None
    return f"change {os.path.abspath(path)!r}"


def _unlink(verb: str, arguments: list[_PathArgument], folders: Folders, args: tuple[Any, ...]) -> str | None:
    for argument in arguments:
        path = argument.read(args)
        if path is not None and not folders.may_unlink(path):
            return f"{verb} {os.path.abspath(path)!r}"
    return None


def _create(argument: _PathArgument, folders: Folders, args: tuple[Any, ...]) -> str | None:
    path = argument.read(args)
    if path is None or folders.may_unlink(path):
        return None
    if os.path.lexists(path):
        return None  # The call will change nothing, as in `makedirs(exist_ok=True)`.
    return f"create {os.path.abspath(path)!r}"


def _start_program(folders: Folders, args: tuple[Any, ...]) -> str:
    # Only the program is named, since its arguments and its variables may hold secrets.
    command = _path(args[0]) or ""
    words = command.split()
    if words and "=" not in words[0]:
        return f"start the process {words[0]!r}"
    return "start a process"


def _start_unnamed(folders: Folders, args: tuple[Any, ...]) -> str:
    return "start a process"


def _signal(folders: Folders, args: tuple[Any, ...]) -> str | None:
    process, number = args[:2]
    if number == 0:
        return None  # This only asks whether the process exists.
    return f"send a signal to process {process}"


EVENTS: dict[str, tuple[str, Judge]] = {
    "subprocess.Popen": ("subprocess", _start_program),
    "os.system": ("subprocess", _start_program),
    "os.exec": ("subprocess", _start_program),
    "os.posix_spawn": ("subprocess", _start_program),
    "os.startfile": ("subprocess", _start_program),
    "os.spawn": ("subprocess", _start_unnamed),
    "os.fork": ("subprocess", _start_unnamed),
    "os.forkpty": ("subprocess", _start_unnamed),
    "_posixsubprocess.fork_exec": ("subprocess", _start_unnamed),
    "_winapi.CreateProcess": ("subprocess", _start_unnamed),
    "os.kill": ("subprocess", _signal),
    "os.killpg": ("subprocess", _signal),
    "open": ("files", _open),
    "os.truncate": ("files", partial(_alter, _PathArgument(0))),
    "os.chflags": ("files", partial(_alter, _PathArgument(0))),
    "os.setxattr": ("files", partial(_alter, _PathArgument(0))),
    "os.removexattr": ("files", partial(_alter, _PathArgument(0))),
    "os.chmod": ("files", partial(_alter, _PathArgument(0, folder=-1))),
    "os.chown": ("files", partial(_alter, _PathArgument(0, folder=-1))),
    "os.utime": ("files", partial(_alter, _PathArgument(0, folder=-1))),
    "os.remove": ("files", partial(_unlink, "delete", [_PathArgument(0, folder=1)])),
    "os.rmdir": ("files", partial(_unlink, "delete", [_PathArgument(0, folder=1)])),
    "shutil.rmtree": ("files", partial(_unlink, "delete", [_PathArgument(0, folder=1)])),
    "os.rename": (
        "files",
        partial(_unlink, "move or replace", [_PathArgument(0, folder=2), _PathArgument(1, folder=3)]),
    ),
    "os.mkdir": ("files", partial(_create, _PathArgument(0, folder=2))),
    "os.link": ("files", partial(_create, _PathArgument(1, folder=3))),
    "os.symlink": ("files", partial(_create, _PathArgument(1, folder=2))),
}
"""For each event's name: its kind of effect, as `effects=` spells it, and its judge."""

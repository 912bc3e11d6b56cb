"""Which of Python's audit events are effects on the world outside the test."""

import ipaddress
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from callsheet._guard.folders import Folders

Judge = Callable[[Folders, tuple[Any, ...]], str | None]
"""What an event's arguments amount to, as the end of "tried to ...", or None where it is harmless."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC


def _path(path: Any, folder_descriptor: Any = None) -> str | None:
    """None for an open file, which was judged when it was opened, and for a name that the system will reject."""
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in (name := os.fsdecode(path)):
        return None
    if isinstance(folder_descriptor, int) and folder_descriptor >= 0 and not os.path.isabs(name):
        folder = f"/proc/self/fd/{folder_descriptor}"
        return os.path.join(os.readlink(folder), name) if os.path.islink(folder) else None
    return name


def _open(folders: Folders, args: tuple[Any, ...]) -> str | None:
    path = _path(args[0]) if args[2] & _WRITING else None
    return None if path is None or folders.may_write(path) else f"write to {os.path.abspath(path)!r}"


def _alter(folders: Folders, args: tuple[Any, ...], *, descriptor: int | None = None) -> str | None:
    path = _path(args[0], args[descriptor] if descriptor else None)
    return None if path is None or folders.may_write(path) else f"change {os.path.abspath(path)!r}"


def _relink(verb: str, places: list[tuple[int, int]], folders: Folders, args: tuple[Any, ...]) -> str | None:
    for name, descriptor in places:
        path = _path(args[name], args[descriptor] if descriptor < len(args) else None)
        if path is not None and not folders.may_unlink(path) and not (verb == "create" and os.path.lexists(path)):
            return f"{verb} {os.path.abspath(path)!r}"
    return None


def _start(index: int | None, folders: Folders, args: tuple[Any, ...]) -> str:
    # Only the program is named, since its arguments and its variables may hold secrets.
    words = (_path(args[index]) or "").split() if index is not None else []
    return f"start the process {words[0]!r}" if words and "=" not in words[0] else "start a process"


def _signal(folders: Folders, args: tuple[Any, ...]) -> str | None:
    return f"send a signal to process {args[0]}" if args[1] else None


def _reach(folders: Folders, args: tuple[Any, ...]) -> str | None:
    address = args[1]
    if address is None:
        return None
    return f"connect to {':'.join(map(str, address[:2])) if isinstance(address, tuple) else address!r}"


def _look_up(folders: Folders, args: tuple[Any, ...]) -> str | None:
    """A lookup of this machine, or of an address, sends nothing. The connection that follows is judged itself."""
    host = os.fsdecode(args[0] or "")
    if host in ("", "localhost", socket.gethostname()):
        return None
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return f"look up the host {host!r}"
    return None


EVENTS: dict[str, tuple[str, Judge]] = {
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.startfile"),
        ("subprocess", partial(_start, 0)),
    ),
    **dict.fromkeys(
        ("os.spawn", "os.fork", "os.forkpty", "_posixsubprocess.fork_exec", "_winapi.CreateProcess"),
        ("subprocess", partial(_start, None)),
    ),
    **dict.fromkeys(("os.kill", "os.killpg"), ("subprocess", _signal)),
    "open": ("files", _open),
    **dict.fromkeys(("os.truncate", "os.chflags", "os.setxattr", "os.removexattr"), ("files", _alter)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), ("files", partial(_alter, descriptor=-1))),
    **dict.fromkeys(("os.remove", "os.rmdir", "shutil.rmtree"), ("files", partial(_relink, "delete", [(0, 1)]))),
    "os.rename": ("files", partial(_relink, "move or replace", [(0, 2), (1, 3)])),
    "os.mkdir": ("files", partial(_relink, "create", [(0, 2)])),
    "os.link": ("files", partial(_relink, "create", [(1, 3)])),
    "os.symlink": ("files", partial(_relink, "create", [(1, 2)])),
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), ("network", _reach)),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), ("network", _look_up)),
}

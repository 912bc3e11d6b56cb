"""The guard that refuses processes, changes to files and connections. It is a seat belt, not a sandbox."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

from callsheet._guard import audit_hook, network, sockets, sqlite
from callsheet._guard.audit_events import EVENTS, Judge
from callsheet._guard.folders import Folders
from callsheet._guard.foreign import is_housekeeping
from callsheet._guard.frames import fuzzed_stack, past_stand_ins
from callsheet._guard.permissions import Permissions, permission_for
from callsheet._roster import Roster
from callsheet._tracebacks import PACKAGE, placed_on_stack
from callsheet._transports.patching.patches import Shared
from callsheet._wire.request_heads import Head
from callsheet._wire.side_services import cure_for_download

_HOW_TO_AVOID = {
    "subprocess": "mock the call that starts it",
    "files": "point the code at tmp_path",
    "network": "mock the client (respx and the like still answer)",
}


class EffectRefused(BaseException):
    """Raised in fuzzed code in place of an effect. It is no `Exception`, so that a retry loop lets it through."""

    __module__ = PACKAGE


@dataclass(frozen=True)
class Effect:
    kind: str
    action: str
    """The end of "tried to ..."."""
    error: EffectRefused
    """With a traceback that ends at the user's line."""
    advice: str


class Guard:
    """While it is `active`, every thread is watched, since fuzzed code may hand its work to any."""

    def __init__(self, permitted: Iterable[str] | str = ()) -> None:
        self.permissions = Permissions(permitted)
        self._folders = Folders()
        self._thread = threading.local()
        self.refused: Effect | None = None
        """The first effect that was refused, whether or not the code swallowed the error."""

    @contextmanager
    def active(self) -> Iterator[None]:
        with _guards.including(self), _hooks:
            yield

    @contextmanager
    def watching_this_thread(self, watched: bool) -> Iterator[None]:
        """Lets the fuzzer's own thread off between calls."""
        before = getattr(self._thread, "watched", True)
        self._thread.watched = watched
        try:
            yield
        finally:
            self._thread.watched = before

    def judge(self, event: str, args: tuple[Any, ...], caller: FrameType) -> None:
        """Raises `EffectRefused` if an audit event is an effect that is not permitted."""
        if event in network.EVENTS:
            self._judge_contact(event, args, caller)
        else:
            self._judge_change(event, args, caller)

    def judge_request(self, connection: Any, head: Head, caller: FrameType) -> None:
        """Raises `EffectRefused` if an HTTP request is for a host that is not permitted."""
        if self._watches("network"):
            self._refuse_contact(network.request(self.permissions, connection, head), caller)

    def refuses_sqlite_write(self, file: str | None, caller: FrameType) -> bool:
        if not self._watches("files") or (file and self._folders.may_write(file)) or is_housekeeping(caller):
            return False
        database = f"the database {file!r}" if file else "an attached database whose file is unknown"
        self._remember("files", f"write to {database}", caller)
        return True

    def _judge_change(self, event: str, args: tuple[Any, ...], caller: FrameType) -> None:
        describe: Judge
        if event == sqlite.OPENING:
            kind = "files"
            describe = partial(sqlite.opening, caller=caller)
            caller = sqlite.opener(caller)
        else:
            kind, describe = EVENTS[event]
        if not self._watches(kind):
            return
        action = describe(self._folders, args)
        if action and not is_housekeeping(caller):
            self._remember(kind, action, caller)
            raise EffectRefused(f"refused to {action}")

    def _judge_contact(self, event: str, args: tuple[Any, ...], caller: FrameType) -> None:
        if not self._watches("network"):
            return
        try:
            self._refuse_contact(network.EVENTS[event](self.permissions, args), caller)
        except EffectRefused:
            if event == "socket.connect":
                args[0].close()  # Most callers close it only after an `OSError`.
            raise

    def _refuse_contact(self, contact: network.Contact | None, caller: FrameType) -> None:
        if contact and not is_housekeeping(past_stand_ins(caller)):
            self._remember("network", contact.action, caller, contact.host)
            raise EffectRefused(f"refused to {contact.action}")

    def _watches(self, kind: str) -> bool:
        return not self.permissions.cover(kind) and getattr(self._thread, "watched", True)

    def _remember(self, kind: str, action: str, caller: FrameType, host: str | None = None) -> None:
        if self.refused is None:
            error = placed_on_stack(EffectRefused(f"refused to {action}"), fuzzed_stack(caller))
            self.refused = Effect(kind, action, error, self._advice(kind, host))

    def _advice(self, kind: str, host: str | None) -> str:
        if cure := cure_for_download(host):
            return f'{cure} Or permit that host for every example with effects=["{permission_for(host)}"].'
        narrowest = permission_for(host)
        if narrowest is not None:
            return (
                f'{_HOW_TO_AVOID[kind]}, or permit that host for every example with effects=["{narrowest}"], '
                f'or all hosts with effects=["{kind}"].'
            )
        advice = f'{_HOW_TO_AVOID[kind]}, or permit it for every example with effects=["{kind}"].'
        if kind == "files" and self._folders.are_guessed:
            advice += " If that file is in tmp_path, run with `-p callsheet`: only the plugin knows where tmp_path is."
        return advice


_WATCHED_EVENTS = frozenset([*EVENTS, *network.EVENTS, sqlite.OPENING])
_guards: Roster[Guard] = Roster("guard")


@contextmanager
def _installed() -> Iterator[None]:
    with (
        audit_hook.listening(_WATCHED_EVENTS, _on_event),
        sqlite.watching(_on_sqlite_write),
        sockets.watching(_on_request, _on_lookup),
    ):
        yield


_hooks = Shared(_installed)
"""Fuzzers that overlap may end in any order, so they share one set."""


def _on_event(event: str, args: tuple[Any, ...], caller: FrameType) -> None:
    guard = _guards.on_duty()
    if guard is not None:
        guard.judge(event, args, caller)


def _on_sqlite_write(file: str | None, caller: FrameType) -> bool:
    guard = _guards.on_duty()  # A connection can outlive the guard, and still ask.
    return guard is not None and guard.refuses_sqlite_write(file, caller)


def _on_request(connection: Any, head: Head) -> None:
    guard = _guards.on_duty()
    if guard is not None:
        guard.judge_request(connection, head, sys._getframe())


def _on_lookup(name: str, addresses: list[str]) -> None:
    for guard in _guards.members():
        guard.permissions.note_lookup(name, addresses)

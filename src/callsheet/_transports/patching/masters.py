"""Whom the running code works for. `watching` keeps this up to date."""

import threading
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from callsheet._relay.messages import Master

master_of_context: ContextVar[Master] = ContextVar("callsheet_master", default=None)
master_of_thread: WeakKeyDictionary[threading.Thread, Master] = WeakKeyDictionary()
"""A new thread inherits no context, so it inherits its master here."""


def current_master() -> Master:
    return master_of_context.get() or master_of_thread.get(threading.current_thread())

"""Closes the two gaps through which vcrpy lets an `http.client` request out."""

import http.client
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any
from unittest import mock

import vcr.patch

from callsheet._intercept.routing import going_live, receiver_of

Patch = tuple[object, str, object]

_REAL = {"HTTPConnection": vcr.patch._HTTPConnection, "HTTPSConnection": vcr.patch._HTTPSConnection}
_resetting = threading.RLock()


@cache
def optional_module(name: str) -> ModuleType | None:
    try:
        return import_module(name)
    except ImportError:
        return None


def connection_patches() -> Iterator[Patch]:
    # vcrpy lifts every patch, for all threads, whenever it builds a real connection, because a few methods look
    # their own class up by name. Other threads would go live meanwhile, so those methods get the real names instead.
    yield from _methods_with_real_names()
    yield vcr.patch, "force_reset", _real_connection

    original = _REAL["HTTPConnection"].putrequest

    def putrequest(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        if receiver := receiver_of(f"http://{host}:{connection.port}{url}", {}):
            raise receiver.refuse(
                f"a request to {host} came from a connection that vcrpy can't intercept, so it was not sent. "
                "Look the class up when it is used, as `http.client.HTTPSConnection(...)`, "
                f'or let it out with passthrough=["{host}"].'
            )
        original(connection, method, url, *args, **kwargs)

    yield _REAL["HTTPConnection"], "putrequest", putrequest


@cache
def _methods_with_real_names() -> list[Patch]:
    patches: list[Patch] = []
    for module in filter(None, [http.client, optional_module("urllib3.connection")]):
        for owner in (getattr(module, name) for name in _REAL):
            for name, method in vars(owner).items():
                if isinstance(method, FunctionType) and _REAL.keys() & method.__code__.co_names:
                    names = dict(method.__globals__)
                    twin = FunctionType(method.__code__, names, name, method.__defaults__, method.__closure__)
                    twin.__kwdefaults__ = method.__kwdefaults__
                    patches.append((owner, name, twin))
    return patches


@contextmanager
def _real_connection() -> Iterator[None]:
    with going_live(), ExitStack() as reset:
        # httplib2 reaches its base classes through `http.client`, so its connections alone still need the reset.
        stub = optional_module("httplib2") and sys._getframe(2).f_locals.get("self")
        if stub and stub._baseclass.__module__ == "httplib2":
            reset.enter_context(_resetting)
            reset.enter_context(mock.patch.multiple(http.client, **_REAL))
            reset.enter_context(mock.patch(f"httplib2.{stub._baseclass.__name__}", stub._baseclass))
        yield

"""Sees what the wire doesn't show of a trial: the work that the app starts, and the errors that it meets."""

import asyncio
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, TypeGuard

from callsheet._relay.waiting import Flow, current_flow
from callsheet._roster import Roster
from callsheet._transports.patching.patches import Shared, wrapped


class Sighting(NamedTuple):
    """An error that was logged or printed, or that ended a thread or a task."""

    error: BaseException
    requests: int
    """How many had been sent by then."""


@dataclass
class Job:
    """A task, or a piece of work for a thread pool."""

    future: asyncio.Future[Any] | Future[Any]
    starter: Flow
    requests: int | None = None
    """How many had been sent when it ended, if it has."""

    def error(self) -> BaseException | None:
        """asyncio no longer logs an error once it has been asked for, so ask only at need."""
        if not self.future.done() or self.future.cancelled():
            return None
        return self.future.exception()


class Witness:
    def __init__(self, count_requests: Callable[[], int]) -> None:
        self._count_requests = count_requests
        self._reported: list[Sighting] = []
        self.jobs: list[Job] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        with _witnesses.including(self), _hooks:
            yield

    def sightings(self) -> list[Sighting]:
        """Oldest first. Between two requests, an error that the app reported counts as the later."""
        sightings = []
        for job in self.jobs:
            error = job.error()
            if _is_crash(error):
                requests = self._count_requests() if job.requests is None else job.requests
                sightings.append(Sighting(error, requests))
        return sorted([*sightings, *self._reported], key=lambda sighting: sighting.requests)

    def has_awaited(self, flow: Flow, requests: int) -> bool:
        """Whether a job that `flow` started has ended with more than so many requests sent."""
        ended = (job for job in reversed(self.jobs) if job.starter is flow and job.future.done())
        return any(job.requests is None or job.requests > requests for job in ended)

    def note_error(self, error: BaseException) -> None:
        self._reported.append(Sighting(error, self._count_requests()))

    def note_job(self, future: asyncio.Future[Any] | Future[Any]) -> None:
        job = Job(future, current_flow())
        self.jobs.append(job)

        def note_end(future: object) -> None:
            job.requests = self._count_requests()

        future.add_done_callback(note_end)


_witnesses: Roster[Witness] = Roster("witness")


def _is_crash(error: object) -> TypeGuard[Exception]:
    """A task that fetches an iterator's next item ends in `StopAsyncIteration`, and all is well."""
    return isinstance(error, Exception) and not isinstance(error, StopAsyncIteration)


def _note_error(error: object) -> None:
    witness = _witnesses.on_duty()
    if witness is not None and _is_crash(error):
        witness.note_error(error)


@contextmanager
def _installed() -> Iterator[None]:
    with ExitStack() as hooks:
        # Unlike a handler, this hears a logger that doesn't propagate, and changes nothing of what is printed.
        hooks.enter_context(wrapped(logging.Logger, "handle", _noting_records))
        # All of `traceback`'s functions go through this, and so do the logging packages that format for themselves.
        hooks.enter_context(wrapped(traceback.TracebackException, "__init__", _noting_tracebacks))
        hooks.enter_context(wrapped(threading, "excepthook", _noting_threads))
        hooks.enter_context(wrapped(asyncio.BaseEventLoop, "create_task", _noting_jobs))
        hooks.enter_context(wrapped(ThreadPoolExecutor, "submit", _noting_jobs))
        yield


_hooks = Shared(_installed)


def _noting_records(original: Callable[..., None]) -> Callable[..., None]:
    def handle(logger: logging.Logger, record: logging.LogRecord) -> None:
        if isinstance(record.exc_info, tuple):
            _note_error(record.exc_info[1])
        elif record.levelno >= logging.WARNING:
            _note_error(sys.exception())  # As in `except Exception as error: log.error(f"failed: {error}")`.
        original(logger, record)

    return handle


def _noting_tracebacks(original: Callable[..., None]) -> Callable[..., None]:
    def initialize(self: object, exc_type: object, exc_value: object, *args: Any, **kwargs: Any) -> None:
        original(self, exc_type, exc_value, *args, **kwargs)
        _note_error(exc_value)  # After the call, which comes back here for each error that led to this one.

    return initialize


def _noting_threads(original: Callable[..., object]) -> Callable[..., None]:
    def excepthook(args: threading.ExceptHookArgs) -> None:
        _note_error(args.exc_value)
        original(args)

    return excepthook


def _noting_jobs(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def start(*args: Any, **kwargs: Any) -> Any:
        future = original(*args, **kwargs)
        witness = _witnesses.on_duty()
        if witness is not None:
            witness.note_job(future)
        return future

    return start

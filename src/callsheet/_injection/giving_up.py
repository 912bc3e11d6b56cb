"""Whether an app gave up because the server failed, which it may, or crashed."""

import dis
import http.client
import sys
from collections.abc import Iterator, Sequence

from openai import APIConnectionError, APIError

from callsheet._simulator.director import Step
from callsheet._simulator.failures import ContextOverflow, Disconnect, Expired, Failed, Failure, HttpError, SocketLimit
from callsheet._simulator.parts import HangUp
from callsheet._simulator.script import is_stuck, parts_of
from callsheet._tracebacks import HTTP_CLIENTS, chain_of, hops_of, owner, package_of
from callsheet._wire.websocket import lane_of

Kinds = tuple[type[BaseException], ...]

_OF_THE_MODEL = ("truncated", "malformed-arguments", "unknown-tool", "refusal", "endless-calls")
_TRANSPORT_ERRORS = [("httpx", "TransportError"), ("httpx2", "TransportError")]
_SOCKET_ERRORS = [("websockets.exceptions", "ConnectionClosed")]
_OTHER_CLIENTS_ERRORS = [("urllib3.exceptions", "ProtocolError"), ("aiohttp", "ClientError")]


def may_end_with(error: BaseException, raises: Kinds, steps: Sequence[Step]) -> bool:
    """A task group's bundle is excused only if all that it holds is."""
    if isinstance(error, raises):
        return True
    if isinstance(error, BaseExceptionGroup):
        return all(may_end_with(member, raises, steps) for member in error.exceptions)
    if steps and steps[-1].offer.is_served and _fails(steps[-1]) and isinstance(error, Exception):
        return True  # Another process can say that it gave up only by its status, which the test then raises.
    if steps and _raises_nothing(steps[-1]) and _is_deliberate(error):
        return True
    if _has_a_failed_lane(steps) and _is_deliberate(error):
        return True
    if steps and is_stuck(steps[-1].move) and isinstance(error, TimeoutError):  # Python's own waits raise it too.
        return True
    if not any(map(_fails, steps)):
        return False
    # Older SDKs let the HTTP library's own error through when a stream is cut.
    if isinstance(error, (APIError, *_imported(_TRANSPORT_ERRORS))):
        return True
    if _fails(steps[-1]):
        return _is_injected(error, steps) or (_is_deliberate(error) and holds_fault(error, steps))
    # The model has answered since, so this may be a crash of a retry that runs inside the `except` block.
    return any(_is_injected(link, steps) or _is_bundle_of_faults(link, steps) for link in _stated_reasons(error))


def fault_given_up_at(error: BaseException, steps: Sequence[Step]) -> str | None:
    """The model's fault, if the framework that runs the loop chose to raise this error after one."""
    hops = hops_of(error)
    if not hops or not isinstance(error, Exception) or not is_a_decision(error):
        return None
    if any(owner(hop.frame) == "user" for link in chain_of(error)[1:] for hop in hops_of(link)):
        return None  # It only wraps a crash of the user's.
    for step in reversed(steps):
        name, _ = step.fault or ("", "")
        if name in _OF_THE_MODEL and package_of(hops[-1].frame) in step.senders:
            return name
    return None


def _fails(step: Step) -> bool:
    return isinstance(step.move, Failure) or _closes_a_socket(step)


def _closes_a_socket(step: Step) -> bool:
    closes = isinstance(step.move, Disconnect | SocketLimit) or HangUp() in parts_of(step.move)
    return closes and step.offer.is_on_a_socket


def _has_a_failed_lane(steps: Sequence[Step]) -> bool:
    """On a socket an error is an event like any other, so the app has none to raise its own from."""
    latest = {lane_of(step.offer.fields): step for step in steps}
    return any(step.offer.is_on_a_socket and _fails(step) for step in latest.values())


def _raises_nothing(step: Step) -> bool:
    """Whether the server failed with the status 200, so that the app may have no error to raise its own from."""
    if isinstance(step.move, ContextOverflow):
        return step.offer.streams
    return isinstance(step.move, Failed) or is_stuck(step.move)


def holds_fault(error: BaseException, steps: Sequence[Step]) -> bool:
    """Whether an error is the one that a fault raised, or came of that in any way."""
    return any(_is_injected(link, steps) or _is_bundle_of_faults(link, steps) for link in chain_of(error))


def _is_bundle_of_faults(error: BaseException, steps: Sequence[Step]) -> bool:
    return isinstance(error, BaseExceptionGroup) and may_end_with(error, (), steps)


def _is_injected(error: BaseException, steps: Sequence[Step]) -> bool:
    """Whether this is how an HTTP client reports one of the failures that were played."""
    for step in steps:
        if isinstance(step.move, HttpError) and step.move.status in _statuses(error):
            return True
        if isinstance(step.move, Expired | ContextOverflow) and (400 in _statuses(error) or type(error) is APIError):
            return True
        if isinstance(step.move, Disconnect) and isinstance(error, _connection_errors()):
            return True
        if _closes_a_socket(step) and isinstance(error, _imported(_SOCKET_ERRORS)):
            return True
    return False


def _statuses(error: BaseException) -> list[object]:
    """Each client has its own name for it. An app's own error, such as a web framework's, may have one too."""
    packages = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    if packages.isdisjoint(HTTP_CLIENTS):
        return []
    response = getattr(error, "response", None)
    return [getattr(holder, name, None) for holder in (error, response) for name in ("status_code", "status")]


def _connection_errors() -> Kinds:
    return (APIConnectionError, http.client.HTTPException, *_imported(_TRANSPORT_ERRORS + _OTHER_CLIENTS_ERRORS))


def _imported(names: list[tuple[str, str]]) -> Kinds:
    return tuple(getattr(sys.modules[module], name) for module, name in names if module in sys.modules)


def is_a_decision(error: BaseException) -> bool:
    """Whether the app meant to stop. Some errors only say that a branch is missing, however they were raised."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_a_decision, error.exceptions))
    return _is_deliberate(error) and not isinstance(error, LookupError | NotImplementedError)


def _is_deliberate(error: BaseException) -> bool:
    """Whether the app or its framework chose to raise this. A slip in an `except` block has the same context."""
    if error.__cause__ is not None or isinstance(error, SystemExit):
        return True
    hops = hops_of(error)
    if not hops or isinstance(error, AssertionError):
        return False
    frame, instruction, _ = hops[-1]
    is_raise_statement = dis.opname[frame.f_code.co_code[instruction]] == "RAISE_VARARGS"
    return is_raise_statement and owner(frame) != "stdlib"


def _stated_reasons(error: BaseException) -> Iterator[BaseException]:
    """The error, and each that it was raised `from` or in the place of."""
    for link in chain_of(error):
        yield link
        if link.__cause__ is None and not _replaces_its_context(link):
            return


def _replaces_its_context(error: BaseException) -> bool:
    """Whether it was raised by the very function that had caught the other."""
    if error.__context__ is None or not _is_deliberate(error):
        return False
    raised_in = [hop.frame for hop in hops_of(error)[-1:]]
    caught_in = [hop.frame for hop in hops_of(error.__context__)[:1]]
    return raised_in == caught_in

"""Keeps an app under test when the test serves it in its own process, and talks to it over loopback.

Replaying the test's request would mean that the app never runs. So a server that called the model while it answered is
an *own app*: requests to it are not stored, and always reach it. What it sends itself is recorded and replayed. Any
other server in the process stands in for some service, and is replayed like that service.

While recording, each request is credited to the server that its thread or task works for. Where that is unknown, every
server that is answering just then is credited: a stand-in that runs again does less harm than an app that doesn't.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from callsheet._cassette.format import OwnApp, Recording
from callsheet._exchange import RawExchange, Request
from callsheet._json import list_at
from callsheet._relay.messages import Master
from callsheet._relay.tap import Tap
from callsheet._wire.endpoints import goes_to_a_model, is_turn
from callsheet._wire.items import classify
from callsheet._wire.servers import loopback_port


def is_stand_in(recorded: RawExchange) -> bool:
    """Whether an exchange was with a service on this machine, other than the model."""
    return not goes_to_a_model(recorded.sent) and loopback_port(recorded.url) is not None


def route_of(sent: Request) -> str:
    return f"{sent.method} {urlsplit(sent.url).path or '/'}"


@dataclass(eq=False)
class _LocalRequest:
    """A live request to a port of this machine."""

    index: int
    """Among the block's requests."""
    port: int
    route: str
    to_model: bool
    is_from_test: bool
    tap: Tap
    was_handed_off: bool = False
    """Whether its server queued some work meanwhile, which a thread or task of the test's may have taken."""


class AppFinder:
    """Finds the own apps of a run that goes live."""

    def __init__(self, own_ports: set[int]) -> None:
        self._own_ports = own_ports
        self._by_port: dict[int, list[_LocalRequest]] = defaultdict(list)
        self._unfinished: list[_LocalRequest] = []
        self._led_to_model: set[_LocalRequest] = set()
        self._causes: dict[_LocalRequest, list[_LocalRequest]] = {}

    def note(self, index: int, sent: Request, tap: Tap, master: Master, *, to_model: bool) -> None:
        """Take in a request that goes live."""
        port = loopback_port(sent.url)
        causes = [local for local in self._requests_behind(master) if not (local.to_model and local.port == port)]
        if to_model:
            self._credit(causes)
        if port is not None:
            local = _LocalRequest(index, port, route_of(sent), to_model, master == "test", tap)
            self._by_port[port].append(local)
            self._causes[local] = causes
            if port in self._own_ports and (local.is_from_test or not to_model):
                self._unfinished.append(local)

    def note_handoff(self, port: int) -> None:
        for local in self._unfinished:
            if local.port == port:
                local.was_handed_off = True

    def apps(self) -> list[tuple[OwnApp, list[int]]]:
        """Each own app, with the indexes of the requests to it. Its `after` is the first of those."""
        found = []
        for port in sorted({local.port for local in self._led_to_model}):
            leading = [local for local in self._by_port[port] if local in self._led_to_model]
            is_gateway = any(local.to_model for local in leading)
            local_requests = [local for local in self._by_port[port] if is_gateway or not local.to_model]
            routes = dict.fromkeys(local.route for local in local_requests if local.index <= leading[0].index)
            found.append(
                (OwnApp(tuple(routes), local_requests[0].index, is_gateway), [local.index for local in local_requests])
            )
        return found

    def _requests_behind(self, master: Master) -> list[_LocalRequest]:
        """Those that may have caused a request from code which works for `master`."""
        self._unfinished = [local for local in self._unfinished if not local.tap.is_over]
        if master == "test":
            return [local for local in self._unfinished if local.was_handed_off]
        if at_its_server := [local for local in self._unfinished if local.port == master]:
            return at_its_server
        # A server may answer first, and call the model in the background.
        answered = self._by_port[master][-1:] if master in self._by_port else []
        return [*self._unfinished, *answered]

    def _credit(self, local_requests: list[_LocalRequest]) -> None:
        pending = list(local_requests)
        while pending:
            local = pending.pop()
            if local not in self._led_to_model:
                self._led_to_model.add(local)
                pending += self._causes[local]  # One server may have called another.


class KnownApps:
    """Recognises today's requests to the own apps of a recording."""

    def __init__(self, recording: Recording | None, own_ports: set[int]) -> None:
        self._unmet = list(recording.own_apps) if recording else []
        self._own_ports = own_ports
        self._has_stand_ins = bool(recording and self._unmet and any(map(is_stand_in, recording.exchanges)))
        self._met: dict[int, OwnApp] = {}

    def __bool__(self) -> bool:
        return bool(self._unmet or self._met)

    @property
    def met(self) -> list[OwnApp]:
        """Those that this run has sent a request to. Each one's `after` is as in this run."""
        return list(self._met.values())

    def takes(
        self, sent: Request, sent_before: int, master: Master, *, to_model: bool, is_recorded: Callable[[], bool]
    ) -> bool:
        """Whether a request must reach its server. `is_recorded` says whether the cassette could answer it."""
        port = loopback_port(sent.url)
        if port is None:
            return False
        if app := self._met.get(port):
            return app.is_gateway or not to_model
        if to_model and not (port in self._own_ports and master == "test"):
            return False
        for app in self._unmet:
            if (to_model and not app.is_gateway) or not self._is_first_request(app, sent, port, to_model=to_model):
                continue
            # A stand-in may have the same route. Then it goes by which came first.
            if sent_before >= app.after or not is_recorded():
                self._unmet.remove(app)
                self._met[port] = replace(app, after=sent_before)
                return True
        return False

    def _is_first_request(self, app: OwnApp, sent: Request, port: int, *, to_model: bool) -> bool:
        if route_of(sent) in app.routes:
            return True
        if port not in self._own_ports or to_model:
            return False
        # The test may have been edited. With no stand-in, there is nothing else that the request could be for.
        return not self._has_stand_ins or _without_ids(route_of(sent)) in map(_without_ids, app.routes)


def _without_ids(route: str) -> str:
    return re.sub(r"/[^/]*\d[^/]*", "/id", route)


def skipped_app(recording: Recording, unplayed: Sequence[int], to_own_ports: Sequence[int]) -> tuple[int, int] | None:
    """A turn that was left unplayed, and the replayed request to this process that seems to have caused it.

    Format 1 knew of no own apps, and a recording may have missed one. The numbers are indexes of exchanges.
    """
    turns = {index for index in unplayed if is_turn(recording.exchanges[index].sent)}
    positions = {step: position for position, step in enumerate(recording.order)}
    for to_app in to_own_ports:
        if recording.version == 1:
            caused = [] if _follows_a_call(recording, to_app) else [to_app + 1]
        elif positions:
            during = recording.order[positions[to_app + 1] : positions[-to_app - 1]]
            caused = [-step - 1 for step in during if -step - 1 > to_app]
        else:
            break
        if turn := next((index for index in caused if index in turns), None):
            return turn, to_app
    return None


def _follows_a_call(recording: Recording, index: int) -> bool:
    """Whether an exchange is a handler's, as the turn before it called a tool."""
    for exchange in reversed(recording.exchanges[:index]):
        if is_turn(exchange.sent):
            output = list_at(exchange.reply.body, "output")
            return any(isinstance(item, dict) and classify(item)[1] == "call" for item in output)
    return False

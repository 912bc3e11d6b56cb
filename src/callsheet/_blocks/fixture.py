"""The block around a fixture that serves many tests.

Such a fixture also starts containers and servers, so the block takes only what goes to the model's server. A request
for the model is always taken. Any other request to that server, such as `/health`, is a *side request*. It is taken
too, unless a replayed answer would mislead:

- The run starts the server itself. The fixture is waiting for it, and must not go on before it is really up.
- A test with no cassette shares the fixture. That test goes live, so it needs the truth about the server.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from callsheet._blocks.cassette import CassetteBlock
from callsheet._cassette.format import Recording
from callsheet._cassette.matching.addresses import address
from callsheet._relay.cassette_source import Selection, open_fixtures
from callsheet._transports.patching.ports import is_vacant, listening_ports
from callsheet._wire.endpoints import endpoint_of
from callsheet._wire.servers import is_at_model_address, is_for_model, loopback_port


class FixtureBlock(CassetteBlock):
    def __init__(
        self,
        path: Path,
        *,
        needs_key: bool,
        serves_live_tests: Callable[[], bool],
        vacant_ports: set[int],
        **arguments: Any,
    ) -> None:
        """`vacant_ports` are those on which a fixture of this run has found no server. The block adds to them."""
        self._serves_live_tests = serves_live_tests
        self._vacant_ports = vacant_ports
        super().__init__(path, **arguments)
        self.sets_key = self.sets_key and needs_key
        self.expects_a_request = False  # Its `serve` comes from the tests' marker.
        open_fixtures.add(self.source)

    def selection(self, recording: Recording | None) -> Selection:
        # A run that writes the cassette stores a side request even so: a later one may select only the marked tests.
        needs_truth = self._serves_live_tests if self.mode == "replay" else lambda: False
        return _ModelServerOnly(recording, needs_truth, self._vacant_ports)

    def close(self, error: BaseException | None) -> BaseException | None:
        open_fixtures.discard(self.source)
        return super().close(error)


class _ModelServerOnly(Selection):
    def __init__(self, recording: Recording | None, needs_truth: Callable[[], bool], vacant_ports: set[int]) -> None:
        self._exchanges = recording.exchanges if recording else ()
        self._needs_truth = needs_truth
        self._vacant_ports = vacant_ports
        self._live_places: set[str] = set()

    def leaves_alone(self, url: str, headers: Mapping[str, str]) -> bool:
        if endpoint_of(url) or is_for_model(url, headers):
            return False
        if not self._is_side_request(url):
            return True
        if self._must_go_live(url):
            self._live_places.add(_place_of(url))
            return True
        return False

    def went_live_instead(self, recorded_url: str) -> bool:
        return bool(self._live_places) and _place_of(recorded_url) in self._live_places

    def _is_side_request(self, url: str) -> bool:
        if url.startswith("tcp:"):
            return False  # A fixture may wait for a port. What it then writes there is judged as a request.
        # The variable that named the server while recording may be unset now.
        return is_at_model_address(url) or url in self._recorded_urls

    def _must_go_live(self, url: str) -> bool:
        if self._needs_truth():
            return True
        port = loopback_port(url)
        if port is None:
            return False
        if port in listening_ports(with_children=True):
            return True
        if _place_of(url) in self._recorded_places:
            return False
        # On a vacant port a request reaches nobody. A server that comes up there later is one that the run started.
        if port not in self._vacant_ports and is_vacant(urlsplit(url).hostname or "", port):
            self._vacant_ports.add(port)
        return port in self._vacant_ports

    @cached_property
    def _recorded_urls(self) -> set[str]:
        return {exchange.url for exchange in self._exchanges}

    @cached_property
    def _recorded_places(self) -> set[str]:
        return set(map(_place_of, self._recorded_urls))


def _place_of(url: str) -> str:
    return address(url, any_host=False).place

"""Responses as they will be once finished, which the ledger learns only when the app does."""

from callsheet._json import JsonObject
from callsheet._simulator.parts import Running
from callsheet._simulator.responses import unfinished


class StoredResponses:
    def __init__(self) -> None:
        self._finished: dict[str, JsonObject] = {}
        """Oldest first."""
        self._expired: set[str] = set()
        self._running: dict[str, Running] = {}
        self._polls: dict[str, int] = {}

    def keep(self, body: JsonObject, running: Running | None) -> None:
        name = body["id"]
        self._finished[name] = body
        if running is not None:
            self._running[name] = running
            self._polls[name] = 0

    def poll(self, name: str) -> JsonObject:
        """The response as it stands. Each poll brings a running one nearer to its end."""
        running = self._running.get(name)
        if running is None or self._polls[name] == running.polls:
            return self._finished[name]
        self._polls[name] += 1
        is_queued = self._polls[name] == 1 and running.polls != 1
        return unfinished(self._finished[name], "queued" if is_queued else "in_progress")

    def awaited(self, name: str) -> JsonObject:
        """The response for a client that stays until it has finished, if it ever does."""
        if name in self._running and self._running[name].polls is None:
            return unfinished(self._finished[name], "in_progress")
        self._running.pop(name, None)
        return self._finished[name]

    def cancel(self, name: str) -> None:
        self._running.pop(name, None)
        self._finished[name] = unfinished(self._finished[name], "cancelled")

    def expire(self, last: str) -> None:
        """Those before it are older, so they go too."""
        for name in self._finished:
            self._expired.add(name)
            if name == last:
                break

    def has_expired(self, name: str | None) -> bool:
        return name in self._expired

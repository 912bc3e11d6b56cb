"""Which of the model's calls an item in a request stands for.

`call_id` alone doesn't say: some apps send a call back under another one, and some servers use one again.
"""

from callsheet._json import JsonObject, fingerprint
from callsheet._ledger.context import Entry
from callsheet._ledger.turn import Issued, Response
from callsheet._wire.items import arguments_of, name_of

# How many unanswered calls to one tool are compared with a renamed call, newest first.
_CANDIDATES = 256


class Calls:
    def __init__(self, items_by_id: dict[str, Issued]) -> None:
        self._items_by_id = items_by_id
        self._names: dict[Issued, str] = {}
        self._requests: dict[Issued, str] = {}
        self._latest: dict[str, Issued] = {}
        self._unanswered_by_key: dict[str, list[Issued]] = {}
        self._unanswered_by_name: dict[str, dict[Issued, None]] = {}
        self._aliases: dict[str, Issued] = {}
        self._aliased: set[tuple[Response, str]] = set()

    def issue(self, call: Issued) -> None:
        assert call.key is not None
        call.key_reused = call.key in self._latest
        self._latest[call.key] = call
        self._unanswered_by_key.setdefault(call.key, []).append(call)
        self._names[call] = name = name_of(call.item)
        self._unanswered_by_name.setdefault(name, {})[call] = None

    def _withdraw(self, call: Issued) -> None:
        """Take a call off the unanswered ones."""
        assert call.key is not None
        self._unanswered_by_key[call.key].remove(call)
        del self._unanswered_by_name[self._names[call]][call]

    def answer(self, output: Entry, exchange: int) -> Issued | None:
        """Note an output. Gives the call that it is the first to answer."""
        call = output.origin = self.origin(output)
        if not call or call.output or output.surplus < 0 or output.key is None or _predates(output, call):
            return None
        call.output, call.answered_in = output, exchange
        self._withdraw(call)
        if output.key != call.key:
            self._aliases[output.key] = call
            self._aliased.add((call.response, output.key))
        return call

    def origin(self, entry: Entry) -> Issued | None:
        """The model's call behind a call or an output."""
        key, sent = entry.key, entry.call or entry
        if key is None:
            return None
        if (issued := self._items_by_id.get(sent.id or "")) in self._names and issued and not issued.id_reused:
            return issued
        if unanswered := self._unanswered_by_key.get(key):
            return unanswered[0] if len(unanswered) == 1 else self._closest(sent, unanswered[-_CANDIDATES:][::-1])
        if key in self._latest:
            return self._latest[key]
        if (issued := self._items_by_id.get(key)) and issued in self._names:
            return issued
        return self._renamed(entry, sent, key) or self._aliases.get(key)

    def _renamed(self, entry: Entry, sent: Entry, key: str) -> Issued | None:
        if sent.role != "call":
            return None
        unanswered = reversed(self._unanswered_by_name.get(name_of(sent.item), {}))
        candidates = [
            call
            for call, _ in zip(unanswered, range(_CANDIDATES), strict=False)
            if (call.response, key) not in self._aliased and not _predates(entry, call)
        ]
        if key in self._aliases:  # It may only be the same call again, in a new place.
            candidates = self._alike(sent, candidates)
        return self._closest(sent, candidates) if candidates else None

    def _closest(self, sent: Entry, calls: list[Issued]) -> Issued:
        """Of `calls`, newest first, the likeliest to be `sent`: the same request, then the same conversation."""
        alike = self._alike(sent, calls) or calls
        oldest_in_each = {call.response: call for call in alike}.values()
        return next((call for call in oldest_in_each if _continues(sent, call)), next(iter(oldest_in_each)))

    def _alike(self, sent: Entry, calls: list[Issued]) -> list[Issued]:
        for call in calls:
            if call not in self._requests:
                self._requests[call] = _request(call.item)
        request = _request(sent.item) if calls else None
        return [call for call in calls if self._requests[call] == request]


def _request(call: JsonObject) -> str:
    return fingerprint([name_of(call), arguments_of(call)])


def _continues(sent: Entry, call: Issued) -> bool:
    """Whether `sent` comes straight after the context in which the model made `call`."""
    asked = call.response.turn.context if call.response.turn else None
    entry = sent.parent
    for _ in range(min(2 * len(call.response.output), _CANDIDATES) + 1):
        if entry is None or entry is asked:
            break
        entry = entry.parent
    return entry is asked


def _predates(entry: Entry, call: Issued) -> bool:
    """Whether the request that led to `call` already held `entry`."""
    if not call.response.turn or entry.key is None:
        return False
    held = call.response.turn.context.latest(entry.key)
    return held is not None and (held is entry or (entry.key != call.key and entry.length <= held.length))

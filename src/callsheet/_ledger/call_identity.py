"""Which of the model's calls an item in a request stands for.

`call_id` alone doesn't say: some apps send a call back under another one, and some servers use one again.
"""

from itertools import islice

from callsheet._json import JsonObject, fingerprint
from callsheet._ledger.records import Entry, Issued, Response
from callsheet._wire.items import arguments_of, name_of

# How many unanswered calls are compared with a call that the app sent, newest first.
_CANDIDATES = 256


class IssuedCalls:
    def __init__(self, issued_by_id: dict[str, Issued]) -> None:
        self._issued_by_id = issued_by_id
        self._tool_names: dict[Issued, str] = {}
        self._fingerprints: dict[Issued, str] = {}
        self._latest_by_key: dict[str, Issued] = {}
        self._unanswered_by_key: dict[str, list[Issued]] = {}
        self._unanswered_by_tool: dict[str, dict[Issued, None]] = {}  # Each value is an ordered set.
        self._cut_short_by_key: dict[str | None, Issued] = {}
        # An alias is a key of the app's own, under which it has answered a call.
        self._aliases: dict[str, Issued] = {}
        self._aliases_in_responses: set[tuple[Response, str]] = set()

    def issue(self, call: Issued) -> None:
        assert call.key is not None
        tool = name_of(call.item)
        call.key_reused = call.key in self._latest_by_key
        self._tool_names[call] = tool
        self._latest_by_key[call.key] = call
        self._unanswered_by_key.setdefault(call.key, []).append(call)
        self._unanswered_by_tool.setdefault(tool, {})[call] = None

    def withdraw(self, calls: list[Issued]) -> None:
        """Undo `issue`, for calls that the app never read."""
        for call in calls:
            assert call.key is not None
            tool = self._tool_names.pop(call)
            if self._latest_by_key.get(call.key) is call:
                del self._latest_by_key[call.key]
            if not call.output:
                self._unanswered_by_key[call.key].remove(call)
                del self._unanswered_by_tool[tool][call]

    def note_cut_short(self, calls: list[Issued]) -> None:
        """These can't be answered. They are known only so that a report can say what an output was meant for."""
        self._cut_short_by_key.update((call.key, call) for call in calls)

    def answer(self, output: Entry, exchange: int) -> Issued | None:
        """Note an output, which the exchange with this index holds. Returns the call that it is the first to answer."""
        call = self.origin(output)
        output.origin = call
        if not call or call.output or output.key is None or call not in self._tool_names:
            return None
        if output.surplus < 0 or _predates(output, call):
            return None  # It is a second output for an older call with the same key, or the first one sent again.

        assert call.key is not None
        call.output = output
        call.answered_in = exchange
        self._unanswered_by_key[call.key].remove(call)
        del self._unanswered_by_tool[self._tool_names[call]][call]
        if output.key != call.key:
            self._aliases[output.key] = call
            self._aliases_in_responses.add((call.response, output.key))
        return call

    def origin(self, entry: Entry) -> Issued | None:
        """The model's call behind a call or an output. The surest signs are tried first."""
        key = entry.key
        if key is None:
            return None
        sent = entry.call or entry

        # The call was sent back with its item id.
        issued = self._issued_by_id.get(sent.id) if sent.id else None
        if issued and issued in self._tool_names and not issued.id_reused:
            return issued

        # The key is one that the model gave.
        unanswered = self._unanswered_by_key.get(key)
        if unanswered:
            if len(unanswered) == 1:
                return unanswered[0]
            return self._closest(sent, list(islice(reversed(unanswered), _CANDIDATES)))
        if key in self._latest_by_key:
            return self._latest_by_key[key]

        # The stream ended inside the call.
        if key in self._cut_short_by_key:
            is_orphan = entry.role == "output" and not entry.call and not entry.gap
            return self._cut_short_by_key[key] if is_orphan else None

        # The app took the call's item id for its key.
        issued = self._issued_by_id.get(key)
        if issued and issued in self._tool_names:
            return issued

        # The app made up a key.
        return self._renamed(entry, sent, key) or self._aliases.get(key)

    def _renamed(self, entry: Entry, sent: Entry, key: str) -> Issued | None:
        if sent.role != "call":
            return None
        unanswered = self._unanswered_by_tool.get(name_of(sent.item), {})
        candidates = [
            call
            for call in islice(reversed(unanswered), _CANDIDATES)
            if (call.response, key) not in self._aliases_in_responses and not _predates(entry, call)
        ]
        if key in self._aliases:
            # This may be the call that has the alias, sent again in a new place. Only an exact match overrules that.
            candidates = self._alike(sent, candidates)
        if not candidates:
            return None
        return self._closest(sent, candidates)

    def _closest(self, sent: Entry, calls: list[Issued]) -> Issued:
        """Of `calls`, newest first, the likeliest to be `sent`: by its arguments, and then by its conversation."""
        alike = self._alike(sent, calls) or calls
        oldest_by_response = {call.response: call for call in alike}
        candidates = list(oldest_by_response.values())
        for call in candidates:
            if _continues(sent, call):
                return call
        return candidates[0]

    def _alike(self, sent: Entry, calls: list[Issued]) -> list[Issued]:
        """Those of `calls` that have the tool and the arguments of `sent`."""
        if not calls:
            return []
        for call in calls:
            if call not in self._fingerprints:
                self._fingerprints[call] = _fingerprint_of(call.item)
        wanted = _fingerprint_of(sent.item)
        return [call for call in calls if self._fingerprints[call] == wanted]


def _fingerprint_of(call: JsonObject) -> str:
    return fingerprint([name_of(call), arguments_of(call)])


def _continues(sent: Entry, call: Issued) -> bool:
    """Whether `sent` comes straight after the context in which the model made `call`."""
    asked = call.response.turn.context if call.response.turn else None
    # The response's other items may stand between them, each with an output.
    most_between = min(2 * len(call.response.output), _CANDIDATES)
    entry = sent.parent
    for _ in range(most_between + 1):
        if entry is None or entry is asked:
            break
        entry = entry.parent
    return entry is asked


def _predates(entry: Entry, call: Issued) -> bool:
    """Whether the request that led to `call` already held `entry`."""
    if not call.response.turn or entry.key is None:
        return False
    held = call.response.turn.context.latest(entry.key)
    if held is None:
        return False
    if held is entry:
        return True
    return entry.key != call.key and entry.length <= held.length

"""Rough counts of tokens."""

from callsheet._json import JsonObject, encoded
from callsheet._ledger import Entry


def estimated_tokens(size: int) -> int:
    """`size` is in bytes."""
    return size // 4 + 1


def usage(input_tokens: int, output: list[JsonObject]) -> JsonObject:
    output_tokens = estimated_tokens(len(encoded(output)))
    reasoning_items = [item for item in output if item.get("type") == "reasoning"]
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cache_write_tokens": 0, "cached_tokens": 0},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 16 * len(reasoning_items)},
        "total_tokens": input_tokens + output_tokens,
    }


class ContextSizes:
    """Each entry is measured once, however many contexts hold it."""

    def __init__(self) -> None:
        self._sizes: dict[Entry, int] = {}

    def of(self, context: Entry) -> int:
        """In bytes, from its last compaction on."""
        unmeasured = []
        entry = context
        while entry.parent and entry.role != "compaction" and entry not in self._sizes:
            unmeasured.append(entry)
            entry = entry.parent
        size = self._sizes.get(entry, 0)
        for entry in reversed(unmeasured):
            size += len(encoded(entry.item))
            self._sizes[entry] = size
        return size

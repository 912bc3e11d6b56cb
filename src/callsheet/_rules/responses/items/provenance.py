"""Where an item stands in its request, and what the server had made of it."""

from callsheet._json import JsonObject
from callsheet._ledger import Entry, Turn

# To search a whole response for each item would be quadratic.
_MOST_CANDIDATES = 64


def path_of(entry: Entry, field: str) -> str:
    return f"input[{entry.index}].{field}"


def is_echo(entry: Entry, field: str) -> bool:
    """Whether the server itself gave the item this value."""
    issued = entry.issued or entry.origin
    if not issued or field not in issued.item:
        return False
    return bool(issued.item[field] == entry.item[field])


def as_given(entry: Entry, turn: Turn) -> list[JsonObject]:
    """The server's own item or, where no id leads to it, those of its type in the response that the turn follows."""
    issued = entry.issued or entry.origin
    if issued:
        candidates = [issued]
    else:
        candidates = turn.follows.output[:_MOST_CANDIDATES] if turn.follows else []
    return [candidate.item for candidate in candidates if candidate.item.get("type") == entry.type]

"""What a changed request, and what `accept` did about it, come to in a summary. It is plain data, with no secrets."""

from typing import NamedTuple


class Edit(NamedTuple):
    """One change to a request."""

    place: str
    recorded: str
    """An excerpt, with a little of what lies around the change."""
    sent: str
    gist: str
    """The same for one edit, in whichever test and turn it shows."""


class Acceptance(NamedTuple):
    """What became of one cassette under `accept`."""

    path: str
    moved_from: tuple[str, ...] = ()
    """The vcrpy cassettes that it was made from."""
    stale: int = 0
    """How many of its requests had changed."""
    edits: tuple[Edit, ...] = ()
    dropped: tuple[str, ...] = ()
    """The names of the exchanges that were not played."""
    refusal: str | None = None
    """Why it was left as it was."""

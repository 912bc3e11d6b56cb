"""The summary of an edit that failed many tests, and of what `accept` did."""

from collections.abc import Callable, Iterator, Sequence

from callsheet._edits import Acceptance, Edit
from callsheet._text import counted, listed

_EDITS_SHOWN = 10
_PATHS_SHOWN = 10


def shared_edit_lines(failures: Sequence[Edit], command: str) -> Iterator[str]:
    """`failures` has the first change of each test that failed on one."""
    shared = [edits for edits in _by_gist(failures) if len(edits) > 1]
    for edits in shared[:_EDITS_SHOWN]:
        yield f"callsheet: {len(edits):,} tests failed on the same change, at {edits[0].place}"
        yield from _both_sides(edits[0])
    if shared:
        yield f"  If you meant it, keep the recorded replies, with no key: {command}"


def acceptance_lines(
    acceptances: Sequence[Acceptance], shown: Callable[[str], str], record_command: str, *, whole: bool
) -> Iterator[str]:
    """`shown` spells a path. Unless `whole`, the lists that tell of no loss are clipped."""
    most = None if whole else _PATHS_SHOWN
    done = [each for each in acceptances if each.refusal is None]

    if moved := [each for each in done if each.moved_from]:
        yield f"callsheet: moved {counted(len(moved), 'cassette')} from vcrpy, and left the originals as they were"
        yield from clipped([f"{', '.join(map(shown, each.moved_from))} -> {shown(each.path)}" for each in moved], most)

    if stale := [each for each in done if each.stale]:
        requests = counted(sum(each.stale for each in stale), "changed request")
        yield f"callsheet: accepted {requests} in {counted(len(stale), 'cassette')}"
        yield from clipped([shown(each.path) for each in stale], most)
        yield from _edit_lines([edit for each in stale for edit in each.edits], whole=whole)
        yield "  The model never saw the new text. Its replies were recorded for the old, and are now marked stale."
        yield f"  For real replies, with a key: {record_command}"

    if shortened := [each for each in done if each.dropped]:
        exchanges = counted(sum(len(each.dropped) for each in shortened), "unplayed exchange")
        yield f"callsheet: dropped {exchanges} from {counted(len(shortened), 'cassette')}"
        yield from (f"  {shown(each.path)}: {listed(list(each.dropped), 3)}" for each in shortened)

    if refused := [each for each in acceptances if each.refusal]:
        yield f"callsheet: refused to change {counted(len(refused), 'cassette')}"
        for each in refused:
            yield f"  {', '.join(map(shown, each.moved_from or [each.path]))}: {each.refusal}"


def _edit_lines(edits: Sequence[Edit], *, whole: bool) -> Iterator[str]:
    groups = _by_gist(edits)
    for alike in groups if whole else groups[:_EDITS_SHOWN]:
        yield f"  At {alike[0].place}" + (f", in {len(alike):,} cassettes" if len(alike) > 1 else "")
        yield from _both_sides(alike[0])
    if not whole and len(groups) > _EDITS_SHOWN:
        yield f"  and {counted(len(groups) - _EDITS_SHOWN, 'more change')} (-v lists them)"


def _by_gist(edits: Sequence[Edit]) -> list[list[Edit]]:
    """The commonest first."""
    groups: dict[str, list[Edit]] = {}
    for edit in edits:
        groups.setdefault(edit.gist, []).append(edit)
    return sorted(groups.values(), key=len, reverse=True)


def _both_sides(edit: Edit) -> list[str]:
    return [f"    - {edit.recorded}", f"    + {edit.sent}"]


def clipped(rows: list[str], most: int | None) -> Iterator[str]:
    yield from (f"  {row}" for row in rows[:most])
    if most is not None and len(rows) > most:
        yield f"  and {len(rows) - most:,} more (-v lists them)"

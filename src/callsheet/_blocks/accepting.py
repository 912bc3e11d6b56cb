"""What a cassette's block does at its start and at its end under `accept`."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callsheet._cassette.format import Recording, decode, encode, lay_out
from callsheet._edits import Acceptance
from callsheet._errors import CassetteError, CassetteMismatch, LoopViolation
from callsheet._importers.converting import converted
from callsheet._importers.detect import NotACassette
from callsheet._relay.cassette_source import CassetteSource
from callsheet._relay.log import Log
from callsheet._relay.mismatches import names_of
from callsheet._text import brief

_REASON_WIDTH = 300


def old_recording(paths: Sequence[Path], log: Log) -> Recording | None:
    """What some vcrpy cassettes hold, in the log's pool. None if they are files of some other kind."""
    try:
        recording = converted(paths, log.redactor)
    except NotACassette:
        return None
    return replace(decode(json.loads(lay_out(encode(recording))), paths[0], log.pool), is_foreign=True)


def acceptance_of(source: CassetteSource, path: Path, moved_from: Sequence[Path]) -> Acceptance | None:
    """For a run that has passed. None where the cassette is right as it is."""
    if source.recording is None:
        return None
    acceptance = Acceptance(str(path), tuple(map(str, moved_from)))
    unplayed = source.unplayed()
    if not source.replayer.played:
        refusal = "nothing in it was played. If that is right, delete it"
        return acceptance._replace(refusal=refusal) if unplayed else None
    acceptor = source.acceptor
    if not (moved_from or unplayed or acceptor.accepted):
        return None
    names = names_of(source.recording.exchanges) if unplayed else []
    return acceptance._replace(
        stale=len(acceptor.accepted),
        edits=acceptor.edits() if acceptor.accepted else (),
        dropped=tuple(names[index] for index in unplayed),
    )


def refusal_of(
    source: CassetteSource, path: Path, moved_from: Sequence[Path], error: BaseException
) -> Acceptance | None:
    """For a run that has not passed. None where `accept` had nothing to do in any case."""
    acceptor = source.acceptor
    if acceptor.refusal:
        reason = acceptor.refusal
    elif isinstance(error, CassetteError) or (isinstance(error, CassetteMismatch) and source.recording):
        reason = _headline(error)
    elif not (moved_from or acceptor.accepted):
        return None
    elif isinstance(error, LoopViolation):
        reason = _headline(error)
    else:
        reason = "its test did not pass"  # The app's own error may hold a secret.
    return Acceptance(str(path), tuple(map(str, moved_from)), refusal=reason)


def _headline(error: BaseException) -> str:
    return brief(str(error).partition("\n")[0], _REASON_WIDTH)

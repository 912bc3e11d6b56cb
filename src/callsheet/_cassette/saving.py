"""What becomes of a recording at the end of its run."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from callsheet._cassette import files
from callsheet._cassette.format import Recording
from callsheet._cassette.traffic import is_same_traffic
from callsheet._errors import CassetteError
from callsheet._settings import Change

ASIDE_SUFFIX = ".failed"


def save(path: Path, recording: Recording) -> Change | None:
    """Make the file hold just `recording`, and say what that did to an earlier file.

    A file that holds the same traffic, in any order, is left untouched.
    """
    existed = os.path.lexists(path)
    if not recording.exchanges:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise CassetteError(f"{path}: the unused cassette can't be removed: {error.strerror}") from None
        return "deleted" if existed else None
    if _holds(path, recording):
        return None
    files.write(path, recording)
    return "rewrote" if existed else None


def stored_at(path: Path) -> Recording | None:
    """What the file holds, or None where there is nothing in it to lose."""
    try:
        return files.read(path)
    except CassetteError:
        return None


def _holds(path: Path, recording: Recording) -> bool:
    stored = stored_at(path)
    if stored is None or (stored.version == 1 and recording.order):  # Format 1 could never replay that order.
        return False
    return is_same_traffic(stored, recording)


def keep_aside(path: Path, recording: Recording) -> str:
    """Write a failed run's recording beside its cassette, or else to the temporary folder, and say where."""
    aside = _aside(path)
    try:
        try:
            files.write(aside, recording)
        except CassetteError:
            aside = Path(tempfile.mkdtemp(prefix="callsheet-"), aside.name)
            files.write(aside, recording)
    except (CassetteError, OSError) as error:
        return f"callsheet left the cassette as it was, and could not keep what this run recorded: {error}"
    return f"callsheet left the cassette as it was. What this run recorded is kept in {aside}"


def discard_aside(path: Path) -> None:
    with suppress(OSError):
        _aside(path).unlink()


def _aside(path: Path) -> Path:
    return path.with_name(path.name + ASIDE_SUFFIX)

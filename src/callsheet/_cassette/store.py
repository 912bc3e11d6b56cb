"""What becomes of a recording at the end of its run."""

import os
import tempfile
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from callsheet._cassette import files
from callsheet._cassette.compare import address, without_boundary
from callsheet._cassette.format import Recording
from callsheet._errors import CassetteError
from callsheet._exchange import Exchange, Pool
from callsheet._json import fingerprint
from callsheet._settings import Change
from callsheet._wire.endpoints import speaks_api

ASIDE_SUFFIX = ".failed"

_PER_REQUEST_HEADERS = ("x-request-id",)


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


def _holds(path: Path, recording: Recording) -> bool:
    try:
        stored = files.read(path)
    except CassetteError:
        return False
    pool = Pool()
    return _traffic(stored, pool) == _traffic(recording, pool)


def _traffic(recording: Recording, pool: Pool) -> Counter[Hashable]:
    def essence(exchange: Exchange) -> Hashable:
        sent, reply = exchange._sent, exchange._reply
        headers = {name: value for name, value in reply.headers.items() if name not in _PER_REQUEST_HEADERS}
        parts = [address(sent.url, any_host=speaks_api(sent)), sent.fields, headers, reply.body, reply.events]
        return (
            (sent.method, fingerprint(parts), sent.items and pool.adopt(sent.items), without_boundary(sent.raw or b"")),
            (reply.status, reply.raw, reply.error, reply.closed_early, exchange._in_teardown),
        )

    return Counter(map(essence, recording.exchanges))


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

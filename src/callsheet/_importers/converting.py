"""Another tool's files as one recording that can be replayed."""

from collections.abc import Sequence
from pathlib import Path

from callsheet._cassette.format import Recording
from callsheet._importers.detect import NotACassette, read_document, recognise
from callsheet._redaction.redactor import Redactor
from callsheet._wire.side_services import is_telemetry


def converted(paths: Sequence[Path], redactor: Redactor) -> Recording:
    """It has no secrets. Raises `NotACassette` for a callsheet cassette too."""
    files = [recognise(read_document(path), path) for path in paths]
    for path, imported in zip(paths, files, strict=True):
        if imported.format == "callsheet":
            raise NotACassette(f"{path}: this is a callsheet cassette already")
    exchanges = (exchange for imported in files for exchange in imported.redacted(redactor))
    # Replay drops the Agents SDK's trace uploads, so they would be left unplayed.
    kept = tuple(exchange for exchange in exchanges if not is_telemetry(exchange.url))
    # Format 1 has the same limits as these files: it doesn't say when each request was sent or in which order the
    # replies finished, and it has aiohttp's forms as vcrpy saw them.
    return Recording(kept, files[0].recorded_at, version=1)

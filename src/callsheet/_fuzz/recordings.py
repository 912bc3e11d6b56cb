"""The calls in `recordings=`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from callsheet import _settings
from callsheet._errors import CassetteError
from callsheet._history import History, ToolCall
from callsheet._importers.detect import NotACassette, load
from callsheet._importers.searching import find

Recorded = str | os.PathLike[str] | History
Recordings = Recorded | Iterable[Recorded]


def recorded_calls(recordings: Recordings | None, remarks: list[str]) -> Iterator[ToolCall]:
    """None stands for the cassettes of the test's module. One of those that can't be read is only remarked on."""
    if recordings is not None:
        for history in _given(recordings):
            yield from history.calls
        return
    folder = _settings.current().module_cassettes()
    if folder is None or not folder.is_dir():
        return
    for file in find([folder]):
        try:
            yield from load(file.path).calls
        except NotACassette:
            continue
        except CassetteError as error:
            remarks.append(f"a recording was not used: {error}")


def _given(recordings: Recordings) -> Iterator[History]:
    members = [recordings] if isinstance(recordings, str | os.PathLike | History) else recordings
    for member in members:
        if isinstance(member, History):
            yield member
        elif isinstance(member, str | os.PathLike):
            yield from _histories_at(Path(member))
        else:
            raise TypeError(f"recordings takes cassettes, folders and History objects, not a {type(member).__name__}")


def _histories_at(path: Path) -> list[History]:
    histories = []
    for file in find([path]):
        try:
            histories.append(load(file.path))
        except NotACassette:
            if file.folder is None:
                raise
        else:
            _settings.current().on_cassette(file.path.absolute())  # It is in use, so it must not be pruned.
    if not histories:
        raise CassetteError(f"{path}: recordings names this folder, but there is no cassette in it")
    return histories

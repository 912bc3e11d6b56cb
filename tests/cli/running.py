"""Running the command line in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from typing import NamedTuple

from callsheet import History
from callsheet._cassette import files
from callsheet._cassette.format import Recording
from callsheet._cli import main
from callsheet._history import raw_history


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def callsheet(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def save_cassette(path, exchanges):
    files.write(
        path, Recording(raw_history(History.from_exchanges(exchanges)).exchanges, datetime(2026, 1, 2, tzinfo=UTC))
    )
    return path

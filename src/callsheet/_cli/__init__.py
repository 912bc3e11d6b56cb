"""The `callsheet` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from callsheet._cli import check, diff, import_, rules, show
from callsheet._cli.terminal import INTERRUPTED, PIPE_CLOSED, UNUSABLE, Terminal
from callsheet._errors import CassetteError

__all__ = ["main"]

_COMMANDS = {"check": check, "show": show, "diff": diff, "import": import_, "rules": rules}
"""Each is a module with `add_arguments` and `run`. Its docstring is its help."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else with those of the process. Returns the exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    parser = _parser()
    if not arguments:
        parser.print_help(sys.stderr)
        return UNUSABLE
    options = parser.parse_args(arguments)
    terminal = Terminal()
    try:
        status: int = options.run(options, terminal)
        sys.stdout.flush()
    except CassetteError as error:
        terminal.error(str(error))
        return UNUSABLE
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="callsheet",
        description="Check, read, compare and import recordings of tool loops on the OpenAI Responses API.",
        epilog="Start with: callsheet check tests/",
    )
    parser.add_argument("--version", action="version", version=f"callsheet {version('callsheet')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        description = command.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run, parser=subparser)
    return parser

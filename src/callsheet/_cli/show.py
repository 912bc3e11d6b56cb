"""Print a recording as a conversation.

Each call stands beside its output, with findings in place and tokens at the end.
"""

import argparse
from pathlib import Path

from callsheet._cli.inputs import add_policy_arguments, policy_of, printable_history
from callsheet._cli.terminal import CLEAN, Terminal
from callsheet._report.transcript import WIDTH, rows
from callsheet._rules import judge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a callsheet cassette, vcrpy cassette or HAR file")
    parser.add_argument("--full", action="store_true", help=f"don't clip each text at {WIDTH} characters")
    add_policy_arguments(parser)


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    policy = policy_of(options)
    [history] = [printable_history(path) for path in terminal.progress([options.path], "Reading")]
    width = None if options.full else WIDTH
    for row in rows(history, judge(history, policy), width=width):
        terminal.line(str(row), row.kind)
    return CLEAN

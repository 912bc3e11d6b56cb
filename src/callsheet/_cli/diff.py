"""Show what changed between two recordings.

Compares models, prompts, tools, calls, outputs, answers and tokens, and leaves out ids,
times and encrypted content. Also takes the arguments that git gives a diff driver:

  git config diff.callsheet.command "callsheet diff"
  echo 'cassettes/**/*.json diff=callsheet' >> .gitattributes
"""

import argparse
import os
from pathlib import Path

from callsheet._cli.inputs import printable_history
from callsheet._cli.terminal import CLEAN, FAILING, Terminal
from callsheet._errors import CassetteError
from callsheet._ledger import RawHistory
from callsheet._report.difference import difference
from callsheet._text import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "callsheet diff [-h] [--exit-code] OLD NEW"
    parser.add_argument("files", nargs="+", metavar="OLD NEW", help="callsheet cassettes, vcrpy cassettes or HAR files")
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if they differ")


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    files = options.files
    from_git = "GIT_DIFF_PATH_COUNTER" in os.environ
    if len(files) == 2:
        return FAILING if _compare(files, files, terminal) and options.exit_code else CLEAN
    # git ends the whole diff if a driver fails, so a file that we can't read gets a note instead.
    if len(files) in (7, 9):  # path, then each side's file, hash and mode; for a rename, the new path and a note
        try:
            _compare([f"a/{files[0]}", f"b/{files[7 if len(files) == 9 else 0]}"], [files[1], files[4]], terminal)
        except CassetteError as error:
            cause = str(error).replace(f"{files[1]}: ", "in the old version, ").replace(f"{files[4]}: ", "")
            terminal.line(plain(f"{files[0]} changed, but can't be compared: {cause}"), "error")
    elif len(files) == 1 and from_git:
        terminal.line(plain(f"{files[0]} is unmerged"), "error")
    else:
        options.parser.error("give two files, OLD and NEW")
    return CLEAN


def _compare(names: list[str], files: list[str], terminal: Terminal) -> bool:
    old, new = [_history(file) for file in terminal.progress(files, "Reading")]
    lines = difference(old, new)
    terminal.line(f"--- {plain(names[0])}\n+++ {plain(names[1])}", "heading")
    for sign, text in lines:
        terminal.line(f"@@ {text} @@" if sign == "@" else sign + text[1:], sign)
    if not lines:
        terminal.line("No change, apart from ids, times and encrypted content.")
    return bool(lines)


def _history(file: str) -> RawHistory:
    return RawHistory() if file in ("/dev/null", os.devnull) else printable_history(Path(file))

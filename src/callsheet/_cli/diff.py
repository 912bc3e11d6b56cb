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
    if len(files) == 2:
        differ = _compare(names=files, files=files, terminal=terminal)
        return FAILING if differ and options.exit_code else CLEAN
    if len(files) in (7, 9):
        _compare_for_git(files, terminal)
    elif len(files) == 1 and "GIT_DIFF_PATH_COUNTER" in os.environ:
        terminal.line(plain(f"{files[0]} is unmerged"), "error")
    else:
        options.parser.error("give two files, OLD and NEW")
    return CLEAN


def _compare_for_git(arguments: list[str], terminal: Terminal) -> None:
    """git gives a path, then each side's file, hash and mode. For a rename, it adds the new path and a note."""
    path, old_file, _, _, new_file, _, _, *rename = arguments
    new_path = rename[0] if rename else path
    try:
        _compare(names=[f"a/{path}", f"b/{new_path}"], files=[old_file, new_file], terminal=terminal)
    except CassetteError as error:
        # git ends the whole diff if a driver fails, so this is only a note. It leaves out git's temporary names.
        cause = str(error).replace(f"{old_file}: ", "in the old version, ").replace(f"{new_file}: ", "")
        terminal.line(plain(f"{path} changed, but can't be compared: {cause}"), "error")


def _compare(names: list[str], files: list[str], terminal: Terminal) -> bool:
    """Print the diff of two files under these names. Returns whether they differ."""
    old, new = [_history(file) for file in terminal.progress(files, "Reading")]
    lines = difference(old, new)
    terminal.line(f"--- {plain(names[0])}\n+++ {plain(names[1])}", "heading")
    for sign, text in lines:
        if sign == "@":
            terminal.line(f"@@ {text} @@", sign)
        else:
            terminal.line(sign + text[1:], sign)  # The sign takes the place of the first space.
    if not lines:
        terminal.line("No change, apart from ids, times and encrypted content.")
    return bool(lines)


def _history(file: str) -> RawHistory:
    if file in ("/dev/null", os.devnull):
        return RawHistory()  # This is how git gives the missing side of a file that was added or deleted.
    return printable_history(Path(file))

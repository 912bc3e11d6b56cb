"""From the command line's paths and names to histories and a policy."""

import argparse
from pathlib import Path

from callsheet._importers.detect import read_document, recognise
from callsheet._json import Json
from callsheet._ledger import RawHistory
from callsheet._redaction.redactor import Redactor
from callsheet._rules import Policy


def printable_history(path: Path, document: Json = None) -> RawHistory:
    """A file's history without its secrets. They go before anything is clipped, which could leave half of one.

    `document` is the file's parsed content, if the caller has read it already.
    """
    if document is None:
        document = read_document(path)
    return RawHistory(recognise(document, path).redacted(Redactor()))


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, effect in (("--allow", "silence a rule"), ("--deny", "make a rule's advice fail")):
        parser.add_argument(
            flag,
            action="extend",
            type=lambda names: names.split(","),
            default=[],
            metavar="RULE[:TOOL]",
            help=f"{effect}, for one tool or for all; may be repeated",
        )


def policy_of(options: argparse.Namespace) -> Policy:
    try:
        return Policy.of(options.allow, options.deny)
    except ValueError as error:
        parser: argparse.ArgumentParser = options.parser
        parser.error(f"--{error}")

"""Check the tool loops of recordings.

Reads callsheet cassettes, vcrpy cassettes, HAR files, and JSON lists of tools.
Folders are searched; files in them that hold something else are passed over.

Exit status: 0 if clean or only advised, 1 on failing findings, 2 if any input is unusable.
"""

import argparse
from pathlib import Path

from callsheet._cli.check_results import FileResult, print_json, print_text
from callsheet._cli.inputs import add_policy_arguments, policy_of, printable_history
from callsheet._cli.terminal import CLEAN, FAILING, UNUSABLE, Terminal
from callsheet._errors import CassetteError
from callsheet._exchange import Pool, RawExchange, Reply
from callsheet._importers.detect import NotACassette, read_document
from callsheet._importers.searching import InputFile, find
from callsheet._json import Json
from callsheet._redaction.redactor import Redactor
from callsheet._rules import Policy
from callsheet._rules.api import tools_as_json
from callsheet._rules.judging import rulings_on, rulings_on_tools
from callsheet._wire.endpoints import other_api_path

_KEYS_OF_RECORDINGS = frozenset({"callsheet", "interactions", "log"})
_KEYS_OF_FUNCTIONS = frozenset({"parameters", "description", "function", "strict", "tools"})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search")
    add_policy_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument("-q", "--quiet", action="store_true", help="in text, only count the advice")


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    policy = policy_of(options)
    results = []
    passed_over = 0
    for file in terminal.progress(find(options.paths), "Checking"):
        result = _check(file, policy)
        if result:
            results.append(result)
        else:
            passed_over += 1
    if not results:
        for path in options.paths:
            results.append(FileResult(path, error=f"{path}: the folder holds no recording and no tools"))

    if options.format == "json":
        print_json(results, policy, passed_over)
    else:
        print_text(results, policy, terminal, passed_over, quiet=options.quiet)

    if any(result.error for result in results):
        return UNUSABLE
    if any(result.failing(policy) for result in results):
        return FAILING
    return CLEAN


def _check(file: InputFile, policy: Policy) -> FileResult | None:
    """None for a file that a search found, and that holds something else."""
    path = file.path
    was_named = file.folder is None
    try:
        document = read_document(path)
        tools = _tools_in(document, was_named=was_named)
        if tools is not None:
            return _check_tools(path, tools, policy)
        history = printable_history(path, document)
    except NotACassette:
        if not was_named:
            return None
        message = f"{path}: this is not a callsheet cassette, a vcrpy cassette, a HAR file or a JSON list of tools"
        return FileResult(path, error=message)
    except CassetteError as error:
        return FileResult(path, error=str(error))
    chats = sum(other_api_path(exchange.url) == "/chat/completions" for exchange in history.exchanges)
    return FileResult(path, turns=history.turn_count, chat_completions=chats, rulings=rulings_on(history, policy))


def _tools_in(document: Json, *, was_named: bool) -> list[Json] | None:
    """The tools in a list of them, in a request's body, or in a file of one."""
    tools = document
    if isinstance(document, dict) and _KEYS_OF_RECORDINGS.isdisjoint(document):
        if "tools" in document:
            tools = document["tools"]
        elif _is_function(document):
            tools = [document]
    if not isinstance(tools, list):
        return None
    if any(_is_function(tool) for tool in tools):
        return tools
    # Many other files hold a list of typed objects, so this weaker sign counts only for a file that was named.
    if was_named and all(_could_be_tool(tool) for tool in tools):
        return tools
    return None


def _is_function(tool: Json) -> bool:
    if not isinstance(tool, dict) or tool.get("type") not in ("function", "namespace"):
        return False
    return not _KEYS_OF_FUNCTIONS.isdisjoint(tool)


def _could_be_tool(tool: Json) -> bool:
    return isinstance(tool, dict) and ("type" in tool or "parameters" in tool)


def _check_tools(path: Path, tools: list[Json], policy: Policy) -> FileResult:
    # The redactor works on exchanges, so the tools are put into one.
    try:
        request = Pool().request("POST", "/responses", {"tools": tools_as_json(tools)})
    except (TypeError, ValueError) as error:
        return FileResult(path, error=f"{path}: {error}")
    [without_secrets] = Redactor().exchanges([RawExchange(request, Reply())])
    return FileResult(path, rulings=rulings_on_tools(without_secrets.sent.fields["tools"], policy))

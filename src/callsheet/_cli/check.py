"""Find faults in the tool loops of recordings.

Reads callsheet cassettes, vcrpy cassettes, HAR files, and JSON lists of tools.
Folders are searched; files in them that hold something else are passed over.

Exit status: 0 if clean or only advised, 1 on failing findings, 2 if any input is unusable.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from callsheet._cli.inputs import Source, add_policy_arguments, find, policy_of, printable_history
from callsheet._cli.terminal import CLEAN, FAILING, UNUSABLE, Terminal
from callsheet._errors import CassetteError
from callsheet._exchange import Pool, RawExchange, Reply
from callsheet._finding import Finding
from callsheet._importers.detect import NotACassette, read_document
from callsheet._json import Json
from callsheet._redaction.redactor import Redactor
from callsheet._report.grouping import grouped
from callsheet._rules import Policy, judge
from callsheet._rules.judging import judge_tools, tools_as_json
from callsheet._text import counted, plain

_PLACE = re.compile(r"turn \d+|\(.*?\)|[\d,]+ characters")


@dataclass
class _Result:
    path: Path
    turns: int = 0
    findings: list[Finding] = field(default_factory=list)
    error: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search")
    add_policy_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument("-q", "--quiet", action="store_true", help="in text, only count the advice")


def run(options: argparse.Namespace, terminal: Terminal) -> int:
    policy, sources = policy_of(options), find(options.paths)
    checked = (_check(source, policy) for source in terminal.progress(sources, "Checking"))
    results = [result for result in checked if result]
    if not results:
        results = [_Result(path, error=f"{path}: the folder holds no recording and no tools") for path in options.paths]
    if options.format == "json":
        print(json.dumps(_as_json(results, policy), indent=2))
    else:
        _print_text(results, policy, terminal, quiet=options.quiet)
    if any(result.error for result in results):
        return UNUSABLE
    return FAILING if any(policy.fails(finding) for result in results for finding in result.findings) else CLEAN


def _check(source: Source, policy: Policy) -> _Result | None:
    path = source.path
    try:
        document = read_document(path)
        if (tools := _tools_in(document, named=not source.folder)) is not None:
            return _check_tools(path, tools, policy)
        history = printable_history(path, document)
    except NotACassette:
        error = f"{path}: this is not a callsheet cassette, a vcrpy cassette, a HAR file or a JSON list of tools"
        return None if source.folder else _Result(path, error=error)
    except CassetteError as error:
        return _Result(path, error=str(error))
    return _Result(path, history.turn_count, judge(history, policy))


def _tools_in(document: Json, *, named: bool) -> list[Json] | None:
    """The tools in a list of them, in a request's body, or in a file of one."""
    if isinstance(document, dict) and not document.keys() & {"callsheet", "interactions", "log"}:
        document = document.get("tools", [document] if _is_function(document) else None)
    if not isinstance(document, list):
        return None
    is_typed = all(isinstance(tool, dict) and ("type" in tool or "parameters" in tool) for tool in document)
    return document if any(map(_is_function, document)) or (named and is_typed) else None


def _is_function(tool: Json) -> bool:
    if not isinstance(tool, dict) or tool.get("type") not in ("function", "namespace"):
        return False
    return not tool.keys().isdisjoint({"parameters", "description", "function", "strict", "tools"})


def _check_tools(path: Path, tools: list[Json], policy: Policy) -> _Result:
    try:
        request = Pool().request("POST", "/responses", {"tools": tools_as_json(tools)})
    except (TypeError, ValueError) as error:
        return _Result(path, error=f"{path}: {error}")
    [without_secrets] = Redactor().exchanges([RawExchange(request, Reply())])
    return _Result(path, findings=judge_tools(without_secrets.sent.fields["tools"], policy))


def _as_json(results: list[_Result], policy: Policy) -> Json:
    return {
        "files": sum(not result.error for result in results),
        "turns": sum(result.turns for result in results),
        "findings": [
            {
                "path": str(result.path),
                "rule": finding.rule,
                "level": finding.level,
                "fails": policy.fails(finding),
                "message": finding.message,
                "call_id": finding.call_id,
                "turn": finding.turn,
                "exchange": finding.exchange,
            }
            for result in results
            for finding in result.findings
        ],
        "errors": [{"path": str(result.path), "message": result.error} for result in results if result.error],
    }


def _print_text(results: list[_Result], policy: Policy, terminal: Terminal, *, quiet: bool) -> None:
    found = [(result.path, finding) for result in results for finding in result.findings]
    failing = [(path, finding) for path, finding in found if policy.fails(finding)]
    advice: dict[object, list[tuple[Path, Finding]]] = {}
    for path, finding in found:
        if not policy.fails(finding):
            # A suite declares one tool in many tests, and the advice about it is the same in each.
            advice.setdefault((finding.rule, _PLACE.sub("", finding.headline)), []).append((path, finding))
    for (path, finding), *others in () if quiet else advice.values():
        _print_findings(path, [finding], terminal, len({other for other, _ in others} - {path}))
    for result in results:
        _print_findings(result.path, filter(policy.fails, result.findings), terminal)
    errors = [result.error for result in results if result.error]
    for error in errors:
        terminal.error(error)
    if len(errors) < len(results):
        tally = Counter(finding.rule for _, finding in failing)
        verdict = counted(len(failing), "failing finding") if failing else "no failing findings"
        verdict += f" ({', '.join(f'{count} {rule}' for rule, count in tally.most_common())})" if tally else ""
        verdict += f", {counted(len(advice), 'piece')} of advice" if advice else ""
        verdict += f"; {counted(len(errors), 'file')} could not be used" if errors else ""
        turns = counted(sum(result.turns for result in results), "model turn")
        summary = f"Checked {counted(len(results) - len(errors), 'file')} with {turns}: {verdict}."
        terminal.line(summary, "broken" if failing or errors else "heading")


def _print_findings(path: Path, findings: Iterable[Finding], terminal: Terminal, other_files: int = 0) -> None:
    for alike, details in grouped(findings):
        for finding in alike:
            what = finding.headline
            terminal.line(f"{plain(str(path))}: {finding.rule} ({finding.level}): {what}", finding.level)
        for line in details:
            terminal.line(line)
        if other_files:
            terminal.line(f"  The same in {counted(other_files, 'other file')}.")
        terminal.line()

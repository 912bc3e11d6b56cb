"""What `callsheet check` has found, and how it is printed."""

import json
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

from callsheet._cli.terminal import Terminal
from callsheet._finding import Finding
from callsheet._json import JsonObject
from callsheet._report.grouping import grouped
from callsheet._rules import Policy
from callsheet._rules.judging import Ruling
from callsheet._text import counted, plain


@dataclass
class FileResult:
    path: Path
    turns: int = 0
    chat_completions: int = 0
    """How many exchanges are with that API, which no rule reads."""
    rulings: list[Ruling] = field(default_factory=list)
    error: str | None = None
    """Why the file could not be checked."""

    def failing(self, policy: Policy) -> list[Finding]:
        return [ruling.finding for ruling in self.rulings if policy.fails(ruling.finding)]


@dataclass
class _Advice:
    """One piece of advice, as the first file that has it words it."""

    path: Path
    finding: Finding
    other_paths: set[Path] = field(default_factory=set)


def print_json(results: list[FileResult], policy: Policy, passed_over: int) -> None:
    findings = []
    for result in results:
        findings += [_as_json(result.path, ruling.finding, policy) for ruling in result.rulings]
    errors = [{"path": str(result.path), "message": result.error} for result in results if result.error]
    report = {
        "files": len(results) - len(errors),
        "turns": sum(result.turns for result in results),
        "passed_over": {"files": passed_over, "chat_completions": sum(result.chat_completions for result in results)},
        "findings": findings,
        "errors": errors,
    }
    print(json.dumps(report, indent=2))


def _as_json(path: Path, finding: Finding, policy: Policy) -> JsonObject:
    return {
        "path": str(path),
        "rule": finding.rule,
        "level": finding.level,
        "fails": policy.fails(finding),
        "message": finding.message,
        "call_id": finding.call_id,
        "turn": finding.turn,
        "exchange": finding.exchange,
    }


def print_text(results: list[FileResult], policy: Policy, terminal: Terminal, passed_over: int, *, quiet: bool) -> None:
    """The advice, then the failing findings, then the errors, so that what matters most is nearest to the prompt."""
    advice = _distinct_advice(results, policy)
    if not quiet:
        for piece in advice:
            _print_findings(piece.path, [piece.finding], terminal, other_files=len(piece.other_paths))

    failing = []
    for result in results:
        failing_here = result.failing(policy)
        _print_findings(result.path, failing_here, terminal)
        failing += failing_here

    errors = [result.error for result in results if result.error]
    for error in errors:
        terminal.error(error)

    if passed_over:
        terminal.line(f"Not checked: {counted(passed_over, 'file')}, passed over as neither a recording nor tools.")
    if chats := sum(result.chat_completions for result in results):
        exchanges = counted(chats, "Chat Completions exchange")
        terminal.line(f"Not checked: {exchanges}, passed over since the rules know only the Responses API.")

    checked_count = len(results) - len(errors)
    if checked_count:
        turns = counted(sum(result.turns for result in results), "model turn")
        tally = _tally(failing, advice_count=len(advice), error_count=len(errors))
        style = "broken" if failing or errors else "heading"
        terminal.line(f"Checked {counted(checked_count, 'file')} with {turns}: {tally}.", style)


def _distinct_advice(results: list[FileResult], policy: Policy) -> list[_Advice]:
    """A suite declares one tool in many tests, and the advice about it is the same in each."""
    by_gist: dict[Hashable, _Advice] = {}
    for result in results:
        for ruling in result.rulings:
            if policy.fails(ruling.finding):
                continue
            advice = by_gist.setdefault(ruling.gist, _Advice(result.path, ruling.finding))
            if advice.path != result.path:
                advice.other_paths.add(result.path)
    return list(by_gist.values())


def _tally(failing: list[Finding], *, advice_count: int, error_count: int) -> str:
    text = "no failing findings"
    if failing:
        by_rule = Counter(finding.rule for finding in failing)
        counts = ", ".join(f"{count} {rule}" for rule, count in by_rule.most_common())
        text = f"{counted(len(failing), 'failing finding')} ({counts})"
    if advice_count:
        text += f", {counted(advice_count, 'piece')} of advice"
    if error_count:
        text += f"; {counted(error_count, 'file')} could not be used"
    return text


def _print_findings(path: Path, findings: list[Finding], terminal: Terminal, *, other_files: int = 0) -> None:
    for alike, details in grouped(findings):
        for finding in alike:
            terminal.line(f"{plain(str(path))}: {finding.rule} ({finding.level}): {finding.headline}", finding.level)
        for line in details:
            terminal.line(line)
        if other_files:
            terminal.line(f"  The same in {counted(other_files, 'other file')}.")
        terminal.line()

"""What a run recorded, changed, was advised, left unreached and left unused.

Under pytest-xdist, the controller adds up the workers' tallies.
"""

import json
import os
import shlex
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from callsheet._edits import Acceptance, Edit
from callsheet._errors import CassetteMismatch
from callsheet._finding import Finding
from callsheet._plugin import places
from callsheet._plugin.cassettes import Cassettes, asks_for_cassette
from callsheet._plugin.unused import find_unused
from callsheet._report.edits import acceptance_lines, clipped, shared_edit_lines
from callsheet._text import counted, plain, shown_from
from callsheet._tracebacks import chain_of

_LISTED = 10
_GAPS_SHOWN = 2
_CHANGES = "callsheet_changes"
_ACCEPTED = "accepted"


@dataclass
class _Tally:
    """Plain values only, since it travels from the workers."""

    advice: set[tuple[str, str, str]] = field(default_factory=set)
    """Rule, message and test."""
    gaps: list[tuple[str, list[str]]] = field(default_factory=list)
    """For each fuzzer that left something out: its test, and what that was."""
    recorded: list[tuple[str, int, int]] = field(default_factory=list)
    """Cassette, live exchanges and tokens."""
    changed: set[tuple[str, str]] = field(default_factory=set)
    """Each cassette that existed before the run, with "rewrote" or "deleted"."""
    accepted: set[str] = field(default_factory=set)
    """Each `Acceptance`, as JSON."""
    edits: set[tuple[str, str, str, str, str]] = field(default_factory=set)
    """Each test that failed on a changed request, and the fields of that `Edit`."""
    opened: set[str] = field(default_factory=set)
    collected: set[str] = field(default_factory=set)
    """The cassette that each test would have, whether or not it was selected."""
    passed: set[str] = field(default_factory=set)
    whole_files: set[str] = field(default_factory=set)
    unmarked: set[tuple[str, str]] = field(default_factory=set)
    """The cassette and the file of each test that could only open one by hand."""

    def add(self, other: "_Tally") -> None:
        for name, values in vars(other).items():
            mine = getattr(self, name)
            if isinstance(mine, list):
                mine.extend(values)
            else:
                mine.update(values)


class Summary:
    def __init__(self, config: pytest.Config, cassettes: Cassettes) -> None:
        self._config = config
        self._cassettes = cassettes
        self._tally = _Tally()
        self._unreported_changes: list[tuple[str, str]] = []
        self._edits: WeakKeyDictionary[BaseException, Edit] = WeakKeyDictionary()
        self._items: list[pytest.Item] = []
        self._passed: set[str] = set()
        self._not_passed: set[str] = set()
        self._lost_a_worker = False
        self._unused: list[Path] = []
        self._undeleted: dict[Path, str | None] = {}

    def note_advice(self, findings: Sequence[Finding]) -> None:
        self._tally.advice.update((f.rule, f.message, self._cassettes.test_id()) for f in findings)

    def note_gaps(self, gaps: Sequence[str]) -> None:
        self._tally.gaps.append((self._cassettes.test_id(), list(gaps)))

    def note_opened(self, path: Path) -> None:
        self._tally.opened.add(os.path.normpath(path))

    def note_recorded(self, path: Path, exchanges: int, tokens: int) -> None:
        self._tally.recorded.append((str(path), exchanges, tokens))

    def note_changed(self, path: Path, change: str) -> None:
        entry = (os.path.normpath(path), change)
        self._tally.changed.add(entry)
        self._unreported_changes.append(entry)

    def note_accepted(self, acceptance: Acceptance) -> None:
        text = json.dumps(acceptance)
        self._tally.accepted.add(text)
        self._unreported_changes.append((text, _ACCEPTED))

    def note_edit(self, error: BaseException, edit: Edit) -> None:
        self._edits[error] = edit

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A worker that crashes sends no tally, so each change also travels at once, on the next report."""
        report = yield
        if report.failed and call.excinfo and (edit := self._edit_behind(call.excinfo.value)):
            self._tally.edits.add((report.nodeid, *edit))
        if self._unreported_changes:
            setattr(report, _CHANGES, self._unreported_changes)
            self._unreported_changes = []
        return report

    def _edit_behind(self, error: BaseException) -> Edit | None:
        """An older SDK wraps the mismatch, and pytest gives that error to each later user of a wide fixture."""
        mismatches = (link for link in chain_of(error) if isinstance(link, CassetteMismatch))
        return next(filter(None, map(self._edits.get, mismatches)), None)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        file, inner, _ = report.nodeid.partition("::")
        if not report.passed:
            self._not_passed.add(file)
        elif not inner and file.endswith(".py"):
            self._passed.add(file)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for subject, change in getattr(report, _CHANGES, ()):
            if change == _ACCEPTED:
                self._tally.accepted.add(subject)
            else:
                self._tally.changed.add((subject, change))
        if not report.passed:
            self._not_passed.add(report.nodeid)
        elif report.when == "call":
            self._passed.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        sent = getattr(node, "workeroutput", {}).get("callsheet")
        if sent:
            self._tally.add(_Tally(**sent))
        if error or not sent:
            self._lost_a_worker = True

    @pytest.hookimpl(trylast=True)  # After pytest has torn down the fixtures that an interrupt left open.
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        has_cassettes = places.folder(self._config).is_dir()
        if has_cassettes and self._items:
            self._tally_tests()
        worker_output = getattr(self._config, "workeroutput", None)
        if worker_output is not None:
            worker_output["callsheet"] = asdict(self._tally)
        elif has_cassettes and self._can_prove_anything(exitstatus):
            claimed = self._tally.opened | (self._tally.collected - self._tally.passed)
            in_doubt = {file for cassette, file in self._tally.unmarked if cassette not in self._tally.passed}
            self._unused = list(find_unused(self._config, self._tally.whole_files, in_doubt, claimed))
            if self._config.option.callsheet_prune:
                self._prune()

    def _tally_tests(self) -> None:
        passed = self._passed - self._not_passed
        for item in self._items:
            cassette = str(places.test_cassette(item))
            self._tally.collected.add(cassette)
            if not asks_for_cassette(item):
                self._tally.unmarked.add((cassette, places.from_root(self._config, item.path)))
            if item.nodeid in passed:
                self._tally.passed.add(cassette)
        in_part = self._files_named_with_a_test()
        files = {item.nodeid.partition("::")[0]: item.path for item in self._items}
        self._tally.whole_files = {
            places.from_root(self._config, path)
            for file, path in files.items()
            if file in passed and path.resolve() not in in_part
        }

    def _files_named_with_a_test(self) -> set[Path]:
        """The files that the command line asked for only a part of, as in `test_a.py::test_b`."""
        files = set()
        for argument in self._config.args:
            file, separator, _ = argument.partition("::")
            if separator:
                files.add((self._config.invocation_params.dir / file).resolve())
        return files

    def _can_prove_anything(self, exitstatus: int) -> bool:
        collects_in_part = any(self._config.getoption(name, False) for name in ("lf", "pyargs", "collectonly"))
        finished = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        return finished and not collects_in_part and not self._lost_a_worker

    def _prune(self) -> None:
        for path in self._unused:
            try:
                path.unlink()
            except OSError as error:
                self._undeleted[path] = error.strerror

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        parts = [self._recorded_lines, self._changed_lines, self._accepted_lines, self._edit_lines]
        parts += [self._advice_lines, self._gap_lines, self._unused_lines]
        for line in (line for part in parts for line in part()):
            terminalreporter.write_line(plain(line))

    def _recorded_lines(self) -> Iterator[str]:
        recorded = sorted(self._tally.recorded)
        if not recorded:
            return
        all_exchanges = sum(exchanges for _, exchanges, _ in recorded)
        all_tokens = sum(tokens for _, _, tokens in recorded)
        yield (
            f"callsheet: recorded {counted(all_exchanges, 'exchange')} for {counted(len(recorded), 'cassette')}, "
            f"using {counted(all_tokens, 'token')}"
        )
        rows = [f"{self._short(path)} ({counted(tokens, 'token')})" for path, _, tokens in recorded]
        yield from clipped(rows, None if self._config.option.verbose > 0 else _LISTED)

    def _changed_lines(self) -> Iterator[str]:
        """These lists are never clipped, since each file in them held something that is now gone."""
        for change, remark in (("rewrote", ""), ("deleted", " for which no request was sent")):
            paths = sorted(path for path, what in self._tally.changed if what == change)
            if paths:
                yield f"callsheet: {change} {counted(len(paths), 'cassette')}{remark}"
                yield from (f"  {self._short(path)}" for path in paths)

    def _accepted_lines(self) -> Iterator[str]:
        by_cassette = {}  # Each worker has accepted the cassette of a wide fixture for itself.
        for text in sorted(self._tally.accepted):
            acceptance = Acceptance(*json.loads(text))
            edits = tuple(Edit(*edit) for edit in acceptance.edits)
            by_cassette[acceptance.path, acceptance.refusal] = acceptance._replace(edits=edits)
        whole = self._config.option.verbose > 0
        return acceptance_lines(list(by_cassette.values()), self._short, self._command("record"), whole=whole)

    def _edit_lines(self) -> Iterator[str]:
        edits = [Edit(*fields) for _, *fields in sorted(self._tally.edits)]
        can_select_failures = self._config.pluginmanager.has_plugin("cacheprovider")
        return shared_edit_lines(edits, self._command("accept") + (" --last-failed" if can_select_failures else ""))

    def _command(self, mode: str) -> str:
        """For the same files and tests as this run's."""
        was_given = self._config.args_source is pytest.Config.ArgsSource.ARGS
        return shlex.join(["pytest", *(self._config.args if was_given else ()), f"--callsheet={mode}"])

    def _advice_lines(self) -> Iterator[str]:
        tests: dict[tuple[str, str], list[str]] = {}
        for rule, message, test in sorted(self._tally.advice):
            tests.setdefault((rule, message), []).append(test)
        if not tests:
            return
        counts = ", ".join(f"{count} {rule}" for rule, count in Counter(rule for rule, _ in tests).items())
        if not self._config.option.callsheet_advice:
            yield f"callsheet: advice: {counts}. See it in full with --callsheet-advice"
            return
        yield f"callsheet: advice: {counts}"
        for (rule, message), names in tests.items():
            yield from ("", *f"{rule}: {message}".splitlines())
            if len(names) == 1:
                yield f"  In: {names[0]}"
            else:
                yield f"  In: {names[0]} and {counted(len(names) - 1, 'other test')}"

    def _gap_lines(self) -> Iterator[str]:
        if not self._tally.gaps:
            return
        yield f"callsheet: {counted(len(self._tally.gaps), 'fuzzer')} passed, but left something out"
        for test, gaps in sorted(self._tally.gaps):
            if self._config.option.verbose > 0:
                yield from (f"  {test}", *(f"    {gap}" for gap in gaps))
                continue
            more = f"; and {len(gaps) - _GAPS_SHOWN} more (-v lists them)" if len(gaps) > _GAPS_SHOWN else ""
            yield f"  {test}: {'; '.join(gaps[:_GAPS_SHOWN])}{more}"

    def _unused_lines(self) -> Iterator[str]:
        if not self._unused:
            return
        if self._config.option.callsheet_prune:
            yield f"callsheet: deleted {counted(len(self._unused) - len(self._undeleted), 'unused cassette')}"
        else:
            yield f"callsheet: {counted(len(self._unused), 'unused cassette')}. Delete with --callsheet-prune"
        for path in self._unused:
            if path in self._undeleted:
                yield f"  {self._short(path)} could not be deleted: {self._undeleted[path]}"
            else:
                yield f"  {self._short(path)}"

    def _short(self, path: str | Path) -> str:
        return str(shown_from(Path(path), self._config.invocation_params.dir))

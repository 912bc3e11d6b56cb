"""`use_cassette`: the block that reads a cassette from disk at its start, and may write it at its end."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

from callsheet._blocks import accepting
from callsheet._blocks.block import Block, Options, Run, WithStatement
from callsheet._cassette import files, outage, saving
from callsheet._cassette.format import Recording
from callsheet._cassette.names import spellings_in_vcrpy
from callsheet._cassette.old_cassettes import OldCassettes
from callsheet._edits import Acceptance
from callsheet._errors import CassetteError
from callsheet._ledger import RawHistory
from callsheet._origins.makers import watch
from callsheet._redaction.selectors import Selectors
from callsheet._relay.cassette_source import CassetteSource, Selection
from callsheet._relay.log import Log, Passage
from callsheet._relay.mismatches import Mismatches
from callsheet._relay.recorder import recording_of
from callsheet._relay.tap import Tap
from callsheet._report.edits import acceptance_lines
from callsheet._rules.responses.staleness import stale_recording
from callsheet._settings import OFFLINE_MODES, Mode, Selector, as_list
from callsheet._text import plain, shown_from
from callsheet._transports.patching.ports import listening_ports
from callsheet._transports.patching.watching import watching
from callsheet._wire.endpoints import goes_to_a_model


def use_cassette(
    path: str | os.PathLike[str],
    mode: Mode | None = None,
    *,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    ignore: Iterable[Selector] = (),
    redact: Iterable[Selector] = (),
    passthrough: Iterable[str] = (),
    keep_headers: Iterable[str] = (),
    serve: bool = False,
) -> AbstractContextManager[Run, None]:
    """Replay or record the HTTP in a `with` block, and check its tool loop at the end.

    The block gives a `Run`. At its end it raises `LoopViolation` if the app broke a rule, or else `CassetteMismatch`
    if the requests and the cassette disagree.

    Args:
        path: The cassette's file. It need not exist yet.
        mode: "replay", "record", "rerecord" or "accept". None follows `--callsheet`, and is "replay" without pytest.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        ignore: What may vary between runs. A string is a JSON path, such as `"output:get_weather.time"`. A compiled
            pattern, or a string that starts with `re:`, matches text.
        redact: What must not be stored, besides the usual secrets. It takes the same selectors as `ignore`.
        passthrough: Hosts to leave alone, such as `"example.com"`, `"*.example.com"` or `"localhost:6333"`.
        keep_headers: Response headers to store besides the usual ones.
        serve: Start a loopback server for the block, and point `OPENAI_BASE_URL` at it, for apps in other processes.
    """
    options = {"allow": allow, "deny": deny, "redact": redact, "passthrough": passthrough, "keep_headers": keep_headers}
    return WithStatement(lambda: CassetteBlock(Path(path), mode, ignore=ignore, old=None, serve=serve, **options))


class CassetteBlock(Block):
    def __init__(
        self,
        path: Path,
        mode: Mode | None = None,
        *,
        ignore: Iterable[Selector] = (),
        old: OldCassettes | None = None,
        **arguments: Any,
    ) -> None:
        """`old` is for `accept` to start from. The default is a file of the same name beside ours."""
        watch.keep()
        old = old or OldCassettes()
        if old.filtered:  # They are then stored as gaps, which later runs match with no setting.
            ignore = [*as_list(ignore), *old.filtered]
            arguments["redact"] = [*as_list(arguments.get("redact", ())), *old.filtered]
        options = Options(**arguments)
        settings = options.settings
        self.mode = mode or settings.mode
        if self.mode not in get_args(Mode):
            raise ValueError(f"mode must be 'replay', 'record', 'rerecord' or 'accept', not {mode!r}")
        self.path = path.absolute()  # The test may change directory.
        settings.on_cassette(self.path)

        own_ignore = as_list(ignore)
        test_command = settings.test_command() if mode is None else None
        self._mismatches = Mismatches(
            _as_shown(self.path, options), test_command, own_ignore, options.redactor, settings.on_edit
        )
        if self.mode == "accept":
            options.policy = options.policy.tolerating(stale_recording.name)

        log = Log(options.redactor)
        recording = None
        self._moved_from: Sequence[Path] = ()
        try:
            recording = self._read(path, old.paths, log, options)
        except CassetteError as error:
            log.note_refusal(CassetteError(f"{error}\n  {self._mismatches.command('rerecord', exists=True)}"))

        self._own_ports: set[int] = set()
        if self.mode not in OFFLINE_MODES or (recording and recording.own_apps):
            self._own_ports |= listening_ports()
        self.source = CassetteSource(
            log,
            recording,
            self.mode,
            ignore=Selectors([*settings.ignore, *own_ignore], "ignore"),
            passthrough=options.passthrough,
            mismatches=self._mismatches,
            own_ports=self._own_ports,
            selection=self.selection(recording),
            is_scrubbed=lambda sent: old.would_scrub(sent.method, sent.url, sent.headers, sent.content),
        )
        super().__init__(self.source, log, options)

    def _read(self, path: Path, old_cassettes: Sequence[Path], log: Log, options: Options) -> Recording | None:
        """What the block has to answer from."""
        if self.mode == "rerecord":
            return None
        if os.path.lexists(path):
            recording = files.read(path, log.pool)
            return None if self.mode == "record" and recording.is_stale else recording
        beside = filter(os.path.isfile, spellings_in_vcrpy(self.path.parent / self.path.name.removesuffix(".json")))
        old_cassettes = old_cassettes or list(beside)[:1]
        if old_cassettes and self.mode == "replay":
            self._mismatches.old_cassette = _as_shown(old_cassettes[0], options)
        if not old_cassettes or self.mode != "accept":
            return None
        self._moved_from = old_cassettes
        old = accepting.old_recording(old_cassettes, log)
        if old is None:
            self._moved_from = ()
        return old

    def selection(self, recording: Recording | None) -> Selection:
        return Selection()

    @contextmanager
    def active(self, *, ambient: bool = False) -> Iterator[None]:
        with super().active(ambient=ambient), ExitStack() as stack:
            if self.source.needs_to_watch_threads:
                stack.enter_context(watching(self.source))
            stack.enter_context(self.source.replayer.pacer.pacing())
            yield

    def leftover(self) -> Exception | None:
        if self._went_without_model():
            return self._mismatches.no_key()
        if self.source.went_live:
            return self._outage()
        if self.source.unplayed():
            self._own_ports |= listening_ports()  # One of them may be an app that was replayed and so never ran.
        return super().leftover()

    def close(self, error: BaseException | None) -> BaseException | None:
        if self.mode == "replay":
            return error
        if self.mode == "accept":
            return self._close_accepting(error)
        if self.source.went_live:
            live = RawHistory(passage.exchange() for passage in self._live_passages())
            self.settings.on_recorded(self.path, len(live.exchanges), live.tokens.total)
        if error is None:
            try:
                self._save()
            except CassetteError as unwritten:
                error = unwritten
        if error is not None:
            self.keep_aside(error)
        return error

    def _close_accepting(self, error: BaseException | None) -> BaseException | None:
        acceptance = None
        if error is None:
            acceptance = accepting.acceptance_of(self.source, self.path, self._moved_from)
        if acceptance and not acceptance.refusal:
            try:
                files.write(self.path, recording_of(self.source, self.log.redactor))
            except CassetteError as unwritten:
                error = unwritten
        if error is not None:
            acceptance = accepting.refusal_of(self.source, self.path, self._moved_from, error)
        if acceptance:
            (self.settings.on_accepted or _print_acceptance)(acceptance)
        return error

    def keep_aside(self, error: BaseException) -> None:
        """Save what a failed run paid for, and say where on its error."""
        if any(passage.exchange().status for passage in self._live_passages()):
            note = plain(saving.keep_aside(self.path, recording_of(self.source, self.log.redactor)))
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)

    def _save(self) -> None:
        if change := saving.save(self.path, recording_of(self.source, self.log.redactor)):
            self.settings.on_changed(self.path, change)
        saving.discard_aside(self.path)

    def _live_passages(self) -> list[Passage]:
        return [passage for passage in self.source.kept().values() if isinstance(passage.outcome, Tap)]

    def _went_without_model(self) -> bool:
        """Whether the app fell back on something else for want of a key, and would so empty its cassette."""
        if self.source.is_offline or not self.source.lacked_key:
            return False
        if any(goes_to_a_model(passage.sent) for passage in self.log.passages):
            return False
        earlier = self.source.recording or saving.stored_at(self.path)
        return earlier is not None and any(goes_to_a_model(exchange.sent) for exchange in earlier.exchanges)

    def _outage(self) -> Exception | None:
        exchanges = [passage.exchange() for passage in self.source.kept().values() if not _may_yet_finish(passage)]
        if not any(map(outage.failure_of, exchanges)):
            return None
        earlier = self.source.recording or saving.stored_at(self.path)
        if earlier is None:
            return None
        due = [exchange for exchange in earlier.exchanges if self.log.in_teardown or not exchange.in_teardown]
        safe = self.log.redactor.exchanges(exchanges)  # The earlier URLs have lost their secrets too.
        index = outage.first_outage(due, safe)
        if index is None:
            return None
        return self._mismatches.outage(safe, index)


def _print_acceptance(acceptance: Acceptance) -> None:
    for line in acceptance_lines([acceptance], str, 'use_cassette(..., mode="record")', whole=True):
        print(plain(line))


def _as_shown(path: Path, options: Options) -> Path:
    folders = options.settings.folders
    with suppress(OSError):  # The working folder may be gone.
        return shown_from(path, folders.invocation if folders else Path.cwd())
    return path


def _may_yet_finish(passage: Passage) -> bool:
    tap = passage.outcome
    return isinstance(tap, Tap) and tap.is_awaited and not tap.outlasted_a_deadline

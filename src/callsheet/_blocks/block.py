"""What every block does, whatever its source of responses: keep the history, and judge it at the end."""

import re
import sys
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeVar

from openai import OpenAIError

from callsheet import _settings, _tracebacks
from callsheet._errors import CassetteMismatch, LoopViolation
from callsheet._exchange import Exchange, Pool, Reply, Request
from callsheet._finding import Finding
from callsheet._history import History
from callsheet._redaction.redactor import Redactor
from callsheet._relay.hosts import Hosts
from callsheet._relay.tap import Tap
from callsheet._report.findings import describe
from callsheet._rules import Policy, judge
from callsheet._settings import Selector
from callsheet._transports.patching.installing import intercepting
from callsheet._transports.patching.key import placeholder_key
from callsheet._transports.patching.scopes import Answer, Outgoing
from callsheet._wire.bodies import JSON_HEADERS
from callsheet._wire.endpoints import is_trace_upload
from callsheet._wire.requests import RequestParser

_REFUSALS_BEFORE_ABORT = 25

T = TypeVar("T")


class Abort(BaseException):
    """Stops an app that swallows each refusal and asks again. `except Exception` does not catch it."""


class Entry(NamedTuple):
    sent: Request
    outcome: Reply | Tap
    in_teardown: bool

    def exchange(self) -> Exchange:
        return Exchange(
            self.sent, self.outcome.reply() if isinstance(self.outcome, Tap) else self.outcome, self.in_teardown
        )


class Run:
    """What a block has seen so far. It stays readable after the block."""

    __module__ = "callsheet"

    def __init__(self, block: "Block") -> None:
        self._block = block

    @property
    def history(self) -> History:
        """What this run sent, and what came back."""
        return self._block.history()

    @property
    def findings(self) -> list[Finding]:
        """What the rules make of the history, advice included."""
        return self._block.findings(ended=self._block.ended)

    @property
    def recorded_at(self) -> datetime:
        """When the cassette was recorded, in UTC: the same while recording and in each replay."""
        return self._block.clock()


class Block(ABC):
    omniscient = False
    """Whether the source of responses knows all that was ever issued."""
    refusal_type: type[Exception] = CassetteMismatch

    def __init__(
        self,
        *,
        offline: bool,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        passthrough: Iterable[str] = (),
        redact: Iterable[Selector] = (),
        keep_headers: Iterable[str] = (),
    ) -> None:
        self.settings = settings = _settings.current()
        self.policy = Policy.of(allow, deny)
        self.redactor = Redactor(joined(settings.redact, redact), joined(settings.keep_headers, keep_headers))
        self.pool = Pool()
        self.entries: list[Entry] = []
        self.failure: Exception | None = None
        """The first refusal, remembered because apps swallow errors."""
        self.skips_waits = True
        self.in_teardown = False
        self.ended = False
        self.sets_key = self._offline = offline
        self._passthrough = Hosts(joined(settings.passthrough, passthrough))
        self._parser = RequestParser(self.pool)
        self._lock = threading.RLock()
        self._refusals = 0

    @abstractmethod
    def respond(self, sent: Request, outgoing: Outgoing) -> Answer | Tap | None:
        """Answer a request, give None to leave it alone, or raise what `fail` gives. One request comes at a time."""

    @abstractmethod
    def clock(self) -> datetime: ...

    def unfinished(self) -> Exception | None:
        """What is wrong with stopping here, beyond what the rules can see."""
        return None

    def finish(self, error: BaseException | None) -> BaseException | None:
        """The last step, once nothing more can be sent. Gives the error to end with."""
        return error

    def wants(self, url: str, headers: Mapping[str, str]) -> bool:
        return self._offline if is_trace_upload(url) else url not in self._passthrough

    def receive(self, outgoing: Outgoing) -> Answer | Tap | None:
        __tracebackhide__ = True
        if is_trace_upload(outgoing.url):
            return Answer(Reply(200, JSON_HEADERS, {}))
        with self._lock:
            self.redactor.learn(outgoing.url, outgoing.headers)
            sent = self._parser.parse(outgoing.method, outgoing.url, outgoing.content)
            try:
                outcome = self.respond(sent, outgoing)
            except BaseException:
                if self._refusals == 1:  # The rest are retries, or follow from the first.
                    self.entries.append(Entry(sent, Reply(), self.in_teardown))
                raise
            if outcome is None:
                return None
            self.entries.append(
                Entry(sent, outcome.reply if isinstance(outcome, Answer) else outcome, self.in_teardown)
            )
            self.skips_waits = isinstance(outcome, Answer)
            return outcome

    def refuse(self, reason: str) -> BaseException:
        return self.fail(self.refusal_type(self.redactor.text(reason)))

    def fail(self, failure: Exception) -> BaseException:
        """Remember that the test must fail, and give the error to raise in the app."""
        self.failure = self.failure or failure
        self.skips_waits = True
        self._refusals += 1
        return Abort(str(self.failure)) if self._refusals > _REFUSALS_BEFORE_ABORT else failure

    @contextmanager
    def active(self, *, ambient: bool = False) -> Iterator[None]:
        """Take the process's HTTP."""
        with ExitStack() as stack:
            stack.enter_context(intercepting(self, ambient=ambient))
            if self.sets_key:
                stack.enter_context(placeholder_key())
            if self._offline:
                stack.callback(_flush_traces)
            yield

    def history(self) -> History:
        return History([entry.exchange() for entry in list(self.entries)])

    def findings(self, *, ended: bool) -> list[Finding]:
        return judge(self.history(), self.policy, ended=ended and not self.failure, omniscient=self.omniscient)

    def verdict(self, error: BaseException | None, *, ended: bool = True) -> Exception | None:
        """What to raise in place of the app's `error`, or of its success. None lets that stand."""
        if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
            return None
        self.ended = ended and error is None
        findings = self.findings(ended=self.ended)
        failing = [finding for finding in findings if self.policy.fails(finding)]
        self.settings.on_advice(self.printable([finding for finding in findings if not self.policy.fails(finding)]))
        if failing and (error is None or self.failure or self.caused(error, failing)):
            return self.violation(failing)
        return self.failure or (self.unfinished() if error is None else None)

    def caused(self, error: BaseException, failing: list[Finding]) -> bool:
        """Whether the server refused a request that a rule rejects, or the SDK raised after one."""
        rejected = [finding.exchange for finding in failing if finding.level == "rejected"]
        exchanges = self.history().exchanges
        statuses = (exchanges[index].status for index in rejected if index is not None)
        return any(status in (400, 404) for status in statuses) or (bool(rejected) and isinstance(error, OpenAIError))

    def printable(self, advice: list[Finding]) -> list[Finding]:
        return self.without_secrets(advice)[0] if advice and self.settings.shows_advice else advice

    def without_secrets(self, findings: list[Finding]) -> tuple[list[Finding], History]:
        """The findings and the history, fit to print. A message may cut a secret in half, so each is worded afresh."""
        history = History(self.redactor.exchanges(self.history().exchanges))
        messages = defaultdict(list)
        for safe in reversed(judge(history, self.policy, omniscient=self.omniscient)):
            messages[safe.rule, safe.exchange, safe.call_id].append(safe.message)

        def reworded(finding: Finding) -> Finding:
            again = messages[finding.rule, finding.exchange, finding.call_id]
            headline = self.redactor.text(finding.message.partition("\n")[0])
            return replace(finding, message=again.pop() if again else headline)

        return list(map(reworded, findings)), history

    def violation(self, failing: list[Finding]) -> LoopViolation:
        failing, history = self.without_secrets(failing)
        command = self.settings.test_command()
        return LoopViolation(describe(failing, history) + (f"\n\nRerun: {command}" if command else ""), failing)

    def conclude(self, error: BaseException | None, *, ended: bool = True) -> BaseException | None:
        """The error that the block ends with, if any: the verdict, or else the app's own."""
        verdict = self.verdict(error, ended=ended)
        if verdict is None:
            return error
        _tracebacks.take_over(verdict, error)
        if error is not None:
            follows = error is self.failure or isinstance(error, OpenAIError | Abort)
            verdict.__cause__ = None if follows or error is verdict else error
        verdict.__suppress_context__ = True
        return verdict


def joined(from_settings: Iterable[T], given: Iterable[T]) -> list[T]:
    """Both lists. One bare string or pattern is taken as a list of one."""
    return [*from_settings, *([given] if isinstance(given, str | re.Pattern) else given)]


def _flush_traces() -> None:
    """The Agents SDK uploads traces some seconds late, by when the block would no longer be there to drop them."""
    if tracing := sys.modules.get("agents.tracing"):
        getattr(tracing.get_trace_provider(), "force_flush", lambda: None)()


class Entered(AbstractContextManager[Run, None]):
    """A block as a `with` statement. A class, as a generator would add its frames to each failure."""

    def __init__(self, make: Callable[[], Block]) -> None:
        self._make = make
        self._open: list[tuple[Block, ExitStack]] = []

    def __enter__(self) -> Run:
        __tracebackhide__ = True
        block, stack = self._make(), ExitStack()
        if block.failure:
            raise block.failure
        stack.enter_context(block.active())
        self._open.append((block, stack))
        return Run(block)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        block, stack = self._open.pop()
        stack.close()
        outcome = block.finish(block.conclude(error))
        if outcome is not None and outcome is not error:
            raise outcome

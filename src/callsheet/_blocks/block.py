"""What every block does, whatever its source: put a relay on a transport, and turn its verdict into an error."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from openai import OpenAIError

from callsheet import _settings, _tracebacks
from callsheet._collector import without_collecting
from callsheet._errors import LoopViolation
from callsheet._finding import Finding
from callsheet._history import History, public_history
from callsheet._redaction.redactor import Redactor
from callsheet._relay.hosts import Hosts
from callsheet._relay.log import Abort, Log
from callsheet._relay.printable import Printable, without_secrets
from callsheet._relay.relay import Relay
from callsheet._relay.source import Source
from callsheet._relay.verdict import Blame, Verdict, findings_in, verdict
from callsheet._report.findings import describe
from callsheet._rules import Policy
from callsheet._settings import Selector, as_list
from callsheet._transports.patching.installing import intercepting
from callsheet._transports.patching.key import placeholder_key

if TYPE_CHECKING:
    from callsheet._injection.backstage import Backstage
    from callsheet._transports.server.app import App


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
        return self._block.findings()

    @property
    def recorded_at(self) -> datetime:
        """When the cassette was recorded, in UTC: the same while recording and in each replay."""
        return self._block.relay.source.clock()

    @property
    def base_url(self) -> str:
        """The address of the loopback server that answers for this block."""
        url = self._block.base_url()
        if url is None:
            raise ValueError("this block has no server, so pass serve=True")
        return url

    def say(self, send: Callable[..., Any], text: str | None = None) -> Any:
        """In `simulate`, send one of the user's messages, so that the script can interrupt it.

        Args:
            send: The app's function. It is called with the text, or with nothing if there is none.
            text: What the user says.

        Returns:
            What `send` returned, or None if it ended in an error that a fault of the script caused.
        """
        __tracebackhide__ = True
        return self._say(send, text, may_await=False)

    async def asay(self, send: Callable[..., Any], text: str | None = None) -> Any:
        """`say` for an async app. The message runs in a task of its own, which an interrupt cancels.

        Args:
            send: The app's function. It is called with the text, or with nothing if there is none.
            text: What the user says.
        """
        __tracebackhide__ = True
        result = self._say(send, text, may_await=True)
        return await result if inspect.iscoroutine(result) else result

    def _say(self, send: Callable[..., Any], text: str | None, *, may_await: bool) -> Any:
        __tracebackhide__ = True
        from callsheet._injection.messages import say  # It loads the simulator, which a cassette never needs.

        if self._block.backstage is None:
            raise TypeError("only the Run of `simulate` can say a message. With a cassette, call the app itself")
        return say(self._block.backstage, send, text, may_await=may_await)


def checked_serve(serve: object) -> bool:
    if not isinstance(serve, bool):
        raise TypeError(f"serve must be True or False, not {serve!r:.80}")
    return serve


class Options:
    """A block's arguments, added to the project's settings."""

    def __init__(
        self,
        *,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        passthrough: Iterable[str] = (),
        redact: Iterable[Selector] = (),
        keep_headers: Iterable[str] = (),
        serve: bool = False,
    ) -> None:
        self.serve = checked_serve(serve)
        self.settings = settings = _settings.current()
        self.policy = Policy.of(allow, deny)
        self.passthrough = Hosts([*settings.passthrough, *as_list(passthrough)])
        self.redactor = Redactor([*settings.redact, *as_list(redact)], [*settings.keep_headers, *as_list(keep_headers)])


class Block:
    def __init__(self, source: Source, log: Log, options: Options, backstage: "Backstage | None" = None) -> None:
        self.backstage = backstage
        is_served = options.serve or options.settings.uses_shared_server()
        self.relay = Relay(source, log, options.passthrough, is_served=is_served)
        self.log = log
        self.settings = options.settings
        self.policy = options.policy
        self.sets_key = source.is_offline
        self.expects_a_request = is_served
        self._serves = options.serve
        self._server: App | None = None
        self._has_ended = False

    @contextmanager
    def active(self, *, ambient: bool = False) -> Iterator[None]:
        """Take the process's HTTP. An `ambient` block also holds those that other threads and tasks open."""
        with ExitStack() as stack:
            stack.enter_context(intercepting(self.relay, ambient=ambient))
            if self.sets_key:
                stack.enter_context(placeholder_key())
            if self.relay.source.is_offline:
                stack.callback(_flush_traces)
            if self._serves:
                self._server = stack.enter_context(_serving_children())
            yield

    def base_url(self) -> str | None:
        if self._server:
            return self._server.base_url
        return self.settings.shared_base_url() if self.settings.uses_shared_server() else None

    def history(self) -> History:
        history = self.relay.evidence().history
        return public_history(history.exchanges, history.observed)

    def findings(self) -> list[Finding]:
        with self.log.lock:  # The simulator's ledger must not change while the rules read it.
            return findings_in(self.relay.evidence(), self.policy, has_ended=self._has_ended)

    def verdict(self, error: BaseException | None, *, may_raise: bool = False, has_ended: bool = True) -> Verdict:
        # A cassette's ledger is garbage at once. If it outlived a collection, it would hold the replies for long.
        with self.log.lock, without_collecting():
            return verdict(self.relay.evidence(), self.policy, error, may_raise=may_raise, has_ended=has_ended)

    def printable(self, findings: Sequence[Finding] = ()) -> Printable:
        """These findings and the history, without their secrets."""
        with self.log.lock:
            return without_secrets(findings, self.relay.evidence().history, self.policy, self.log.redactor)

    def printable_advice(self, advice: list[Finding]) -> list[Finding]:
        """Advice is only counted unless the user asks to see it, so most runs need not pay for redaction."""
        if advice and self.settings.shows_advice:
            return self.printable(advice).findings
        return advice

    def leftover(self) -> Exception | None:
        """What is wrong with stopping here, beyond what the rules can see."""
        return self.relay.source.leftover()

    def conclude(self, error: BaseException | None, *, has_ended: bool = True) -> BaseException | None:
        """The error that the block ends with, if any: ours, or else the app's own `error`."""
        if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
            return error
        self._has_ended = has_ended and error is None
        found = self.verdict(error, has_ended=has_ended)
        self.settings.on_advice(self.printable_advice(found.advice))

        failure = self._failure_for(found)
        if failure is None:
            return error
        _tracebacks.take_over(failure, error)
        if error is not None:
            only_follows = error is failure or error is self.log.refusal or isinstance(error, OpenAIError | Abort)
            failure.__cause__ = None if only_follows else error
        failure.__suppress_context__ = True
        return failure

    def close(self, error: BaseException | None) -> BaseException | None:
        """The last step, once nothing more can be sent. Gives the error to end with."""
        return error

    def _failure_for(self, found: Verdict) -> Exception | None:
        match found.blame:
            case Blame.RULES:
                return self._violation(found.failing)
            case Blame.REFUSAL:
                return self.log.refusal
            case Blame.NOBODY:
                return self._saw_no_request() or self.leftover()
            case Blame.APP:
                return None

    def _saw_no_request(self) -> Exception | None:
        if not self.expects_a_request or self.log.passages:
            return None
        cause, fix = self.why_no_request()
        why = f"{cause}.\n  Fix: {fix}"
        if not self._serves:  # The test may ask its app for something that needs no model.
            warnings.warn(f"callsheet_base_url got no request in this block. {why}", stacklevel=1)
            return None
        return self.relay.source.refusal_type(f"serve=True, but no request came. {why}")

    def why_no_request(self) -> tuple[str, str]:
        """The cause, and its fix."""
        if self._server and self._server.without_token:
            return "The app kept the server's host, and dropped its path", "have it use all of OPENAI_BASE_URL."
        return (
            "The likely cause: the child has a base URL of its own, and may have gone live",
            "have it read OPENAI_BASE_URL, or give it `run.base_url`. Look for a `.env` file, or an env= that "
            "drops the variable. A child that outlives the block needs the callsheet_base_url fixture.",
        )

    def _violation(self, failing: list[Finding]) -> LoopViolation:
        failing, history = self.printable(failing)
        message = describe(failing, history)
        if command := self.settings.test_command():
            message += f"\n\nRerun: {command}"
        return LoopViolation(message, failing)


@contextmanager
def _serving_children() -> Iterator["App"]:
    from callsheet._transports.server.environment import pointing_at
    from callsheet._transports.server.listener import serving  # It loads uvicorn.

    with serving() as server, pointing_at(server.base_url):
        yield server


def _flush_traces() -> None:
    """The Agents SDK uploads traces some seconds late, by when the block would no longer be there to drop them."""
    tracing = sys.modules.get("agents.tracing")
    if tracing is None:
        return
    provider = tracing.get_trace_provider()
    if hasattr(provider, "force_flush"):
        provider.force_flush()


class WithStatement(AbstractContextManager[Run, None]):
    """A block as a `with` statement. It is a class, since a generator would add its frames to each failure."""

    def __init__(self, make_block: Callable[[], Block]) -> None:
        self._make_block = make_block
        self._open: list[tuple[Block, ExitStack]] = []

    def __enter__(self) -> Run:
        __tracebackhide__ = True
        block = self._make_block()
        if block.log.refusal:  # Its cassette can't be read.
            raise block.log.refusal
        patches = ExitStack()
        patches.enter_context(block.active())
        self._open.append((block, patches))
        return Run(block)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        block, patches = self._open.pop()
        patches.close()
        outcome = block.close(block.conclude(error))
        if outcome is not None and outcome is not error:
            raise outcome

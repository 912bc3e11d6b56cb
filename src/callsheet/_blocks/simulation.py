"""The block in which a simulated model answers."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from callsheet._blocks.block import Block, Entered, Run
from callsheet._errors import LoopViolation
from callsheet._exchange import Request
from callsheet._finding import Finding
from callsheet._report.mismatch import name_request
from callsheet._simulator.director import Answerer, Director
from callsheet._simulator.responses import CREATED_AT
from callsheet._simulator.script import Turn, calls_in, moves_of, script_of
from callsheet._simulator.server import Server
from callsheet._simulator.tools import Toolbox
from callsheet._text import brief, counted, listed
from callsheet._transports.patching.scopes import Answer, Outgoing
from callsheet._wire.endpoints import endpoint_of, is_turn
from callsheet._wire.servers import is_from_sdk


def simulate(
    script: Sequence[Turn] = (),
    *,
    answer: Answerer | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    passthrough: Iterable[str] = (),
) -> AbstractContextManager[Run, None]:
    """Have a simulated model play `script` in a `with` block, and check the tool loop at the end.

    A turn is text, a `Call`, `Reasoning`, a `Refusal`, a `Truncated` part, or a list of those; or else an `HttpError`
    or a `Disconnect`. After the last, the model gives a final answer. `answer(request)` may reply to any request with
    a turn of its own, or return None to leave it to the script. Other HTTP is refused, except to `passthrough` hosts.
    """
    moves = moves_of(script)
    options = {"allow": allow, "deny": deny, "passthrough": passthrough}
    return Entered(lambda: SimulatedBlock(Director(moves, answer), Toolbox(), **options))


class SimulatedBlock(Block):
    omniscient = True
    refusal_type = AssertionError

    def __init__(self, director: Director, toolbox: Toolbox, **options: Any) -> None:
        super().__init__(offline=True, **options)
        self.director = director
        self._server = Server(director, toolbox, self.policy, self._stop)
        self._runaway: Finding | None = None

    def clock(self) -> datetime:
        return datetime.fromtimestamp(CREATED_AT, UTC)

    def wants(self, url: str, headers: Mapping[str, str]) -> bool:
        endpoint = endpoint_of(url)
        to_model = endpoint and url.startswith("http") and (endpoint.kind == "responses" or is_from_sdk(headers))
        return bool(to_model) or super().wants(url, headers)

    def respond(self, sent: Request, outgoing: Outgoing) -> Answer:
        __tracebackhide__ = True
        if self._runaway:
            raise self._stop(self._runaway)
        endpoint = endpoint_of(sent.url)
        if not endpoint or (endpoint.kind == "responses" and not is_turn(sent)):
            raise self.refuse(
                f"{name_request(sent, None)} was refused: the simulated model serves only the Responses API.\n"
                f'  Mock that request, or let it out with passthrough=["{brief(urlsplit(sent.url).hostname)}"].'
            )
        try:
            return Answer(self._server.reply(endpoint, sent, len(outgoing.content)))
        except LoopViolation:
            raise
        except Exception as error:  # From `answer`, or a schema that we can't serve: the app must not swallow it.
            raise self.fail(error) from None

    def _stop(self, runaway: Finding) -> BaseException:
        self._runaway = self._runaway or runaway
        return self.fail(LoopViolation(str(runaway), [runaway]))

    def findings(self, *, ended: bool) -> list[Finding]:
        # An app that stops a model which would call for ever is right to leave its last call unanswered.
        findings = super().findings(ended=ended and not self.director.is_endless)
        return [*findings, self._runaway] if self._runaway else findings

    def unfinished(self) -> Exception | None:
        if self.director.heard or not self.director.pending:
            return None
        first, steps = self.director.pending[0], self.director.steps
        if not steps:
            why = "answer= took every request" if self.entries else "the app sent no request to the Responses API"
        elif calls_in(first):
            offered = sorted({brief(tool.name) for step in steps for tool in step.offer.tools})
            why = f"the app's {counted(len(steps), 'request')} let the model call {listed(offered) or 'no tool'}"
        else:
            why = "tool_choice forced a call in every request"
        lines = [
            f"nothing of the script was played: {why}",
            f"  Its first turn: {brief(repr(script_of([first])[0]), 200)}",
        ]
        return AssertionError(self.redactor.text("\n".join(lines)))

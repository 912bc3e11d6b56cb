"""`simulate`: the block in which a simulated model answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from callsheet._blocks.block import Block, Options, Run, WithStatement
from callsheet._blocks.polling.pace import Pace
from callsheet._blocks.polling.source import PacedSource
from callsheet._relay.log import Log
from callsheet._relay.simulated_source import SimulatedSource
from callsheet._simulator.director import Answerer, Director
from callsheet._simulator.parts import Running
from callsheet._simulator.script import ScriptTurn, is_stuck, moves_of, parts_of
from callsheet._simulator.tools import Toolbox


def simulate(
    script: Sequence[ScriptTurn] = (),
    *,
    answer: Answerer | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    passthrough: Iterable[str] = (),
) -> AbstractContextManager[Run, None]:
    """Have a simulated model play a script in a `with` block, and check the tool loop at the end.

    The block gives a `Run`. At its end it raises `LoopViolation` if the app broke a rule.

    Args:
        script: What the model does in each turn. That is text, a `Call`, `Reasoning`, a `Refusal`, a `Truncated` part,
            an `Item`, `Running`, an `OddStream`, or a list of those. Or else it is a failure: an `HttpError`, a
            `Disconnect`, `Failed`, `Expired` or a `ContextOverflow`. After the last, it gives a final answer.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        passthrough: Hosts to leave alone. Any other HTTP that is not for the Responses API is refused.
    """
    moves = moves_of(script)
    is_polled = any(isinstance(part, Running) for move in moves for part in parts_of(move))

    def make_block() -> Block:
        options = Options(allow=allow, deny=deny, passthrough=passthrough)
        director = Director(moves, answer)
        if is_polled:
            return _PolledBlock(director, options, may_get_stuck=any(map(is_stuck, moves)))
        log = Log(options.redactor)
        return Block(SimulatedSource(log, options.policy, director, Toolbox(), only_api=False), log, options)

    return WithStatement(make_block)


class _PolledBlock(Block):
    """One in which the app need not wait between its polls."""

    def __init__(self, director: Director, options: Options, *, may_get_stuck: bool) -> None:
        log = Log(options.redactor)
        self._pace = Pace()
        self._may_get_stuck = may_get_stuck
        source = PacedSource(log, options.policy, director, Toolbox(), self._pace, only_api=False)
        super().__init__(source, log, options)

    @contextmanager
    def active(self, *, ambient: bool = False) -> Iterator[None]:
        with super().active(ambient=ambient), self._pace.active(self.relay, may_get_stuck=self._may_get_stuck):
            yield

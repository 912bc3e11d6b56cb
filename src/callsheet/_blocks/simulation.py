"""`simulate`: the block in which a simulated model answers."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

from callsheet._blocks.block import Block, Options, Run, WithStatement
from callsheet._relay.log import Log
from callsheet._relay.simulated_source import SimulatedSource
from callsheet._simulator.director import Answerer, Director
from callsheet._simulator.script import ScriptTurn, moves_of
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

    def make_block() -> Block:
        options = Options(allow=allow, deny=deny, passthrough=passthrough)
        return simulated_block(Director(moves, answer), Toolbox(), options)

    return WithStatement(make_block)


def simulated_block(director: Director, toolbox: Toolbox, options: Options, *, only_api: bool = False) -> Block:
    """With `only_api`, other HTTP is left alone and not refused."""
    log = Log(options.redactor)
    return Block(SimulatedSource(log, options.policy, director, toolbox, only_api=only_api), log, options)

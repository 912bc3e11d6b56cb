"""`simulate`: the block in which a simulated model answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from callsheet._blocks.block import Block, Options, Run, WithStatement
from callsheet._blocks.polling.pace import Pace
from callsheet._blocks.polling.source import PacedSource
from callsheet._injection.backstage import Backstage
from callsheet._relay.log import Log
from callsheet._relay.simulated_source import SimulatedSource
from callsheet._rules.catalogue import ON_HANDLERS
from callsheet._simulator.director import Answerer, Director
from callsheet._simulator.parts import Running
from callsheet._simulator.runaway import MOST_SLEPT
from callsheet._simulator.script import (
    Cue,
    ScriptTurn,
    TurnFor,
    calls_in,
    cues_of,
    is_stuck,
    move_in,
    parts_of,
    picks_its_request,
)
from callsheet._simulator.tools import typo_among
from callsheet._watching.handlers import Definition, KnownHandlers, NamedHandlers, checked_handlers
from callsheet._watching.lineage import handing_down
from callsheet._watching.stand_ins import StandIns


def simulate(
    script: Sequence[ScriptTurn | TurnFor] = (),
    *,
    answer: Answerer | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    passthrough: Iterable[str] = (),
    handlers: NamedHandlers | None = None,
    serve: bool = False,
    pause: float = 0,
) -> AbstractContextManager[Run, None]:
    """Have a simulated model play a script in a `with` block, and check the tool loop at the end.

    The block gives a `Run`. At its end it raises `LoopViolation` if the app broke a rule.

    Args:
        script: What the model does in each turn. That is text, a `Call`, `Reasoning`, a `Refusal`, a `Truncated` part,
            an `Item`, `Running`, an `OddStream`, `Slow`, `HangUp`, or a list of those. Or else it is a failure: an
            `HttpError`, a `Disconnect`, `Failed`, `Expired`, a `ContextOverflow`, a `SocketLimit` or an `Interrupt`.
            A `TurnFor` keeps a turn for one request. After the last, it gives a final answer.
        answer: Is given the body of each request. It may reply with a turn of its own, or return None to leave the
            request to the script.
        allow: Rules to silence, each as `"rule"` or `"rule:tool"`.
        deny: Advice that should fail the test, in the same spelling.
        passthrough: Hosts to leave alone. Any other HTTP that is not for the Responses API is refused.
        handlers: The functions to watch, by tool. Each may also be an address, such as "shop:Catalogue.renew". The
            rules on handlers then fail the test.
        serve: Start a loopback server for the block, and point `OPENAI_BASE_URL` at it, for apps in other processes.
        pause: Seconds by which the app's clocks jump after a message of `run.say` that failed, or that a fault hit.
    """
    __tracebackhide__ = True
    if type(pause) not in (int, float) or not 0 <= pause <= MOST_SLEPT:
        raise ValueError(f"pause is a number of seconds, up to a year, not {pause!r:.80}")
    cues = cues_of(script)
    definitions = checked_handlers(handlers)
    for call in (call for cue in cues for call in calls_in(move_in(cue))):
        if call.fault and call.name not in definitions:
            raise ValueError(f"the script has a fault for the handler of {call.name!r}, so name that in handlers=")

    def make_block() -> Block:
        options = Options(allow=allow, deny=deny, passthrough=passthrough, serve=serve)
        if definitions:
            options.policy = options.policy.denying(ON_HANDLERS)
        return _Simulation(cues, answer, options, definitions, pause)

    return WithStatement(make_block)


class _Simulation(Block):
    def __init__(
        self,
        cues: list[Cue],
        answer: Answerer | None,
        options: Options,
        definitions: dict[str, Definition],
        pause: float,
    ) -> None:
        moves = list(map(move_in, cues))
        self._definitions = definitions
        self._moves_clocks = bool(pause) or any(map(is_stuck, moves))
        self._follows_jobs = any(picker.job for picker in filter(None, map(picks_its_request, cues)))
        self._director = director = Director(cues, answer)
        log = Log(options.redactor)
        handlers = KnownHandlers()
        for tool, definition in definitions.items():
            handlers.add(tool, definition)
        backstage = Backstage(director, log, handlers)
        self._runs = backstage.runs

        source: SimulatedSource
        self._pace: Pace | None = None
        """With one, the app need not wait between its polls."""
        if pause or any(isinstance(part, Running) for move in moves for part in parts_of(move)):
            self._pace = Pace()
            backstage.on_setback = partial(self._pace.let_pass, pause)
            source = PacedSource(log, options.policy, director, None, backstage, self._pace, only_api=False)
        else:
            source = SimulatedSource(log, options.policy, director, None, backstage, only_api=False)
        super().__init__(source, log, options, backstage)

    @contextmanager
    def active(self, *, ambient: bool = False) -> Iterator[None]:
        with super().active(ambient=ambient), ExitStack() as stack:
            if self._pace is not None:
                stack.enter_context(self._pace.active(self.relay, moves_clocks=self._moves_clocks))
            if self._definitions or self._follows_jobs:
                stack.enter_context(handing_down)
            if self._definitions:
                self._watch_handlers(stack)
            yield

    def leftover(self) -> Exception | None:
        return self._typo_in_handlers() or super().leftover() or self._watched_nothing()

    def close(self, error: BaseException | None) -> BaseException | None:
        assert self.backstage is not None
        self.backstage.close()
        return error

    def _typo_in_handlers(self) -> Exception | None:
        if self._definitions.keys() <= self._director.tool_names:
            return None
        tools = [tool for declarations in self._director.declarations for tool in declarations.playable]
        return typo_among(self._definitions, "handlers", tools)

    def _watched_nothing(self) -> Exception | None:
        if not self._definitions or self._runs.count:
            return None
        tools = sorted({name for step in self._director.steps for name in step.offer.declarations.names})
        if tools and self._definitions.keys().isdisjoint(tools):
            return ValueError(f"handlers names {min(self._definitions)!r}, but the tools are {tools}")
        return None

    def _watch_handlers(self, stack: ExitStack) -> None:
        stand_ins = StandIns(self._runs.around)
        stack.enter_context(stand_ins.active())
        stand_ins.watch_functions([function for each in self._definitions.values() for function in each.functions])
        stand_ins.watch_codes([each.code for each in self._definitions.values() if not each.functions])

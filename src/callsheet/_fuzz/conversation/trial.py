"""Plays one scenario as a conversation."""

import inspect
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from callsheet._blocks.polling.pace import Pace
from callsheet._fuzz.loop.scenario import Scenario
from callsheet._fuzz.loop.trial import FuzzedLoop, LoopRun
from callsheet._fuzz.trials import RunCode
from callsheet._guard.runner import Outcome, Returned
from callsheet._injection.backstage import Backstage
from callsheet._injection.messages import say
from callsheet._simulator.director import Director
from callsheet._simulator.fault_names import may_spoil_a_message
from callsheet._simulator.parts import Call
from callsheet._simulator.tools import PlayableTool

DEFAULT_MESSAGES = (
    "Hello, I need your help.",
    "Please go ahead with it.",
    "What about the other one?",
    "Could you check that again?",
    "Thank you, that is all.",
)
_LEAST_MESSAGES = 2
_EXAMPLE = "as in fuzz_conversation(lambda: Chat().say)"


class FuzzedConversation(FuzzedLoop):
    """Its `app` starts a conversation, and gives the function that sends a message."""

    is_a_conversation = True
    _HOW_TO_PASS_IT = f"start must be callable, {_EXAMPLE}"

    def __init__(self, *args: Any, messages: Sequence[str] | None, **options: Any) -> None:
        super().__init__(*args, **options)
        if _needs_an_argument(self.app):
            raise TypeError(f"start takes no arguments, and returns the function that sends a message, {_EXAMPLE}")
        self.has_default_messages = messages is None
        self.messages = DEFAULT_MESSAGES if messages is None else _checked_messages(messages)

    async def _drive(
        self, scenario: Scenario, director: Director, backstage: Backstage, pace: Pace, run_code: RunCode
    ) -> Outcome:
        __tracebackhide__ = True
        outcome = await run_code(self.app)
        self.starts_async |= outcome.awaited
        if not isinstance(outcome, Returned):
            return outcome
        send = outcome.value
        if not callable(send):
            raise TypeError(
                f"start must return the function that sends a message, {_EXAMPLE}, "
                f"and it returned a {type(send).__name__}"
            )

        director.cue(scenario.cues)
        if scenario.pause:
            backstage.on_setback = partial(pace.let_pass, scenario.pause)
        texts = scenario.messages or self.messages
        may_stop_early = self.has_default_messages and scenario.messages is None and bool(scenario.moves)
        for number, text in enumerate(texts, 1):
            if number == len(texts):
                self._take_out_faults(director)
            outcome = await run_code(partial(say, backstage, send, text, self.raises))
            self.sends_async |= outcome.awaited
            if not isinstance(outcome, Returned) or backstage.has_stopped_the_app:
                break
            if may_stop_early and number >= _LEAST_MESSAGES and backstage.has_recovered and not director.pending:
                break
        return outcome

    def _take_out_faults(self, director: Director) -> None:
        """The last message shows whether the conversation still works."""
        director.pending = deque(move for move in director.pending if not may_spoil_a_message(move, self._tool_for))

    def _tool_for(self, call: Call) -> PlayableTool | None:
        return next(iter(self.discovery.tools_named(call.name)), None)

    def _may_end_with(self, error: BaseException, run: LoopRun) -> bool:
        """Each message has let off what it may end in."""
        return False


def _needs_an_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        return True
    except ValueError:  # It has no signature to go by.
        pass
    return False


def _checked_messages(messages: object) -> tuple[str, ...]:
    if not isinstance(messages, list | tuple) or not all(isinstance(text, str) for text in messages):
        raise TypeError(f"messages is a list of what the user says, as in ['Hi.', 'Go on.'], not {messages!r:.80}")
    if not messages:
        raise ValueError("messages is empty, so there would be nothing to fuzz")
    return tuple(messages)

"""`fuzz_conversation` and `afuzz_conversation`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from callsheet._fuzz.budget import Budget
from callsheet._fuzz.conversation.search import ConversationSearch
from callsheet._fuzz.conversation.trial import FuzzedConversation
from callsheet._fuzz.loop.discovery import Discovery
from callsheet._fuzz.loop.trial import LoopInvariant
from callsheet._fuzz.options import Raises, checked_raises
from callsheet._fuzz.profile import key_for
from callsheet._fuzz.reach.result import Reach
from callsheet._fuzz.recordings import Recordings
from callsheet._fuzz.survey import MustReach, Survey
from callsheet._simulator.director import Answerer
from callsheet._simulator.faults import Faults
from callsheet._simulator.tools import LoopValues
from callsheet._watching.handlers import NamedHandlers


def fuzz_conversation(
    start: Callable[[], Any],
    *,
    messages: Sequence[str] | None = None,
    values: LoopValues | None = None,
    exclude: Iterable[str] = (),
    answer: Answerer | None = None,
    faults: Faults = True,
    raises: Raises = (),
    invariant: LoopInvariant | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_rounds: int | None = None,
    max_examples: int | None = None,
    seconds: float | None = None,
    recordings: Recordings | None = None,
    must_reach: MustReach = (),
    handlers: NamedHandlers | None = None,
    serve: bool = False,
) -> Reach:
    """Hold many conversations with a chat, each against a script of a simulated model, and with faults along the way.

    A handler raises, the user presses Stop, the server fails. After any of these the next message must work: the API
    accepts it, the user's words arrive once, and nothing is done twice. If not, it raises `FuzzFailure`, with the
    shortest such conversation. It checks all that `fuzz_loop` does too, and your real handlers run with real ids.

    An async app runs on one private event loop; in an async test, await `afuzz_conversation` instead.

    Args:
        start: Begins a fresh conversation, and returns `send(text)`. Either may be async.
        messages: What the user says. No fault hits the last. None is as many plain messages as each script needs.
        values: As for `fuzz_loop`.
        exclude: As for `fuzz_loop`.
        answer: As for `fuzz_loop`.
        faults: Those of `fuzz_loop`. Here True, the default, also has "tool-error" and "interrupt".
        raises: The exceptions that any message may end in. One that a fault hits may also end in that fault's error,
            or in one that leads to it.
        invariant: Is given the history of the whole conversation, and the result of its last message.
        allow: As for `fuzz_loop`.
        deny: As for `fuzz_loop`.
        effects: As for `fuzz_loop`.
        timeout: The seconds that one message may take, or None for no limit.
        max_rounds: The most turns with calls in one message.
        max_examples: As for `fuzz_loop`.
        seconds: As for `fuzz_loop`.
        recordings: As for `fuzz_loop`.
        must_reach: As for `fuzz_loop`.
        handlers: As for `fuzz_loop`.
        serve: As for `fuzz_loop`.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    discovery = Discovery(
        values=values, exclude=exclude, faults=faults, max_rounds=max_rounds, serve=serve, in_a_conversation=True
    )
    fuzzed = FuzzedConversation(
        start,
        discovery,
        messages=messages,
        answer=answer,
        raises=checked_raises(raises),
        invariant=invariant,
        allow=allow,
        deny=deny,
        handlers=handlers,
    )
    survey = Survey(
        key_for(start, invariant),
        is_loop=True,
        is_served=discovery.is_served,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    return ConversationSearch(fuzzed, survey, timeout).run()


async def afuzz_conversation(
    start: Callable[[], Any],
    *,
    messages: Sequence[str] | None = None,
    values: LoopValues | None = None,
    exclude: Iterable[str] = (),
    answer: Answerer | None = None,
    faults: Faults = True,
    raises: Raises = (),
    invariant: LoopInvariant | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    effects: Iterable[str] = (),
    timeout: float | None = 10,
    max_rounds: int | None = None,
    max_examples: int | None = None,
    seconds: float | None = None,
    recordings: Recordings | None = None,
    must_reach: MustReach = (),
    handlers: NamedHandlers | None = None,
    serve: bool = False,
) -> Reach:
    """`fuzz_conversation` for an async test. Every example runs on the test's own asyncio event loop.

    Args:
        start: Begins a fresh conversation, and returns `send(text)`. Either may be async.
        messages: What the user says. No fault hits the last. None is as many plain messages as each script needs.
        values: As for `fuzz_loop`.
        exclude: As for `fuzz_loop`.
        answer: As for `fuzz_loop`.
        faults: Those of `fuzz_loop`. Here True, the default, also has "tool-error" and "interrupt".
        raises: The exceptions that any message may end in. One that a fault hits may also end in that fault's error,
            or in one that leads to it.
        invariant: Is given the history of the whole conversation, and the result of its last message.
        allow: As for `fuzz_loop`.
        deny: As for `fuzz_loop`.
        effects: As for `fuzz_loop`.
        timeout: The seconds that one message may take, or None for no limit.
        max_rounds: The most turns with calls in one message.
        max_examples: As for `fuzz_loop`.
        seconds: As for `fuzz_loop`.
        recordings: As for `fuzz_loop`.
        must_reach: As for `fuzz_loop`.
        handlers: As for `fuzz_loop`.
        serve: As for `fuzz_loop`.

    Returns:
        What was reached, and what was left out.
    """
    __tracebackhide__ = True
    discovery = Discovery(
        values=values, exclude=exclude, faults=faults, max_rounds=max_rounds, serve=serve, in_a_conversation=True
    )
    fuzzed = FuzzedConversation(
        start,
        discovery,
        messages=messages,
        answer=answer,
        raises=checked_raises(raises),
        invariant=invariant,
        allow=allow,
        deny=deny,
        handlers=handlers,
    )
    survey = Survey(
        key_for(start, invariant),
        is_loop=True,
        is_served=discovery.is_served,
        budget=Budget(max_examples, seconds),
        effects=effects,
        recordings=recordings,
        must_reach=must_reach,
    )
    return await ConversationSearch(fuzzed, survey, timeout).arun()

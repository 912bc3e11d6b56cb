"""What a report says of the faults that came before a failure."""

from callsheet._observed import Fault, Observed
from callsheet._rules.handlers.messages import lost_message, repeated_message
from callsheet._rules.handlers.running import repeated_run
from callsheet._rules.loop.pairing import missing_tool_output

_MOST_FAULTS_NAMED = 3

_CLOSE_THE_CALLS = (
    "before the next message, answer each call that has no output as stopped, or roll the history back to where the "
    "failed message began."
)
_KEEP_WHAT_IS_UNSENT = (
    "keep the outputs until a request that holds them has completed, and send them with the next message. Move "
    "`previous_response_id` on only after a completed response."
)
_AFTER_A_FAULT = {
    "tool-error": f"catch a handler's Exception, and send it as the output. Failing that, {_CLOSE_THE_CALLS}",
    "interrupt": f"`except Exception` catches neither KeyboardInterrupt nor CancelledError, so {_CLOSE_THE_CALLS}",
    "endless-calls": "at the cap on rounds, answer the last calls too, or forbid calls in the last request.",
    "truncated": "keep nothing of a response whose status is not 'completed', or answer each of its calls.",
    "malformed-arguments": "answer a call that can't be run with an error, so that it doesn't stay open.",
    "unknown-tool": "answer a call that can't be run with an error, so that it doesn't stay open.",
    **dict.fromkeys(["rate-limit", "server-error", "disconnect", "failed", "context-overflow"], _KEEP_WHAT_IS_UNSENT),
}
_AFTER_EXPIRY = "on previous_response_not_found, drop the id, and send the whole history or start afresh."
_ON_RESUMING = (
    "store each result as soon as its handler returns. A call with no output may have run all the same, so answer it "
    "as stopped, and don't run it again."
)
_ON_FLAGS = "`except Exception` catches neither KeyboardInterrupt nor CancelledError, so clean up in `finally`."


def faults_in_words(observed: Observed) -> str | None:
    """Such as `in message 1, the connection was lost`."""
    sentences = list(dict.fromkeys(_in_words(fault, observed) for fault in observed.faults))
    if len(sentences) > _MOST_FAULTS_NAMED:
        sentences[_MOST_FAULTS_NAMED:] = ["and more"]
    return "; ".join(sentences) or None


def _in_words(fault: Fault, observed: Observed) -> str:
    is_in_a_conversation = fault.message and observed.messages[0].text is not None
    return f"in message {fault.message}, {fault.what}" if is_in_a_conversation else fault.what


def usual_fix(rule: object, observed: Observed) -> str | None:
    """`rule` is the name of the one that was broken, if any was."""
    names = [fault.name for fault in observed.faults if not fault.is_harmless]
    if not names:
        return None
    fix = None
    if "expired" in names and rule != repeated_message.name:
        fix = _AFTER_EXPIRY
    elif rule == missing_tool_output.name:
        fix = _AFTER_A_FAULT.get(names[-1])
    elif rule == repeated_run.name and {"interrupt", "tool-error"}.intersection(names):
        fix = _ON_RESUMING
    elif rule == lost_message.name and "interrupt" in names:
        fix = _ON_FLAGS
    return fix and f"The usual fix: {fix}"

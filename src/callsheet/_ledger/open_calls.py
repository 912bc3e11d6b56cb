"""The calls in a context that wait for an output.

Each entry holds a stack of them, which it shares with its parent until a call opens or closes. To take out a call
from deep in the stack would copy all that is above it, which is quadratic in a turn with thousands of calls. So such
a call stays in the stack, marked as `closed_somewhere`, until `prune` next runs. `waiting_count` is always exact.
"""

from callsheet._ledger.records import CallStack, Entry

# How far down a stack it is worth looking.
_NEAR = 32


def push(call: Entry) -> None:
    """Make a call wait, in the context that it ends."""
    call.owed = True
    call.waiting = (call, call.waiting)
    call.waiting_count += 1


def close(context: Entry, call: Entry) -> None:
    """Stop waiting for `call`, since the last entry of `context` has the same key."""
    was_forgotten = context.gap is not None and context.gap.length > call.length
    if not call.owed or was_forgotten:
        return
    call.closed_somewhere = True
    context.waiting_count -= 1
    if context.waiting_count:
        context.waiting = _without(context.waiting, call)
    else:
        context.waiting = None


def forget_all(context: Entry) -> None:
    context.waiting = None
    context.waiting_count = 0


def prune(context: Entry) -> list[Entry]:
    """Drop the closed calls from a context's stack. Returns those that still wait, oldest first."""
    calls = []
    stack = context.waiting
    while stack:
        call, stack = stack
        # A call that was closed in another branch of the tree may still be open in this one.
        if not call.closed_somewhere or context.latest(call.key or "") is call:
            calls.append(call)
    calls.reverse()
    context.waiting = None
    for call in calls:
        context.waiting = (call, context.waiting)
    return calls


def likeliest_key(context: Entry) -> str | None:
    """The key that an output with no `call_id` was probably meant to have: that of the oldest open call."""
    if not context.waiting:
        return None
    if context.waiting_count > _NEAR:
        newest, _ = context.waiting
        return newest.key  # To find the oldest for every output would be quadratic.
    return prune(context)[0].key


def _without(stack: CallStack, call: Entry) -> CallStack:
    """`stack` less `call`, if that is near the top. Otherwise `stack` as it is."""
    above: list[Entry] = []
    rest = stack
    while rest and len(above) < _NEAR:
        top, rest = rest
        if top is call:
            for entry in reversed(above):
                rest = (entry, rest)
            return rest
        above.append(top)
    return stack

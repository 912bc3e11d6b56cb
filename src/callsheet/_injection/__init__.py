"""Plays the faults that befall the app and not the model, and follows the user's messages.

Theory of operation
-------------------

A script says where each fault falls: `Interrupt()` and `Slow()` in a turn, and `Call(fault=...)` in a handler. The
`Backstage` of a block hears of each step as the model plays it. It gives the transport a hold for the first two, and
arms `handler_faults` for the third. It also gathers all that the rules need beside the wire, as an `Observed`.

Only what can really happen is injected:

- An error is raised where a handler begins, so the handler's own effects never half happen.
- An interrupt is what `interrupting` makes of the user's Stop. The task of an async message is cancelled, and the
  cancellation lands where that task next waits, or nowhere. The thread of a sync one gets `KeyboardInterrupt`.
- `reordering` holds back only a worker, or a coroutine that had waited anyway. It adds no suspension to code that had
  none.

`messages` sends one of the user's messages. It lets off the error that a fault caused, as `giving_up` tells it, and
then waits for the work that the message left behind, since no user types at once.
"""

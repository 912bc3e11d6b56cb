"""The search for arguments that get past a handler's lookups and checks. It knows nothing of loops or of the engine.

Theory of operation
-------------------

A schema says that `order_id` is a string, but only "ORD-1042" gets past the first line. Such values are *grounded*.
`Knowledge` collects them from messages, descriptions, outputs, recordings and the handlers' own code and data.

The `Explorer` proposes an `Attempt`, which is one call, and is shown an `Observation` of how it went. A call that
reaches new code is *kept*, and later attempts each change a *slot* of it, which is one place in its arguments:

    refund(order="zqb", reason="zqc")       returns at `if order not in ORDERS`, whose clue names "ORD-1"
    refund(order="ORD-1", reason="zqc")     is kept, and returns at `if reason != "damaged"`
    refund(order="ORD-1", reason="damaged") is kept, and reaches the refund

Each tool's `ToolSearch` proposes three kinds of attempt, in this order:

1. Hints, which follow the clues from comparisons.
2. The sweep, which gives each slot of the deepest kept calls each likely value once. It is finite, and always runs,
   since a bug may hang on the data and not on a line that is still to be reached.
3. Wandering, which is random. It runs only where code is unreached, and stops when it has long gained nothing.

An attempt names the calls that should come before it. These are the calls that changed the state which it reads, and
those that made the ids which it uses. `origins` knows which ids are made anew in each run, and so need a link.
"""

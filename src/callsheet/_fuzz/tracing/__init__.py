"""Sees what happens inside the user's handlers, and nowhere else.

Theory of operation
-------------------

A trace function slows all the code on its thread, and most of a run is the SDK. So there are two steps:

1. Locate. For a few runs, `lookout` hears of every function that is called, on every thread. In those runs each call
   has values of its own, so `locating` can tell which function is which tool's.
2. Watch. `_watching.swapping` gives each such function other code, which runs the real code through `watcher`. That
   holds for every reference to the function, and on every thread. `recording` traces from the handler's entry to its
   exit, and `following` extends that to the jobs, threads and tasks that the handler starts.

One run of a handler is a `Visit`. It holds the lines that ran, and the `Clue`s that `comparisons` read from them:

    def refund(order):              called with order="zqb"
        if order not in ORDERS:     Clue(seen="zqb", wanted=("ORD-1", "ORD-2"))
            return "unknown"

Nothing here calls the user's code: `expressions` and `_watching.peeking` read plain data, and give up at a property or
a custom container.
"""

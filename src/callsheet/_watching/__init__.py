"""Notes each run of the app's handlers, with no change to the app.

Theory of operation
-------------------

`swapping` gives a function other code, which `stand_in_code` writes. That holds for every reference to the function, on
every thread, and costs nothing anywhere else. `stand_ins` hands each run to one watcher, and puts the code back at the
end. There are two kinds of watcher: `simulate(handlers=...)` has a `RunLog` alone, and a fuzzer has one around the
tracing with which it measures reach.

A `RunLog` writes a `HandlerRun` for each run: copies of its arguments and its result, how many requests had been sent,
and the line that asked for it, which `sites` reads from the stack. `lineage` carries that line into tasks, pools and
threads. The log doesn't know which call a run is for. The ledger works that out later, and the rules judge it.

Nothing here calls the user's code: `peeking` and `copies` read plain data, and give up at a property or a custom
container.
"""

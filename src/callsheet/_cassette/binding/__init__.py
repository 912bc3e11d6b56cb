"""Lets a value that the app makes anew in each run stand for its twin in the recording.

Theory of operation
-------------------

A value is bound by where it came from, in both runs, and never by its shape alone. Take these two runs:

    recorded on 2 March    instructions: "Today is 2026-03-02."    output: {"id": "7c9e...", "due": "2026-04-01"}
    replayed on 9 June     instructions: "Today is 2026-06-09."    output: {"id": "f47a...", "due": "2026-04-01"}

The texts differ, so the comparison asks `Bindings` to bring each recorded one up to date. That finds the values in
both. `made_values` knows which UUIDs, paths and ports each run made, and `readings` finds what looks like a date or a
time.

The two dates in the instructions are each 0 days from their own run's clock, so `distances` binds them. `uuid4` made
both ids, and neither has another twin, so they are paired. The due date is the same text, and needs no binding. The
recorded texts now equal today's, and the request matches.

The pairs are tentative until the whole request has matched, since a request may be compared with several recordings.
From then on they hold for the rest of the run. `replies` puts today's value wherever a reply has the recorded one, so
that a handler is asked for the id that it has just made.
"""

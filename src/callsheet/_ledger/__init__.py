"""What the server knows at each turn. The rules and the simulated model share it, so that they can't disagree.

Theory of operation
===================

A request alone doesn't show what the model reads. The server puts the items of `previous_response_id`, or of a
conversation, before the request's `input`. The whole list is the turn's *context*, and it is what the API judges. The
`Ledger` takes in one exchange at a time, and works out each turn's context as the server would.

There are four kinds of record, all in `records.py`:

- a `Turn` is one request for a response;
- a `Response` is what came back;
- an `Issued` is one item of a response, as the server gave it out;
- an `Entry` is one item at one place in a context. It points to the entry before it, so it also stands for the whole
  context that ends with it.

A request to compact, or to add items to a conversation, is no turn. It is kept as an `Errand`, for the rules to judge.

Contexts that start alike share their entries, so all the contexts of a run form one tree. An entry is worked out
once, from its parent, however often the app sends it again. That is why checking takes linear time.

An example
----------

    turn 1  input=[question]                                  the model returns call_1 and call_2
    turn 2  input=[question, call_1, call_2, output_1]        the API answers 400
    turn 3  previous_response_id=resp_1, input=[output_1, output_2]

    (start) - question -+- call_1 - call_2 - output_1               the app's copies of the calls
                        |
                        +- call_1 - call_2 - output_1 - output_2    the model's own, then turn 3's input

Turn 1's context ends at `question`, which is its one `new` entry. Its response issues two calls.

Turn 2's context ends at the upper `output_1`. `question` has been judged, so only three entries are `new`. Each is
traced to the issued call that it stands for, its `origin`. `output_1` pairs with `call_1`, so `open_calls` is
`[call_2]`, and the rule `missing-tool-output` reports that.

Turn 3 inherits turn 1's context and the items of its response. Only the two outputs are `new`, and no call is open.

What the history doesn't show
-----------------------------

A chain may start before the recording did, and compaction hides items. The context then holds a *gap*: an entry that
stands for unknown items. No call from before a gap counts as open, and no output after one counts as unknown.

Streams that end early
----------------------

A stream that the app closes inside its first call leaves nothing in a conversation. Once a call is done, or while the
stream is still open, the server may or may not finish the response, so a gap stands for it. The same goes for a chain
to any response that was never seen to end. A simulator takes each response in whole, and calls `revise` when it learns
that the app read less.

The files
---------

`ledger.py` takes in exchanges. It uses `context.py` to add an item to a context, `open_calls.py` to track the calls
that wait, `call_identity.py` to find origins, `responses.py` for what the server has issued, and `conversations.py` for
what it holds, with `cut_streams.py` for streams that end early. `connections.py` has what lives only with a WebSocket.
`key_index.py` finds an entry in a context without walking it.
`attribution.py` ties the runs of watched handlers to their calls, and `paired_runs.py` does so for the usual case.
`errands.py` has the `Errand`, and `raw_history.py` joins a run's exchanges to their ledger.
"""

from callsheet._ledger.attribution import Asked, Attribution
from callsheet._ledger.errands import Errand
from callsheet._ledger.ledger import Ledger
from callsheet._ledger.raw_history import RawHistory
from callsheet._ledger.records import Entry, Issued, Response, Turn, Unavailable

__all__ = [
    "Asked",
    "Attribution",
    "Entry",
    "Errand",
    "Issued",
    "Ledger",
    "RawHistory",
    "Response",
    "Turn",
    "Unavailable",
]

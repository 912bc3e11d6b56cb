"""Finds the recorded exchange that a request means.

Theory of operation
-------------------

Each recorded exchange is played once, to a request that means the same as the recorded one. The order in which the
requests come does not matter, so that concurrent conversations each get their own answers.

Suppose that a cassette holds these three requests:

    1. POST /v1/responses   input: [question]
    2. GET  /weather?city=Oslo&api_key=<redacted>
    3. POST /v1/responses   input: [question, call A, call B, output A, output B]

The app sends 1 exactly as before. The recorded and the sent requests come from one `Pool`, in which equal values are
the same object. So the `Player` finds 1 by a key made of identities, at a cost that does not grow with the input.

The app sends 2 with a stand-in for its key. No recorded request is identical to that, so the player asks `Comparison`
about a few candidates: the next in order, and then those that the `Shortlist` offers. A comparison walks both requests
side by side, and yields each `Difference`. What `ignore` selects, what was redacted and the API's `defaults` yield
none, so 2 matches. `addresses` says how much of the URL counts.

The app sends 3 with output B before output A. The comparison first puts each run of outputs in the recorded order. It
remembers which starts of inputs it has found equal, so that the next turn costs only its new items.

Texts that still differ may do so only in values that each run makes anew. The package `binding` judges those.

Where nothing matches, the same differences, from the nearest exchange that is left, become the failure's message.
"""

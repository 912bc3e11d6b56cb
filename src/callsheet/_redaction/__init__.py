"""Takes secrets out of exchanges and of text, before either is stored or printed.

Both mistakes are costly. A secret that stays is published. Data that goes is spoilt for the app, and since the gap
that it leaves matches anything in replay, a change in it passes unseen.

A secret is removed where it is found, and is then remembered, so that its echoes go too. Take these exchanges:

    GET /weather?appid=9f86d0...&q=Oslo      ->  401 {"message": "Invalid key 9f86d0..."}
    POST /responses                              a tool's output says "The service refused 9f86d0..."

`Redactor.exchanges` takes four steps:

1. It learns secrets from what a cassette never stores: headers and the environment (`surroundings`).
2. It copies each exchange (`walk`). A value goes if `redact` selects it (`selectors`, `values`), if it says who the
   user is (`identity`), if its field or parameter has a telling name (`fields`, `forms`), or if the text around it
   gives it away (`giveaways`). `credentials` says what a name or a value's looks are worth. Here `appid` goes,
   `Secrets` remembers its value, and `Cleaner` takes the two echoes out of the text.
3. If that taught it a new secret, it walks again, since an earlier exchange may hold an echo.
4. A name such as `key` or `token` makes a value only a suspect. If there are suspects, it looks through all of the
   exchanges for signs that they are ids (`ids`). If any is cleared, it walks again, and leaves that one alone.

The rest keep the copy faithful. `json_text` and `framing` keep a body's spelling, `deltas` finds a secret that a stream
has cut up, and `opaque` tells base64 and binary data from text.
"""

"""A loopback server in front of the relay, for apps in other processes.

It runs uvicorn on a thread of its own. A URL must start with the server's token, and the rest of it is then read as a
path on the one upstream. So the relay, and a cassette, see each request as if it had been sent there.

- `listener.py` starts and stops the thread. It is the only code that knows uvicorn.
- `app.py` checks the token, and finds the block that a request belongs to.
- `http.py` and `websocket.py` act on the relay's decisions.
- `environment.py` points child processes at the server.
"""

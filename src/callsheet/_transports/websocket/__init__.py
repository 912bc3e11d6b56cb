"""WebSocket mode, for a client in this process and for one that connects to our server.

Theory of operation
===================

Each message that the app sends is a request to the relay of the block that is open just then. So one socket may
outlive a block, as a framework's does. The relay answers the message, or has it forwarded. The real socket is opened
only once something must go live.

Events are pulled. For a client in this process, nothing happens until it asks for its next one. So a fault lands on its
own thread or task, and the ledger knows how far each response was read. Our server pulls them all at once.

- `channel.py` holds the state of one socket, and does no waiting and no I/O.
- `playing.py` orders the events of the answers that overlap on it.
- `sorting.py` gives each live event to the request that it belongs to.
- `drivers.py` does the waiting and the I/O, on a thread or in a task.
"""

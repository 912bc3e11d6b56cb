import asyncio
import socket

import pytest

from callsheet._transports.server.gathering import GatheringTransport


def with_a_connection(act):
    """`act` gets our end as a transport, and the other as a socket that never waits."""

    async def connected():
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.setblocking(False)
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=ours)
            gathering = GatheringTransport(transport)
            await act(gathering, theirs)
            gathering.abort()

    asyncio.run(connected())


def test_the_writes_of_one_step_are_sent_together_at_its_end():
    async def act(transport, peer):
        for _ in range(2):
            transport.write(b"one ")
            transport.write(b"two")
            with pytest.raises(BlockingIOError):
                peer.recv(100)
            await asyncio.sleep(0)
            assert peer.recv(100) == b"one two"

    with_a_connection(act)


def test_what_was_written_before_closing_is_sent():
    async def act(transport, peer):
        transport.write(b"last words")
        transport.close()
        await asyncio.sleep(0)
        assert (peer.recv(100), peer.recv(100)) == (b"last words", b"")

    with_a_connection(act)

"""Who listens on the ports of this machine."""

import socket
from contextlib import suppress

from callsheet._transports.patching.scopes import going_live
from callsheet._wire.servers import authority_of

_SECONDS_TO_CONNECT = 5  # Windows takes two to refuse a connection.


def listening_ports(*, with_children: bool = False) -> set[int]:
    """The ports on which this process listens now, and on request those of the processes below it."""
    import psutil  # Most replays never need it.

    processes = []
    with suppress(psutil.Error, OSError):
        this_process = psutil.Process()
        processes.append(this_process)
        if with_children:
            processes += this_process.children(recursive=True)

    ports: set[int] = set()
    for process in processes:
        with suppress(psutil.Error, OSError):  # A child may have ended, or may run as another user.
            connections = process.net_connections("tcp")
            ports.update(each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN)
    return ports


def is_vacant(host: str, port: int) -> bool:
    """Whether nothing listens there. macOS lists other processes' ports only for root, so this connects and leaves."""
    with suppress(OSError), going_live(f"tcp://{authority_of(host, port)}"):
        for family, kind, protocol, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind, protocol) as connection:
                connection.settimeout(_SECONDS_TO_CONNECT)
                if connection.connect_ex(address) == 0:
                    return False
    return True

"""`effects=["network:HOST"]`. Every server is the test's own, and no name is looked up in earnest."""

import socket
from contextlib import contextmanager

import pytest
from fuzzing_tools import NO_ARGUMENTS, failure_of, headline

from callsheet import fuzz_handler
from callsheet._guard.permissions import Permissions


@contextmanager
def listening(host):
    try:
        server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        pytest.skip(f"can't listen on {host}")
    with server:
        server.setblocking(False)
        yield server


def connecting(host, server):
    return lambda: socket.create_connection((host, server.getsockname()[1])).close()


def was_reached(server):
    try:
        server.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def resolve(monkeypatch, name, addresses):
    """Has `name` resolve to the next of these addresses each time, and to the last for good."""
    original = socket.getaddrinfo
    addresses = list(addresses)

    def getaddrinfo(host, *args, **kwargs):
        if host == name:
            host = addresses.pop(0) if len(addresses) > 1 else addresses[0]
        return original(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


@pytest.mark.parametrize(
    ("address", "dialled", "permitted"),
    [
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1:{port}"),
        ("127.0.0.1", "localhost", "127.0.0.1"),
        ("127.0.0.1", "127.0.0.1", "LocalHost"),
        ("::1", "::1", "::1"),
        ("::1", "::1", "[0:0::1]:{port}"),
    ],
)
def test_a_permitted_host_is_reached(address, dialled, permitted):
    with listening(address) as server:
        effect = "network:" + permitted.format(port=server.getsockname()[1])
        fuzz_handler(NO_ARGUMENTS, connecting(dialled, server), effects=[effect], max_examples=0)
        assert was_reached(server)


@pytest.mark.parametrize("permitted", ["127.0.0.1", "127.0.0.2:1"])
def test_another_host_or_port_is_refused_with_the_narrowest_cure_first(permitted):
    with listening("127.0.0.2") as server:
        message = str(failure_of(NO_ARGUMENTS, connecting("127.0.0.2", server), effects=[f"network:{permitted}"]))
        assert not was_reached(server)
    assert message.index('effects=["network:127.0.0.2"]') < message.index('effects=["network"]')


def test_a_name_permits_its_addresses_and_no_others(monkeypatch):
    resolve(monkeypatch, "stock.invalid", ["127.0.0.2"])
    options = {"effects": ["network:stock.invalid"], "max_examples": 0}
    with listening("127.0.0.2") as server, listening("127.0.0.3") as other:
        fuzz_handler(NO_ARGUMENTS, connecting("stock.invalid", server), **options)
        assert was_reached(server)
        assert "127.0.0.3" in headline(failure_of(NO_ARGUMENTS, connecting("127.0.0.3", other), **options))


def test_a_name_permits_its_own_lookup_only():
    def look_up():
        socket.getaddrinfo("a.invalid", 80, flags=socket.AI_NUMERICHOST)  # The flag keeps it from asking anyone.

    fuzz_handler(NO_ARGUMENTS, look_up, effects=["network:A.invalid."], raises=socket.gaierror, max_examples=0)
    assert 'effects=["network:a.invalid"]' in str(failure_of(NO_ARGUMENTS, look_up, effects=["network:b.invalid"]))


@pytest.mark.parametrize("host", ["", "*", "a b", "http://a.invalid", "a.invalid/v1", "me@a.invalid", "a.invalid:x"])
def test_what_is_no_host_is_an_error(host):
    with pytest.raises(ValueError, match="does not name one host"):
        fuzz_handler(NO_ARGUMENTS, lambda: "", effects=[f"network:{host}"])


@pytest.mark.parametrize(
    ("effects", "are_harmless"),
    [
        ([], True),
        (["network:localhost:5432", "network:127.0.0.2", "network:::1"], True),
        (["network:127.0.0.1", "network:db.invalid"], False),
        (["network:127.0.0.1.invalid"], False),
        (["network"], False),
        ("files", False),
    ],
)
def test_only_loopback_hosts_are_harmless(effects, are_harmless):
    assert Permissions(effects).are_harmless is are_harmless


def test_a_name_that_resolves_differently_each_time_is_still_that_host(monkeypatch):
    resolve(monkeypatch, "stock.invalid", ["127.0.0.2", "127.0.0.3"])
    with listening("127.0.0.2") as server:
        handler = connecting("stock.invalid", server)
        fuzz_handler(NO_ARGUMENTS, handler, effects=["network:stock.invalid"], max_examples=0)
        assert was_reached(server)
